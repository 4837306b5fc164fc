"""Turns JSON values into the types that a function's annotations name."""

import base64
import dataclasses
import re
from collections import abc
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from sayso import _json

# The strings that the policy, too, reads as numbers.
_NUMBER = re.compile(r" *-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})? *")
_MISFIT = (ValueError, TypeError, ArithmeticError)


def restore(hint: Any, data: Any) -> Any:
    """Converts `data` from `loads_exact`, and makes sure that the outcome says the same.

    A new default or a validator could otherwise run a value that no one saw.
    """
    value = convert(hint, data, parsed=True)
    if not says(value, data):
        raise ValueError(f"{_name(hint)} adds to it or changes it")
    return value


def convert(hint: Any, value: Any, *, parsed: bool) -> Any:
    """Raises ValueError if `value` does not fit. `parsed` says that it was read from JSON."""
    if type(value) is hint and not (parsed and hint in (dict, list)):
        return value
    try:
        return _convert(hint, value, parsed)
    except (TypeError, ArithmeticError) as error:
        raise ValueError(str(error)) from error


def _convert(hint: Any, value: Any, parsed: bool) -> Any:
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if hint is Any or hint is object or isinstance(hint, TypeVar | str):
        return _json.narrow(value) if parsed else value
    for alias in ("__supertype__", "__value__"):  # NewType, and the `type` statement
        if hasattr(hint, alias):
            return _convert(getattr(hint, alias), value, parsed)
    if origin is Annotated:
        return _convert(inner[0], value, parsed)
    if origin is Union or origin is UnionType:
        return _one_of(inner, value, parsed)
    if origin is Literal:
        return _choice(hint, inner, value)
    if hint is None or hint is NoneType:
        return _choice(None, (None,), value)
    if not isinstance(origin, type):
        return _json.narrow(value) if parsed else value
    if issubclass(origin, Enum):
        return value if isinstance(value, origin) else origin(_json.narrow(value))
    if origin in (int, float, Decimal):
        return _number(origin, value)
    if _json.is_model(origin):
        return value if isinstance(value, origin) else _model(origin, value, parsed)
    if dataclasses.is_dataclass(origin) and isinstance(value, abc.Mapping):
        given = _members(origin, value, parsed)
        derived = {field.name for field in dataclasses.fields(origin) if not field.init}
        return origin(**{key: item for key, item in given.items() if key not in derived})
    if isinstance(value, abc.Mapping) and hasattr(origin, "__required_keys__"):  # TypedDict
        return _members(origin, value, parsed)
    if isinstance(value, abc.Mapping) and origin in (dict, abc.Mapping, abc.MutableMapping):
        keys, items = inner or (Any, Any)
        return {_convert(keys, k, parsed): _convert(items, v, parsed) for k, v in value.items()}
    if isinstance(value, list | tuple | set | frozenset) and _is_collection(origin):
        return _collection(origin, inner, value, parsed)
    if isinstance(value, str):
        if issubclass(origin, datetime | date | time):
            return origin.fromisoformat(value)
        if issubclass(origin, UUID | PurePath):
            return origin(value)
        if origin is bytes and parsed:
            return base64.b64decode(value, validate=True)
    if isinstance(value, origin):
        return value
    raise ValueError(f"expected {_name(hint)}, not {type(value).__name__}")


def _one_of(options: tuple[Any, ...], value: Any, parsed: bool) -> Any:
    if type(value) in options and not isinstance(value, dict | list):
        return value
    fits = []
    for option in options:
        with suppress(*_MISFIT):
            fits.append(_convert(option, value, parsed))
            if not parsed or says(fits[-1], value):
                return fits[-1]
    if fits:
        return fits[0]
    raise ValueError(f"expected {' or '.join(map(_name, options))}, not {type(value).__name__}")


def _choice(hint: Any, options: tuple[Any, ...], value: Any) -> Any:
    for option in options:
        if option is value or says(option, value):
            return option
    raise ValueError(f"expected {hint}")


def _number(kind: type, value: Any) -> Any:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = Decimal(value.strip())
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        raise ValueError(f"expected {kind.__name__}, not {type(value).__name__}")
    if isinstance(value, int) and kind is not Decimal:
        return value
    exact = Decimal(float.__repr__(value)) if isinstance(value, float) else Decimal(value)
    number = kind(exact)
    if Decimal(str(number)) != exact:
        raise ValueError(f"{kind.__name__} cannot hold it exactly; annotate it as Decimal")
    return number


def _members(kind: type, value: abc.Mapping[str, Any], parsed: bool) -> dict[str, Any]:
    try:
        hints = get_type_hints(kind)
    except NameError as error:
        raise ValueError(f"the annotations of {kind.__name__} cannot be read: {error}") from error
    return {key: _convert(hints.get(key, Any), item, parsed) for key, item in value.items()}


def _model(kind: Any, value: Any, parsed: bool) -> Any:
    def prepared(hint: Any, item: Any) -> Any:
        try:
            return _convert(hint, item, parsed)
        except _MISFIT:
            return item  # Pydantic knows more types, and has the last word.

    hints = {_json.field_key(name, f): f.annotation for name, f in kind.model_fields.items()}
    if parsed and isinstance(value, dict) and not kind.__pydantic_root_model__:
        value = {key: prepared(hints.get(key, Any), item) for key, item in value.items()}
    return kind.model_validate(value)


def _is_collection(kind: type) -> bool:
    abstract = (abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable, abc.Set)
    return issubclass(kind, list | tuple | set | frozenset) or kind in abstract


def _collection(kind: Any, inner: tuple[Any, ...], value: Any, parsed: bool) -> Any:
    if hasattr(kind, "_fields"):  # NamedTuple
        return kind(**_members(kind, dict(zip(kind._fields, value, strict=True)), parsed))
    if kind is not tuple or not inner or inner[-1] is ...:
        inner = (inner[0] if inner else Any,) * len(value)
    if len(inner) != len(value):
        raise ValueError(f"expected {len(inner)} items, not {len(value)}")
    items = [_convert(hint, item, parsed) for hint, item in zip(inner, value, strict=True)]
    if kind is abc.Set:
        return set(items)
    return items if kind.__module__ == abc.__name__ else kind(items)


def says(value: Any, data: Any) -> bool:
    """Whether `value` holds what the JSON value `data` holds, and nothing more."""
    if value is None or isinstance(value, bool):
        return value is data
    if isinstance(value, str):
        return bool(value == data)
    try:
        if isinstance(value, int | float | Decimal):
            return bool(_number(Decimal, value) == _number(Decimal, data))
        if isinstance(value, date | time | UUID | PurePath):
            return bool(value == _convert(type(value), data, True))
        if isinstance(value, dict):
            members = {_json.key_text(key): item for key, item in value.items()}
            same_keys = isinstance(data, dict) and members.keys() == data.keys()
            return same_keys and all(says(item, data[key]) for key, item in members.items())
        if isinstance(value, set | frozenset) and isinstance(data, list):
            data = sorted(data, key=_json.dumps)
        if isinstance(value, list | tuple):
            same_size = isinstance(data, list) and len(value) == len(data)
            return same_size and all(map(says, value, data))
        return says(_json.simplify(value), data)
    except _MISFIT:
        return False


def _name(hint: Any) -> str:
    return hint.__name__ if isinstance(hint, type) else str(hint)
