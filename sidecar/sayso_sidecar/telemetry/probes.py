"""The plain HTTP port for Prometheus and the kubelet.

It answers three fixed GETs, so it does without a web server and the memory that one takes. It runs
on the sidecar's own event loop: if that is stuck, so is /livez.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from sayso_sidecar.telemetry import prometheus
from sayso_sidecar.telemetry.metrics import Readings

_LONGEST_REQUEST = 16 * 1024
_REQUEST_SECONDS = 10
_MOST_CONNECTIONS = 64


@asynccontextmanager
async def serving_probes(
    host: str, port: int, read: Callable[[], Awaitable[Readings]], is_ready: Callable[[], bool]
) -> AsyncIterator[int]:
    """Yields the real port."""
    connections: list[asyncio.StreamWriter] = []

    async def answer(method: bytes, path: bytes) -> tuple[HTTPStatus, str]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.NOT_IMPLEMENTED, "Use GET.\n"
        match path:
            case b"/metrics":
                return HTTPStatus.OK, prometheus.exposition(await read())
            case b"/readyz" if not is_ready():
                return HTTPStatus.SERVICE_UNAVAILABLE, "starting or stopping\n"
            case b"/livez" | b"/readyz":
                return HTTPStatus.OK, "ok\n"
        return HTTPStatus.NOT_FOUND, "This port serves /metrics, /livez and /readyz.\n"

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The oldest makes room, so that idle connections cannot shut out a probe.
        if len(connections) >= _MOST_CONNECTIONS:
            connections.pop(0).transport.abort()
        connections.append(writer)
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):
                async with asyncio.timeout(_REQUEST_SECONDS):
                    method, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")
                    status, text = await answer(method, rest.split(b" ")[0].split(b"?")[0])
                    body = text.encode(errors="backslashreplace")
                    writer.write(_head(status, len(body)) + (b"" if method == b"HEAD" else body))
                    writer.close()
                    await writer.wait_closed()
        finally:
            writer.transport.abort()
            with suppress(ValueError):
                connections.remove(writer)

    server = await asyncio.start_server(serve, host, port, limit=_LONGEST_REQUEST)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for writer in connections:
            writer.transport.abort()


def _head(status: HTTPStatus, length: int) -> bytes:
    return (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {prometheus.CONTENT_TYPE}\r\n"
        f"Content-Length: {length}\r\nConnection: close\r\n\r\n"
    ).encode()
