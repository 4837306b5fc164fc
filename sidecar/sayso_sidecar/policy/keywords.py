"""JSON Schema keywords that take time in proportion to the arguments.

With the library's own, a model could stall the sidecar: its patterns backtrack, `uniqueItems`
compares every pair, and a recursive `$ref` under `anyOf` doubles the work at each level.
"""

import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from decimal import Decimal
from functools import lru_cache
from typing import Any

from jsonschema import ValidationError, validators
from referencing import Registry

from sayso_sidecar import jsontext
from sayso_sidecar.jsontext import Json, JsonObject

Errors = Iterator[ValidationError]

#: Keywords that cannot be made quick here, each with what to write instead.
UNSUPPORTED = {
    "unevaluatedProperties": "additionalProperties",
    "unevaluatedItems": "items",
    "$dynamicRef": "$ref",
    "$recursiveRef": "$ref",
}

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|.)", re.DOTALL)
_followed: ContextVar[dict[tuple[int, int], ValidationError | None]] = ContextVar("followed")


@lru_cache(1024)
def compile_pattern(pattern: str) -> Any:
    """Raises ValueError, with advice, for one that RE2 does not have."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    spelt = _ESCAPE.sub(lambda escape: rf"\x{{{escape[1]}}}" if escape[1] else escape[0], pattern)
    try:
        return re2.compile(spelt, options)
    except (re2.error, UnicodeError):
        raise ValueError(
            f"`{pattern}` is not a regular expression that RE2 accepts; "
            "it has no lookaround, no backreferences and no counts over 1000"
        ) from None


def checker(draft: Any, schema: JsonObject) -> Callable[[Json], ValidationError | None]:
    """A function that finds the first error. No part of `schema` may have a `$schema`."""
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
        "$ref": _once(draft.VALIDATORS["$ref"]),
    }
    if "additionalItems" in draft.VALIDATORS:
        keywords["additionalItems"] = _after_a_list(draft.VALIDATORS["additionalItems"])
    types = draft.TYPE_CHECKER.redefine("integer", _is_integer)
    extended = validators.extend(draft, keywords, type_checker=types)  # type: ignore[no-untyped-call]
    # Without a registry of our own, the library would fetch a remote $ref.
    validator = extended(schema, registry=Registry())

    def first_error(value: Json) -> ValidationError | None:
        token = _followed.set({})
        try:
            return next(validator.iter_errors(value), None)
        finally:
            _followed.reset(token)

    return first_error


def _is_integer(_: object, value: object) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool) and value == int(value)


def _pattern(_: Any, pattern: str, value: Json, schema: Any) -> Errors:
    if isinstance(value, str) and not compile_pattern(pattern).search(value):
        yield ValidationError("no match")


def _pattern_properties(validator: Any, patterns: JsonObject, value: Json, schema: Any) -> Errors:
    if isinstance(value, dict):
        for pattern, part in patterns.items():
            for key in filter(compile_pattern(pattern).search, value):
                yield from validator.descend(value[key], part, path=key, schema_path=pattern)


def _additional_properties(validator: Any, part: Json, value: Json, schema: Any) -> Errors:
    if not isinstance(value, dict):
        return
    patterns = [compile_pattern(pattern) for pattern in schema.get("patternProperties", ())]
    for key, item in value.items():
        if key in schema.get("properties", ()) or any(each.search(key) for each in patterns):
            continue
        if part is False:
            yield ValidationError("an additional property")
            return
        yield from validator.descend(item, part, path=key)


def _unique_items(_: Any, wanted: bool, value: Json, schema: Any) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(jsontext.canonical, value))) < len(value):
        yield ValidationError("an item twice")


def _after_a_list(check: Callable[..., Errors]) -> Callable[..., Errors]:
    """`additionalItems` applies only beside a list of `items`. The library fails on `true`."""

    def keyword(validator: Any, part: Json, value: Json, schema: Any) -> Errors:
        if isinstance(schema.get("items"), list):
            yield from check(validator, part, value, schema)

    return keyword


def _once(follow: Callable[..., Errors]) -> Callable[..., Errors]:
    def keyword(validator: Any, reference: str, value: Json, schema: Any) -> Errors:
        followed, key = _followed.get(), (id(schema), id(value))
        if key not in followed:
            followed[key] = next(follow(validator, reference, value, schema), None)
        if error := followed[key]:
            yield ValidationError.create_from(error)  # Callers add their own steps to its path.

    return keyword
