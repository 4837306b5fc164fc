"""Pushes metrics over OTLP. They are totals since the start, so a lost push needs no retry."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from time import time_ns
from uuid import uuid4

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as otlp
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.metrics.v1 import metrics_pb2 as pb

from sayso_sidecar.telemetry.metrics import Histogram, Metric, Readings, Series
from sayso_sidecar.telemetry.settings import MetricSettings
from sayso_sidecar.telemetry.transport import ExportError, open_transport
from sayso_sidecar.text import shorten, visible

log = logging.getLogger(__name__)

_CLOSING_SECONDS = 1.0


class MetricExporter:
    def __init__(self, settings: MetricSettings, read: Callable[[], Awaitable[Readings]]) -> None:
        self._settings = settings
        self._read = read
        self._transport = open_transport(settings.destination)
        # Without an id of its own, a replica's totals would overwrite another's.
        self._resource = {"service.instance.id": str(uuid4()), **dict(settings.resource)}
        self._started = time_ns()
        self._sending: threading.Thread | None = None
        self._failing = False

    async def push(self) -> None:
        readings = await self._read()
        if self._sending and self._sending.is_alive():
            return
        # Not the loop's executor, which would keep a stopping sidecar waiting for the collector.
        self._sending = threading.Thread(
            target=self._send, args=[self._request(readings)], name="metrics", daemon=True
        )
        self._sending.start()

    async def close(self) -> None:
        """Sends the last totals, if that is quick."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self._sent()
                await self.push()
                await self._sent()
        self._failing = True  # what closing does to a push is no news
        self._transport.close()

    async def _sent(self) -> None:
        if self._sending:
            await asyncio.to_thread(self._sending.join, _CLOSING_SECONDS)

    def _request(self, readings: Readings) -> bytes:
        request = otlp.ExportMetricsServiceRequest()
        group = request.resource_metrics.add()
        group.resource.attributes.extend(_attributes(self._resource.items()))
        scope = group.scope_metrics.add(scope={"name": "sayso", "version": version("sayso")})
        now = time_ns()
        scope.metrics.extend(
            _encode(metric, series, self._started, now) for metric, series in readings if series
        )
        return bytes(request.SerializeToString())

    def _send(self, request: bytes) -> None:
        try:
            answer = otlp.ExportMetricsServiceResponse.FromString(self._transport.send(request))
        except DecodeError:  # some collectors acknowledge in JSON
            answer = otlp.ExportMetricsServiceResponse()
        except Exception as error:
            self._report(str(error) if isinstance(error, ExportError) else repr(error))
            return
        if answer.partial_success.rejected_data_points:
            self._report(f"it rejected some: {answer.partial_success.error_message}")
        elif self._failing:
            self._failing = False
            log.info("Metrics are reaching %s again.", self._settings.destination.address)

    def _report(self, problem: str) -> None:
        if not self._failing:
            self._failing = True
            log.warning(
                "Cannot export metrics to %s: %s. If it takes only traces, set "
                "OTEL_METRICS_EXPORTER=none.",
                self._settings.destination.address,
                visible(shorten(problem.rstrip("."), 400)),
            )


def _encode(metric: Metric, series: Series, started: int, now: int) -> pb.Metric:
    encoded = pb.Metric(name=metric.name, description=metric.description, unit=metric.unit)
    for values, value in series.items():
        point: pb.HistogramDataPoint | pb.NumberDataPoint
        if isinstance(value, Histogram):
            encoded.histogram.aggregation_temporality = pb.AGGREGATION_TEMPORALITY_CUMULATIVE
            point = encoded.histogram.data_points.add(
                count=sum(value.counts),
                sum=value.sum,
                bucket_counts=value.counts,
                explicit_bounds=value.bounds,
            )
        elif metric.kind == "counter":
            encoded.sum.aggregation_temporality = pb.AGGREGATION_TEMPORALITY_CUMULATIVE
            encoded.sum.is_monotonic = True
            point = encoded.sum.data_points.add(as_double=value)
        else:
            point = encoded.gauge.data_points.add(as_double=value)
        point.start_time_unix_nano, point.time_unix_nano = started, now
        point.attributes.extend(_attributes(zip(metric.labels, values, strict=True)))
    return encoded


def _attributes(pairs: Iterable[tuple[str, object]]) -> list[KeyValue]:
    return [
        KeyValue(key=_encodable(key), value=AnyValue(string_value=_encodable(value)))
        for key, value in pairs
    ]


def _encodable(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()
