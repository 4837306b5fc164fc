"""A tool's `schema`: JSON Schema that its arguments must fit."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from sayso_sidecar.jsontext import Json, JsonObject, path_text
from sayso_sidecar.policy.paths import Path, show
from sayso_sidecar.text import shorten
from sayso_sidecar.yamlmodel import suggest

_ANNOTATIONS = {"title", "description", "default", "examples", "definitions", "then", "else"}


def _is_integer(_: object, value: object) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool) and value == int(value)


class ArgumentSchema:
    """A compiled schema. Raises ValueError, with advice, for one that cannot work."""

    def __init__(self, schema: Json) -> None:
        if not isinstance(schema, dict):
            raise ValueError("expected a JSON Schema here, such as {required: [amount]}")
        if not isinstance(schema.get("$schema", ""), str):
            raise ValueError("`$schema` must be the address of a JSON Schema draft; remove it")
        draft: Any = validators.validator_for(schema, default=Draft202012Validator)
        try:
            draft.check_schema(schema)
        except SchemaError as fault:
            raise ValueError(f"bad JSON Schema at {fault.json_path}: {fault.message}") from None
        _check_keywords(schema, {*draft.VALIDATORS, *_ANNOTATIONS})
        exact = validators.extend(  # type: ignore[no-untyped-call]
            draft, type_checker=draft.TYPE_CHECKER.redefine("integer", _is_integer)
        )
        # Without a registry of our own, the library would fetch a remote $ref.
        self._validator = exact(schema, registry=Registry())

    def fault(self, args: JsonObject, hides: Callable[[Path], bool]) -> str | None:
        """The first way in which the arguments break the schema, in words that quote no value."""
        try:
            error = next(self._validator.iter_errors(args), None)
        except (ArithmeticError, RecursionError, Unresolvable):
            return "the arguments could not be checked against it"
        return None if error is None else _describe(error, hides)


def _describe(error: ValidationError, hides: Callable[[Path], bool]) -> str:
    path = Path(("args", *error.absolute_path))
    wanted: Any = error.validator_value
    given: Any = error.instance
    if error.validator == "required":
        missing = next(name for name in wanted if name not in given)
        return f"{_public(Path((*path.steps, missing)), hides)} is missing"
    if error.validator == "additionalProperties" and isinstance(error.schema, dict):
        known: Json = list(error.schema.get("properties", ()))
        return f"{_public(path, hides)} has a key outside {show(known, 160)}"
    if error.validator is None:
        return f"{_public(path, hides)} holds something that is not allowed"
    return f"{_public(path, hides)} does not meet `{error.validator}: {show(wanted, 160)}`"


def _public(path: Path, hides: Callable[[Path], bool]) -> str:
    """The keys inside a redacted value are part of it, so such a path stops at its argument."""
    steps = path.steps[1:2] if hides(path) else path.steps[1:]
    return shorten(path_text("args", tuple(step for step in steps if step is not ...)), 160)


def _check_keywords(schema: JsonObject, known: set[str]) -> None:
    """Catches what JSON Schema would pass over in silence, or find only when a call arrives."""
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for part in _subschemas(schema):
        for key, value in part.items():
            if key in ("$ref", "$dynamicRef"):
                try:
                    resolver.lookup(str(value))
                except Unresolvable:
                    fix = "nothing is fetched, so put what it names under $defs"
                    raise ValueError(f"`{value}` is not in this schema; {fix}") from None
            elif _is_slip(key, known):
                meant = suggest(key, known)
                raise ValueError(f"`{key}` is not a JSON Schema keyword; did you mean `{meant}`?")


def _is_slip(key: str, known: set[str]) -> bool:
    extras = ("$", "x-", "content", "minContains", "maxContains")
    return key not in known and not key.startswith(extras) and suggest(key, known) is not None


def _subschemas(schema: Any) -> Iterator[JsonObject]:
    if isinstance(schema, dict):
        yield schema
        for part in DRAFT202012.subresources_of(schema):
            yield from _subschemas(part)
