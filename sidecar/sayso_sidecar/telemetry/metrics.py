"""Metrics as plain data. Counting is a few additions; all other work waits for a reader."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


class Histogram:
    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds  # each bucket includes its bound, and one more bucket has none
        self.counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += value


Series = Mapping[tuple[str, ...], float | Histogram]  # by the values of the labels


@dataclass(frozen=True, slots=True)
class Metric:
    name: str  # OpenTelemetry's, with dots
    kind: Literal["counter", "gauge", "histogram"]
    description: str
    labels: tuple[str, ...] = ()
    unit: Literal["", "s"] = ""


Readings = list[tuple[Metric, Series]]
