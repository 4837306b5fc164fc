"""A tool's `summary`: one line of text with values of the call filled in."""

import re

from sayso_sidecar.jsontext import JsonObject
from sayso_sidecar.policy.paths import MASK, ROOTS, Path, Quantity, Unreadable, show
from sayso_sidecar.text import shorten, visible

_FIELD = re.compile(r"(\{\{|\}\}|\{[^{}]*\})")
_VALUE_WIDTH = 120


class Template:
    def __init__(self, text: str) -> None:
        self._parts = [_parse(part) for part in _FIELD.split(text) if part]
        self.paths = tuple(
            part.path if isinstance(part, Quantity) else part
            for part in self._parts
            if not isinstance(part, str)
        )

    def fill(self, view: JsonObject) -> str:
        """`view` must be masked already."""
        return "".join(part if isinstance(part, str) else _fill(part, view) for part in self._parts)


def _parse(part: str) -> str | Path | Quantity:
    if part in ("{{", "}}"):
        return part[0]
    if _FIELD.fullmatch(part):
        field = part[1:-1].strip()
        return Quantity.parse(field) if field.endswith(")") else Path.parse(field, (*ROOTS, "tool"))
    if "{" in part or "}" in part:
        raise ValueError("a brace has no partner; write {args.name} for a value, or {{ for a brace")
    return visible(part)


def _fill(field: Path | Quantity, view: JsonObject) -> str:
    try:
        if isinstance(field, Quantity):
            return show(field.read(view))
        values = field.read(view)
    except Unreadable as fault:
        path = field.path if isinstance(field, Quantity) else field
        return MASK if any(value == MASK for _, value in path.search(view)) else f"({fault})"
    texts = [visible(value) if isinstance(value, str) else show(value, 1 << 24) for value in values]
    return shorten(", ".join(texts), _VALUE_WIDTH)
