"""Runs the proxy over stdio or streamable HTTP, or asks the server for its tools."""

import asyncio
import hmac
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import uvicorn
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError
from mcp.types import METHOD_NOT_FOUND
from mcp.types.version import LATEST_HANDSHAKE_VERSION
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso_sidecar.errors import UserError
from sayso_sidecar.mcp.endpoint import Endpoint
from sayso_sidecar.mcp.gating import Gating
from sayso_sidecar.mcp.proxy import Proxy
from sayso_sidecar.mcp.revisions import Message, Party
from sayso_sidecar.mcp.upstream import Upstream
from sayso_sidecar.rpc.address import Address

log = logging.getLogger(__name__)

_MOST_SESSIONS = 100  # Each may be a process.


async def list_tools(endpoint: Endpoint) -> list[Message]:
    async def refuse(method: str, _: Message) -> Message:
        raise MCPError(METHOD_NOT_FOUND, "Method not found", method)

    async def ignore(*_: object) -> None:
        pass

    sayso = Party(LATEST_HANDSHAKE_VERSION, {"name": "sayso", "version": version("sayso")}, {})
    upstream = Upstream(endpoint, sayso, refuse, ignore)
    try:
        return await upstream.tools()
    except MCPError as error:
        raise UserError(f"The tools could not be listed. {error}") from error
    finally:
        await upstream.close()


async def serve(gating: Gating, address: Address | None, token: str) -> None:
    """Serves stdio until it ends, or `address`. No server that it started outlives it."""
    proxy = Proxy(gating, shared=address is not None)
    loop = asyncio.get_running_loop()
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, signals.put_nowait, number)
    signalled = asyncio.create_task(signals.get())
    served = asyncio.create_task(_http(proxy, address, token) if address else _stdio(proxy))
    await asyncio.wait([served, signalled], return_when="FIRST_COMPLETED")
    await proxy.close()
    await asyncio.to_thread(gating.gate.close)
    if signalled.done():  # A thread is blocked on standard input, and nothing else would end it.
        signal.signal(signalled.result(), signal.SIG_DFL)
        signal.raise_signal(signalled.result())
    served.result()


async def _stdio(proxy: Proxy) -> None:
    async with stdio_server() as (read, write):
        await proxy.server.run(read, write, proxy.server.create_initialization_options())


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` has them

    async def main_loop(self) -> None:
        address = self.config.uds and f"unix:{self.config.uds}"
        if not address:
            port = self.servers[0].sockets[0].getsockname()[1]
            address = f"http://{Address(self.config.host, port)}/mcp"
        log.info("serving MCP at %s", address)
        await super().main_loop()


async def _http(proxy: Proxy, address: Address, token: str) -> None:
    # With no token, only the Host and Origin headers tell a web page from a local client.
    hosts = ["localhost", "127.0.0.1", "[::1]", str(address).rpartition(":")[0]]
    hosts += [f"{host}:*" for host in hosts]
    local_only = TransportSecuritySettings(
        allowed_hosts=hosts, allowed_origins=[f"http://{host}" for host in hosts]
    )
    sessions = StreamableHTTPSessionManager(
        proxy.server, security_settings=None if token else local_only, max_sessions=_MOST_SESSIONS
    )
    config = uvicorn.Config(
        _guarded(sessions.handle_request, token),
        host=address.host,
        port=address.port,
        uds=str(address.socket_path) if address.socket_path else None,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
    )
    async with sessions.run():
        await _Server(config).serve()


def _guarded(application: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        known = scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())
        respond = application
        if token and not known:
            advice = "Send the proxy's SAYSO_MCP_TOKEN as `Authorization: Bearer TOKEN`."
            respond = PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
        elif scope["path"].rstrip("/") != "/mcp":
            respond = PlainTextResponse("MCP is served at /mcp.", 404)
        await respond(scope, receive, send)

    return guard
