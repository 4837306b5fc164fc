"""Dataclasses travel to and from Postgres as JSON, whose keys are the column names."""

from collections.abc import Set
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, TypeAdapter

T = TypeVar("T")

# Seconds, because Postgres reads "P1D" as a calendar day.
_CONFIG = ConfigDict(ser_json_timedelta="float", defer_build=True)


class Codec(Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        # A plain dataclass takes its settings from what encloses it, hence the union.
        optional: Any = kind | None
        self._adapter: TypeAdapter[Any] = TypeAdapter(optional, config=_CONFIG)

    def dump(self, value: T, *, without: Set[str] | None = None) -> str:
        return self._adapter.dump_json(value, exclude=without).decode()  # type: ignore[arg-type]

    def load(self, text: str) -> T:
        value: T = self._adapter.validate_json(text)
        return value
