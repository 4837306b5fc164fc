"""Reads the standard OTEL_* variables. An empty variable counts as unset, as their spec says."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from sayso_sidecar.errors import UserError
from sayso_sidecar.telemetry.span import Attributes, SpanRef

Signal = Literal["traces", "metrics"]

_SAMPLERS = ("always_on", "always_off", "traceidratio")
_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")


class Sampler(NamedTuple):
    ratio: float
    follows_parent: bool

    def samples(self, trace_id: bytes, parent: SpanRef | None) -> bool:
        if parent and self.follows_parent:
            return parent.sampled
        # The low 64 bits, as in Python's SDK, so that both keep the same traces.
        return self.ratio == 1 or int.from_bytes(trace_id[8:]) < self.ratio * 2**64


@dataclass(frozen=True, slots=True)
class Destination:
    signal: Signal
    protocol: str
    url: str  # always http:// or https://
    headers: Mapping[str, str]
    timeout: float
    gzip: bool
    certificate: Path | None
    client_certificate: Path | None
    client_key: Path | None

    @property
    def secure(self) -> bool:
        return urlsplit(self.url).scheme == "https"

    @property
    def address(self) -> str:
        return urlsplit(self.url).netloc

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.certificate)
            if self.client_certificate:
                context.load_cert_chain(self.client_certificate, self.client_key, password="")
        except ssl.SSLError as error:
            raise UserError(
                f"The certificates or key in OTEL_EXPORTER_OTLP_* cannot be used ({error}). "
                "Name PEM files, with a key that matches its certificate and has no password."
            ) from None
        return context


@dataclass(frozen=True, slots=True)
class Settings:
    destination: Destination
    resource: Attributes
    sampler: Sampler
    queue_size: int
    batch_size: int
    delay: float
    retry_for: float


@dataclass(frozen=True, slots=True)
class MetricSettings:
    destination: Destination
    resource: Attributes
    interval: float


class _Variable(NamedTuple):
    name: str
    text: str

    def bad(self, fix: str) -> UserError:
        return UserError(f"{self.name} is {self.text!r}. {fix}")

    def choice(self, default: str, *others: str) -> str:
        chosen = self.text.lower() or default
        if chosen not in (default, *others):
            raise self.bad(f"Write one of: {', '.join((default, *others))}.")
        return chosen

    def flag(self) -> bool:
        return self.choice("false", "true") == "true"

    def number(self, default: int, unit: str, least: int = 1) -> int:
        if self.text and not (re.fullmatch("[0-9]{1,9}", self.text) and int(self.text) >= least):
            raise self.bad(f"Write a whole number of {unit}, at least {least}, such as {default}.")
        return int(self.text or default)

    def file(self) -> Path | None:
        if not self.text:
            return None
        try:
            pem = Path(self.text).read_bytes()
        except OSError as error:
            raise self.bad(f"It cannot be read: {error.strerror}.") from None
        if b"-----BEGIN " not in pem:
            raise self.bad("Name a file in PEM format.")
        return Path(self.text)

    def pairs(self) -> dict[str, str]:
        items = [item.partition("=") for item in self.text.split(",") if item.strip()]
        if not all(key.strip() and equals for key, equals, _ in items):
            # The text is not repeated: it may hold a secret.
            raise UserError(f"Write {self.name} as key=value,key=value, with %2C for a comma.")
        return {unquote(key.strip()): unquote(value.strip()) for key, _, value in items}


class _Environment:
    def __init__(self, variables: Mapping[str, str], signal: Signal) -> None:
        self._variables = variables
        self.signal = signal

    def otel(self, suffix: str) -> _Variable:
        return _Variable(f"OTEL_{suffix}", self._variables.get(f"OTEL_{suffix}", "").strip())

    def otlp(self, suffix: str) -> _Variable:
        own = self.otel(f"EXPORTER_OTLP_{self.signal.upper()}_{suffix}")
        return own if own.text else self.otel(f"EXPORTER_OTLP_{suffix}")

    def exports(self) -> bool:
        exporter = self.otel(f"{self.signal.upper()}_EXPORTER")
        if self.otel("SDK_DISABLED").flag() or exporter.choice("otlp", "none") == "none":
            return False
        return bool(exporter.text or self.otlp("ENDPOINT").text)


def read_settings(variables: Mapping[str, str]) -> Settings | None:
    """None if spans are not to be exported."""
    env = _Environment(variables, "traces")
    if not env.exports():
        return None
    queue_size = env.otel("BSP_MAX_QUEUE_SIZE").number(16384, "spans")
    batch_size = env.otel("BSP_MAX_EXPORT_BATCH_SIZE").number(1024, "spans")
    return Settings(
        destination=_destination(env),
        resource=_resource(env),
        sampler=_sampler(env),
        queue_size=queue_size,
        batch_size=min(batch_size, queue_size),
        delay=env.otel("BSP_SCHEDULE_DELAY").number(1000, "milliseconds") / 1000,
        retry_for=env.otel("BSP_EXPORT_TIMEOUT").number(30000, "milliseconds") / 1000,
    )


def read_metric_settings(variables: Mapping[str, str]) -> MetricSettings | None:
    """None if metrics are not to be pushed."""
    env = _Environment(variables, "metrics")
    # Pods often share their variables, and for other programs this one means "wait to be scraped".
    if env.otel("METRICS_EXPORTER").text.lower() == "prometheus" or not env.exports():
        return None
    interval = env.otel("METRIC_EXPORT_INTERVAL").number(60000, "milliseconds", least=100)
    return MetricSettings(_destination(env), _resource(env), interval / 1000)


def _destination(env: _Environment) -> Destination:
    protocol = env.otlp("PROTOCOL").choice("grpc", "http/protobuf")
    certificate, key = env.otlp("CLIENT_CERTIFICATE"), env.otlp("CLIENT_KEY")
    if bool(certificate.text) != bool(key.text):
        raise UserError(f"Set both {certificate.name} and {key.name}, or neither.")
    return Destination(
        signal=env.signal,
        protocol=protocol,
        url=_url(env, protocol),
        headers=_headers(env.otlp("HEADERS")),
        # Python's SDK reads this one as seconds, against the spec: refuse what looks like those.
        timeout=env.otlp("TIMEOUT").number(10000, "milliseconds", least=100) / 1000,
        gzip=env.otlp("COMPRESSION").choice("none", "gzip") == "gzip",
        certificate=env.otlp("CERTIFICATE").file(),
        client_certificate=certificate.file(),
        client_key=key.file(),
    )


def _url(env: _Environment, protocol: str) -> str:
    endpoint = env.otlp("ENDPOINT")
    port = 4317 if protocol == "grpc" else 4318
    url = endpoint.text or f"http://localhost:{port}"
    if "@" in url:
        raise UserError(f"Move the credentials in {endpoint.name} to OTEL_EXPORTER_OTLP_HEADERS.")
    if protocol == "grpc" and "://" not in url:
        url = f"{'http' if env.otlp('INSECURE').flag() else 'https'}://{url}"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch("[!-~]+", url):
        raise endpoint.bad(f"Write a URL such as http://collector:{port}.")
    if protocol == "grpc" and parts.path.strip("/"):
        raise endpoint.bad("gRPC takes no path. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf.")
    if protocol == "grpc" or env.signal.upper() in endpoint.name:
        return url
    return parts._replace(path=f"{parts.path.rstrip('/')}/v1/{env.signal}").geturl()


def _headers(variable: _Variable) -> dict[str, str]:
    headers = {name.lower(): value for name, value in variable.pairs().items()}
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise UserError(f"Write {variable.name} as name=value pairs in plain ASCII.")
    return headers


def _resource(env: _Environment) -> Attributes:
    resource = {"service.name": "sayso", "service.version": version("sayso")}
    resource |= env.otel("RESOURCE_ATTRIBUTES").pairs()
    if name := env.otel("SERVICE_NAME").text:
        resource["service.name"] = name
    return tuple(resource.items())


def _sampler(env: _Environment) -> Sampler:
    name = env.otel("TRACES_SAMPLER").choice(*_SAMPLERS, *(f"parentbased_{s}" for s in _SAMPLERS))
    ratio = 0.0 if name.endswith("always_off") else 1.0
    argument = env.otel("TRACES_SAMPLER_ARG")
    if name.endswith("traceidratio") and argument.text:
        try:
            ratio = float(argument.text)
        except ValueError:
            ratio = -1
        if not 0 <= ratio <= 1:
            raise argument.bad("Write a number from 0 to 1, such as 0.25.")
    return Sampler(ratio, follows_parent=name.startswith("parentbased_"))
