"""`when` conditions, in the Common Expression Language."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache

from cel_expr_python import cel

from sayso_sidecar.jsontext import Json, JsonObject
from sayso_sidecar.policy.conditions import Scene
from sayso_sidecar.policy.paths import (
    MASK,
    ROOTS,
    TEXT_ROOTS,
    Path,
    Step,
    Unreadable,
    has_twin,
    show,
)
from sayso_sidecar.text import shorten, visible

_VARIABLES = (*ROOTS, "tool")
_QUOTES = ('"""', "'''", '"', "'")
_STRING = "|".join(
    [rf"(?:[rR][bB]?|[bB][rR]){quote}.*?{quote}" for quote in _QUOTES]
    + [rf"[bB]?{quote}(?:\\.|[^\\])*?{quote}" for quote in _QUOTES]
)
# A name followed by `(` is a method, not a field.
_SELECTOR = r"""\.(\w+)\b(?!\s*(?:\(|//))|\["([^"\\]*)"\]|\['([^'\\]*)'\]|\[([0-9]{1,9})\]"""
_TOKEN = re.compile(
    rf"//[^\n]*|`[^`]*`|{_STRING}|(?P<name>\w+)(?P<selectors>(?:{_SELECTOR})*)", re.DOTALL
)
_NAME = r"""(?:"[^"]*"|'[^']*')"""
_TOOL_COMPARISON = re.compile(
    rf"(?<![\w.])tool(?:\s*[=!]=\s*|\.(?:startsWith|endsWith|contains)\()({_NAME})"
    rf"|(?<![\w.])tool\s+in\s*(\[[^\]]*\])|({_NAME})\s*[=!]=\s*tool\b"
)
_PATTERN = re.compile(rf"\.matches\(\s*((?>{_STRING}))\s*\)", re.DOTALL)
# The runtime cuts text at a NUL, so that "ls\0; rm" would equal "ls", and fails on a surrogate.
_UNSAFE_TEXT = re.compile("[\0\ud800-\udfff]")


@cache
def _environment(*, strings: bool) -> cel.Env:
    mapping = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    variables = {"args": mapping, "context": mapping, "result": cel.Type.DYN}
    variables |= dict.fromkeys((*TEXT_ROOTS, "tool"), cel.Type.STRING)
    variables["now"] = cel.Type.TIMESTAMP
    if not strings:
        return cel.NewEnv(variables=variables)
    from cel_expr_python.ext import ext_strings

    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()])


def _compile(text: str) -> cel.Expression:
    """The string extension takes 3 MB, so it is loaded only for an expression that needs it."""
    try:
        return _environment(strings=False).compile(text)
    except RuntimeError:
        return _environment(strings=True).compile(text)


class Expression:
    """A compiled `when`. Raises ValueError, with advice, for one that cannot work."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._program = _compile(text)
        except RuntimeError as fault:
            raise ValueError(_compile_advice(str(fault))) from None
        if self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError("`when` must be true or false; compare the value with something")
        for found in _TOOL_COMPARISON.finditer(text):
            if (names := found[1] or found[2] or found[3]) != names.casefold():
                raise ValueError(f"`tool` is always in lower case; write {names.casefold()}")
        for pattern in _PATTERN.findall(text):
            if _compile(f"''.matches({pattern})").eval().type() == cel.Type.ERROR:
                raise ValueError(f"{pattern} is not a regular expression that RE2 accepts")
        self._shown = shorten(visible(str(self)), 160)
        self.paths = tuple(dict.fromkeys(_paths(text)))
        self._longest_first = sorted(self.paths, key=lambda path: -len(path.steps))

    def __str__(self) -> str:
        return " ".join(self.text.split())

    def test(self, scene: Scene) -> bool | None:
        try:
            return self._evaluate(scene)
        except Unreadable:
            return None

    def describe(self, scene: Scene) -> str:
        try:
            outcome = f"`{self._shown}` is {str(self._evaluate(scene)).lower()}"
        except Unreadable as fault:
            outcome = f"`{self._shown}` is unknown, as {fault}"
        readings = ", ".join(_reading(path, scene) for path in self.paths)
        return f"{outcome}: {readings}" if readings else outcome

    def _evaluate(self, scene: Scene) -> bool:
        if self in scene.known:
            return scene.known[self]
        data = self._data(scene.view)
        if "now" in self.text:
            data["now"] = scene.now
        try:
            answer = self._program.eval(data=data)
        except RuntimeError:
            raise Unreadable("it takes too many steps") from None
        if answer.type() == cel.Type.BOOL:
            return scene.known.setdefault(self, bool(answer.value()))
        if answer.type() != cel.Type.ERROR:
            raise Unreadable("it gives neither true nor false")
        # The runtime's own words can quote a value, which may be a redacted one.
        message = str(answer.value())
        if message.startswith("NOT_FOUND"):
            raise Unreadable("a value is missing")
        if "No matching overload" in message:
            raise Unreadable("a value has the wrong type")
        raise Unreadable("an operation in it failed")

    def _data(self, view: JsonObject) -> dict[str, object]:
        """Only the parts of the call that the expression names, so that the rest costs nothing."""
        data: dict[str, object] = {}
        for path in self._longest_first:
            _refuse_twins(path, view)
            whole, key = view[path.root], path.steps[1] if path.steps[1:] else None
            if isinstance(whole, dict) and isinstance(key, str):
                part = data.setdefault(path.root, {})
                if isinstance(part, dict) and key in whole and key not in part:
                    part[key] = _convert(whole[key], path)
            else:
                data[path.root] = _convert(whole, path)
        return data


def _paths(text: str) -> Iterator[Path]:
    for token in _TOKEN.finditer(text):
        # CEL's parsers disagree on where such a string ends, and so on what is code.
        if re.fullmatch(r"""(?is)b?rb?['"].*(?<!\\)(\\\\)*\\['"]+""", token[0]):
            raise ValueError("a raw string has a backslash before its own quote; use other quotes")
        if token["name"] in _VARIABLES:
            steps: list[Step] = [token["name"]]
            for field, double, single, index in re.findall(_SELECTOR, token["selectors"]):
                steps.append(int(index) if index else field or double or single)
            yield Path(tuple(steps))


def _refuse_twins(path: Path, view: JsonObject) -> None:
    value = view[path.root]
    for step in path.steps[1:]:
        if isinstance(value, dict) and isinstance(step, str):
            if has_twin(value, step):
                raise Unreadable("a key is given in another letter case")
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return


def _convert(value: Json, path: Path) -> object:
    if isinstance(value, str):
        if _UNSAFE_TEXT.search(value):
            raise Unreadable(f"{path} holds a NUL or half of a surrogate pair")
        return value
    if isinstance(value, dict):
        if len({key.casefold() for key in value}) < len(value):
            raise Unreadable(f"{path} has two keys that differ only in case")
        return {_convert(key, path): _convert(item, path) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert(item, path) for item in value]
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        return value
    if -(2**53) <= value <= 2**53 or value != int(value):
        return float(value)
    if not -(2**63) <= value < 2**64:
        raise Unreadable(f"{path} holds an integer of more than 64 bits")
    return int(value)


def _reading(path: Path, scene: Scene) -> str:
    try:
        [value] = path.read(scene.view)
    except Unreadable as fault:
        return str(fault)
    return f"{path} is {MASK if scene.hides(path) else show(value)}"


def _compile_advice(message: str) -> str:
    found = re.search(r"<input>:-?\d+:(-?\d+): (.*)", message)
    problem = f"{found[2]}, at character {found[1]}" if found else message.partition("\n")[0]
    if "undeclared reference" in problem:
        fix = f"CEL sees {', '.join(_VARIABLES)} and now, and text needs quotes"
    elif "overload" in problem:
        fix = "the two sides must be of one type, and JSON numbers are doubles: write 2.0 for 2"
    else:
        fix = "CEL writes ==, !=, &&, || and !, with straight quotes around text"
    problem = problem.replace(" (in container '')", "")
    return f"bad CEL: {problem}; {fix}"
