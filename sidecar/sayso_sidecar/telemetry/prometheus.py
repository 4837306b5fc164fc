"""Writes metrics in Prometheus's text format."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from sayso_sidecar.telemetry.metrics import Histogram, Metric, Readings, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def prometheus_name(metric: Metric) -> str:
    """As Prometheus renames what it gets over OTLP, so that one dashboard serves both ways."""
    unit = "_seconds" if metric.unit else ""
    return metric.name.replace(".", "_") + unit + ("_total" if metric.kind == "counter" else "")


def exposition(readings: Readings) -> str:
    return "".join(f"{line}\n" for reading in readings for line in _lines(*reading))


def _lines(metric: Metric, series: Series) -> Iterator[str]:
    name = prometheus_name(metric)
    yield f"# HELP {name} {metric.description}"
    yield f"# TYPE {name} {metric.kind}"
    for values, value in series.items():
        labels = list(zip(metric.labels, values, strict=True))
        if not isinstance(value, Histogram):
            yield _sample(name, labels, value)
            continue
        for bound, count in zip((*value.bounds, "+Inf"), accumulate(value.counts), strict=True):
            yield _sample(f"{name}_bucket", [*labels, ("le", str(bound))], count)
        yield _sample(f"{name}_sum", labels, value.sum)
        yield _sample(f"{name}_count", labels, sum(value.counts))


def _sample(name: str, labels: Iterable[tuple[str, str]], value: float) -> str:
    pairs = ",".join(f'{label}="{text.translate(_ESCAPES)}"' for label, text in labels)
    return f"{name}{{{pairs}}} {value}" if pairs else f"{name} {value}"
