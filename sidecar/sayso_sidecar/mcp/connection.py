"""One connection to the server, in whichever era it speaks."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import TaskStatus
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.types import CONNECTION_CLOSED, UNSUPPORTED_PROTOCOL_VERSION
from mcp.types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
)

from sayso_sidecar.mcp.endpoint import Endpoint
from sayso_sidecar.mcp.revisions import Message, Party, part, request_for

Ask = Callable[[str, Message], Awaitable[Message]]
Tell = Callable[[str, Message], Awaitable[None]]

_ACKNOWLEDGE_SECONDS = 10
_RELISTEN_SECONDS = 1


class Connection:
    """`ask` and `tell` receive the server's requests and notifications."""

    server: Party  # set by `greet`

    def __init__(self, endpoint: Endpoint, client: Party, ask: Ask, tell: Tell) -> None:
        self.alive = True
        self._client = client
        self._ask = ask
        self._tell = tell
        self._scope = anyio.CancelScope()
        self._dispatcher: JSONRPCDispatcher[Any] | None = None
        self._started = asyncio.Event()
        self._failure: OSError | None = None
        self._acknowledged: dict[object, asyncio.Event] = {}
        self._listens: dict[str, asyncio.Task[None]] = {}
        self._running = asyncio.create_task(self._run(endpoint))

    async def greet(self, *, stateless: bool, timeout: float) -> None:
        """Raises MCPError if the server does not speak that era."""
        if stateless:
            revision = LATEST_MODERN_VERSION
            result = await self._send(revision, "server/discover", {}, {"timeout": timeout})
            agreed = revision in result.get("supportedVersions", ())
        else:
            client = self._client
            hello = {
                "protocolVersion": LATEST_HANDSHAKE_VERSION
                if client.stateless
                else client.revision,
                "capabilities": client.capabilities,
                "clientInfo": client.info,
            }
            options: CallOptions = {"timeout": timeout, "cancel_on_abandon": False}
            result = await (await self._ready()).send_raw_request("initialize", hello, options)
            revision = str(result.get("protocolVersion"))
            agreed = revision in HANDSHAKE_PROTOCOL_VERSIONS
        if not agreed:
            raise MCPError(UNSUPPORTED_PROTOCOL_VERSION, "It speaks no known revision of MCP")
        self.server = Party.serving(revision, result)
        if stateless:
            await self._follow_lists()
        else:
            await self.notify("notifications/initialized", {})

    async def request(self, method: str, params: Message, options: CallOptions) -> Message:
        return await self._send(self.server.revision, method, params, options)

    async def notify(self, method: str, params: Message) -> None:
        options: CallOptions = {"headers": _headers(self.server.revision, method, params)}
        await (await self._ready()).notify(method, params or None, options)

    async def subscribe(self, uri: str) -> None:
        if self.server.stateless:
            await self._listen(uri, {"resourceSubscriptions": [uri]})
        else:
            await self.request("resources/subscribe", {"uri": uri}, {})

    async def unsubscribe(self, uri: str) -> None:
        if not self.server.stateless:
            await self.request("resources/unsubscribe", {"uri": uri}, {})
        elif listen := self._listens.pop(uri, None):
            listen.cancel()

    async def close(self) -> None:
        for listen in self._listens.values():
            listen.cancel()
        self._scope.cancel()
        await asyncio.wait([self._running])

    async def _run(self, endpoint: Endpoint) -> None:
        try:
            with self._scope:
                async with endpoint.streams() as streams, anyio.create_task_group() as tasks:
                    await tasks.start(self._dispatch, JSONRPCDispatcher(*streams))
                    self._started.set()
        except OSError as failure:
            self._failure = failure
        finally:
            self.alive = False
            self._started.set()

    async def _dispatch(
        self, dispatcher: JSONRPCDispatcher[Any], *, task_status: TaskStatus[None]
    ) -> None:
        self._dispatcher = dispatcher
        await dispatcher.run(self._on_request, self._on_notification, task_status=task_status)
        self.alive = False

    async def _ready(self) -> JSONRPCDispatcher[Any]:
        await self._started.wait()
        if self._dispatcher is None:
            raise ConnectionClosedError(CONNECTION_CLOSED, "Not started") from self._failure
        return self._dispatcher

    async def _send(
        self, revision: str, method: str, params: Message, options: CallOptions
    ) -> Message:
        dispatcher = await self._ready()
        headers = options.get("headers", {}) | _headers(revision, method, params)
        params = request_for(revision, self._client, params)
        try:
            return await dispatcher.send_raw_request(method, params, options | {"headers": headers})
        except ConnectionClosedError as error:
            if error.message == "Connection closed":  # the whole of it, not one HTTP request
                self.alive = False
            raise

    async def _on_request(
        self, _: object, method: str, params: Mapping[str, Any] | None
    ) -> Message:
        return {} if method == "ping" else await self._ask(method, dict(params or {}))

    async def _on_notification(
        self, _: object, method: str, params: Mapping[str, Any] | None
    ) -> None:
        params = dict(params or {})
        if method == "notifications/subscriptions/acknowledged":
            listen_id = part(params, "_meta").get(SUBSCRIPTION_ID_META_KEY)
            if acknowledged := self._acknowledged.get(listen_id):
                acknowledged.set()
        elif method not in ("notifications/progress", "notifications/cancelled"):
            await self._tell(method, params)  # The dispatcher has dealt with those two.

    async def _follow_lists(self) -> None:
        changing = {
            f"{kind}ListChanged": True
            for kind in ("tools", "prompts", "resources")
            if part(self.server.capabilities, kind).get("listChanged")
        }
        if changing:
            with suppress(MCPError):
                await self._listen("", changing)

    async def _listen(self, key: str, wanted: Message) -> None:
        """Returns once the server has acknowledged, so that no later change is missed."""
        acknowledged = asyncio.Event()
        listen = self._listens[key] = asyncio.create_task(self._relisten(wanted, acknowledged))
        waiting = asyncio.create_task(acknowledged.wait())
        try:
            await asyncio.wait(
                [listen, waiting], timeout=_ACKNOWLEDGE_SECONDS, return_when="FIRST_COMPLETED"
            )
        finally:
            waiting.cancel()
        if listen.done():
            listen.result()

    async def _relisten(self, wanted: Message, acknowledged: asyncio.Event) -> None:
        while self.alive:
            listen_id = f"listen-{secrets.token_hex(8)}"
            self._acknowledged[listen_id] = acknowledged
            try:
                params = {"notifications": wanted}
                await self.request("subscriptions/listen", params, {"request_id": listen_id})
            except MCPError:
                if not acknowledged.is_set():
                    raise
            finally:
                del self._acknowledged[listen_id]
            await asyncio.sleep(_RELISTEN_SECONDS)


def _headers(revision: str, method: str, params: Message) -> dict[str, str]:
    """What streamable HTTP repeats outside the body. Stdio ignores them."""
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: revision}
    if revision not in HANDSHAKE_PROTOCOL_VERSIONS:
        headers[inbound.MCP_METHOD_HEADER] = inbound.encode_header_value(method)
        name = params.get(inbound.NAME_BEARING_METHODS.get(method, ""))
        if isinstance(name, str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
    return headers
