"""Paths into a call, such as `args.items[*].price`, and the numbers found at them."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, reduce
from types import EllipsisType
from typing import TypeAlias

from sayso_sidecar import jsontext
from sayso_sidecar.jsontext import Json, JsonObject, Steps
from sayso_sidecar.policy.ruling import EXACT
from sayso_sidecar.text import shorten, visible
from sayso_sidecar.yamlmodel import suggest

Step: TypeAlias = str | int | EllipsisType  # `...` is [*]

TEXT_ROOTS = ("agent", "run_id", "on_behalf_of")
ROOTS = ("args", "context", "result", *TEXT_ROOTS)
MASK = "[redacted]"

_QUOTED = r"""(?:"(?:[^"\\\0-\x1f]|\\["\\])*"|'[^'\\\0-\x1f]*')"""
_STEP = re.compile(rf"\.([\w$@-]+)|\[(\*|[0-9]{{1,9}}|{_QUOTED})\]")
_AGGREGATE = re.compile(r"(\w+)\((.*)\)", re.DOTALL)


class Unreadable(Exception):
    """A value cannot be used. The message says why, and never quotes the value."""


@dataclass(frozen=True, slots=True)
class Path:
    steps: tuple[Step, ...]  # the first is the root

    @classmethod
    def parse(cls, text: str, roots: Collection[str] = ROOTS) -> "Path":
        root = re.split(r"[.\[]", text)[0]
        if root not in roots:
            meant = suggest(root.lower(), roots) or ("args" if root == "arguments" else None)
            guess = meant + text.removeprefix(root) if meant else f"{next(iter(roots))}.{text}"
            raise ValueError(f"this path must start at {', '.join(roots)}; did you mean `{guess}`?")
        steps: list[Step] = [root]
        at = len(root)
        while at < len(text):
            if not (found := _STEP.match(text, at)):
                fix = (
                    "put a space after the colon"
                    if text[at] == ":"
                    else "write it like args.a[0].b"
                )
                raise ValueError(f"cannot read the path `{text}`; {fix}")
            steps.append(found[1] or _bracketed(found[2]))
            at = found.end()
        if root in TEXT_ROOTS and len(steps) > 1:
            raise ValueError(f"`{root}` is text, with nothing inside it; write `{root}` alone")
        return cls(tuple(steps))

    def __str__(self) -> str:
        return _written(self.steps)

    @property
    def root(self) -> str:
        return str(self.steps[0])

    def read(self, view: JsonObject) -> list[Json]:
        """The value here, or one for each item that [*] stands for. Raises `Unreadable`."""
        values: list[Json] = [view]
        for depth, step in enumerate(self.steps):
            found: list[Json] = []
            for value in values:
                if isinstance(step, str):
                    if not isinstance(value, dict):
                        raise Unreadable(f"{self._upto(depth)} is {kind(value)}, not an object")
                    if depth and has_twin(value, step):
                        raise Unreadable(f"{self._upto(depth + 1)} is given in another letter case")
                    if step not in value:
                        raise Unreadable(f"{self._upto(depth + 1)} is missing")
                    found.append(value[step])
                elif not isinstance(value, list):
                    raise Unreadable(f"{self._upto(depth)} is {kind(value)}, not a list")
                elif step is ...:
                    found += value
                elif step < len(value):
                    found.append(value[step])
                else:
                    raise Unreadable(f"{self._upto(depth + 1)} is missing")
            values = found
        return values

    def search(self, value: Json, at: Steps = ()) -> Iterator[tuple[Steps, Json]]:
        """Everything that may be meant: keys in any case, and values of an unexpected shape.

        A place with fewer steps than the path is where the shape stopped fitting.
        """
        if len(at) == len(self.steps):
            yield at, value
            return
        step = self.steps[len(at)]
        if isinstance(step, str) and isinstance(value, dict):
            for key in value:
                if key.casefold() == step.casefold():
                    yield from self.search(value[key], (*at, key))
        elif not isinstance(step, str) and isinstance(value, list):
            for index, item in enumerate(value):
                if step is ... or step == index:
                    yield from self.search(item, (*at, index))
        elif value is not None:
            yield at, value

    def covers(self, place: Steps) -> bool:
        """Whether `place` is at or under this path."""
        return len(place) >= len(self.steps) and all(
            mine == theirs or (mine is ... and isinstance(theirs, int))
            for mine, theirs in zip(self.steps, place, strict=False)
        )

    def overlaps(self, other: "Path") -> bool:
        """Whether a value at one of the two paths could give away something at the other."""
        for mine, theirs in zip(self.steps, other.steps, strict=False):
            if isinstance(mine, str) != isinstance(theirs, str):
                return True  # a value of the wrong shape is masked whole
            if ... not in (mine, theirs) and str(mine).casefold() != str(theirs).casefold():
                return False
        return True

    def _upto(self, depth: int) -> "Path":
        return Path(self.steps[:depth])


@lru_cache(4096)
def _written(steps: tuple[Step, ...]) -> str:
    parts = ("[*]" if step is ... else jsontext.path_text("", (step,)) for step in steps)
    return "".join(parts).removeprefix(".")


def _bracketed(text: str) -> Step:
    if text == "*":
        return ...
    if text.isdigit():
        return int(text)
    return text[1:-1] if text[0] == "'" else str(json.loads(text))


def has_twin(mapping: JsonObject, key: str) -> bool:
    """Whether a tool that ignores the case of keys might read another value than we do."""
    return list(map(str.casefold, mapping)).count(key.casefold()) > (key in mapping)


@dataclass(frozen=True, slots=True)
class Quantity:
    """A number in a call: the one at a path, or the sum or maximum over a list."""

    path: Path
    aggregate: str = ""

    @classmethod
    def parse(cls, text: str) -> "Quantity":
        found = _AGGREGATE.fullmatch(text)
        if found and found[1] not in ("sum", "max"):
            raise ValueError(f"`{found[1]}` is not known here; use sum(...) or max(...)")
        path = Path.parse(found[2].strip() if found else text)
        if found and ... not in path.steps:
            raise ValueError(f"{found[1]}() needs a list, as in {found[1]}(args.items[*].price)")
        if not found and ... in path.steps:
            raise ValueError(f"[*] gives many numbers; write sum({text}) or max({text})")
        return cls(path, found[1] if found else "")

    def __str__(self) -> str:
        return f"{self.aggregate}({self.path})" if self.aggregate else str(self.path)

    def read(self, view: JsonObject) -> Decimal:
        numbers = [self._number(value) for value in self.path.read(view)]
        if self.aggregate == "sum":
            return reduce(EXACT.add, numbers, Decimal(0))
        if not numbers:
            raise Unreadable(f"{self.path} is an empty list")
        return max(numbers)

    def _number(self, value: Json) -> Decimal:
        number = as_number(value)
        if number is not None and number >= 0:
            return number
        subject = f"one of {self.path}" if self.aggregate else self.path
        fault = "negative" if number is not None else f"{kind(value)}, not a plain number"
        raise Unreadable(f"{subject} is {fault}")


def as_number(value: Json) -> Decimal | None:
    if isinstance(value, str):
        return jsontext.number(value)
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        return Decimal(value)
    return None


def kind(value: Json) -> str:
    kinds = {str: "text", bool: "a boolean", dict: "an object", list: "a list", type(None): "null"}
    return kinds.get(type(value), "a number")


def show(value: Json, width: int = 80) -> str:
    """A value as it is written in a reason or a summary."""
    if isinstance(value, Decimal) and abs(value.adjusted()) < 30:
        return shorten(f"{value:f}", width)
    return shorten(visible(jsontext.dump(value)), width)
