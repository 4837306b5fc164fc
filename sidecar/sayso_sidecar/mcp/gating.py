"""A `tools/call` on its way through the gate.

MCP gives a call no id that a repeat would share. So all calls to one server belong to one run,
named after that server, and carry no call id. The gate then joins a call to the identical one that
is open, whichever process sent it, and takes a call after that one's end as new.
"""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map
from mcp.types import CONNECTION_CLOSED, INVALID_PARAMS, PARSE_ERROR

import sayso
from sayso.adapters._tools import fingerprint, notice
from sayso_sidecar.mcp.endpoint import Endpoint, TurnedAway
from sayso_sidecar.mcp.revisions import Message, part
from sayso_sidecar.mcp.upstream import Upstream

log = logging.getLogger(__name__)

Send = Callable[[Message, dict[str, str]], Awaitable[Message]]  # parameters and HTTP headers

_TURN_SECONDS = 0.1
_REPEAT = "Repeat this call later, with exactly the same arguments: once approved, it will run."
_UNKNOWN = (
    "The server was lost during this call, and it is not known whether the call took effect. "
    "Do not make it again: a person must check."
)


@dataclass(frozen=True, slots=True)
class Gating:
    gate: sayso.Gate
    endpoint: Endpoint
    name: str
    wait: float

    async def call(self, upstream: Upstream, params: Message, send: Send) -> Message:
        name, arguments = params.get("name"), params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise MCPError(INVALID_PARAMS, "tools/call takes a name and an object of arguments")
        try:
            answer = await self._ask(upstream, name, arguments or {})
        except sayso.SaysoError as error:
            log.warning("%s was not run: %s", name, error)
            return _error(
                f"This call could not be checked against policy, and has not run. {error}"
            )
        if not answer.granted:
            return _refusal(answer)
        result = await self._run(upstream, answer, part(params, "_meta"), send)
        return _noted(result, note) if (note := notice(answer)) else result

    async def _ask(self, upstream: Upstream, name: str, arguments: Message) -> sayso.Answer:
        server = self.name or str((await upstream.server()).info.get("name", ""))
        run_id = f"mcp-{fingerprint([self.name, *self.endpoint.identity])}"
        tool = await upstream.tool(name)
        deadline = time.monotonic() + self.wait
        with sayso.scope(run_id=run_id, context=_context(server, tool)):
            while True:
                answer = await self.gate.aio.check(name, arguments, resume=False)
                # The same read twice at once is harmless, so the second takes its turn.
                behind = (answer.verdict, answer.state) == ("duplicate", "running")
                if not (behind and _only_reads(tool) and time.monotonic() < deadline):
                    break
                await asyncio.sleep(_TURN_SECONDS)
        if answer.verdict != "hold":
            return answer
        # An approval is spent only on the tool as it is now.
        with sayso.scope(context=_context(server, await upstream.tool(name, fresh=True))):
            wait = max(deadline - time.monotonic(), 0)
            return await self.gate.aio.claim(answer.action_id, wait=wait)

    async def _run(
        self, upstream: Upstream, grant: sayso.Answer, meta: Message, send: Send
    ) -> Message:
        """An outcome that is not known is not reported, which leaves the action in doubt.

        A read leaves nothing to doubt, so it just fails.
        """
        gate, arguments = self.gate.aio, grant.arguments
        try:
            json.dumps(arguments)  # A Decimal stands for a number that a double would change.
        except TypeError:
            problem = "The approved arguments hold a number with more digits than MCP can carry."
            await gate.report(grant, error=problem, no_effect=True)
            return _error(f"This call has not run. {problem}")
        # Built anew, so that the server can read nothing that the gate did not.
        params = {"name": grant.tool, "arguments": arguments, "_meta": meta}
        tool = upstream.listed(grant.tool)
        headers = mcp_param_headers(x_mcp_header_map(part(tool, "inputSchema")), arguments)
        try:
            with gate.renewing(grant):
                result = await send(params, headers)
        except asyncio.CancelledError:
            if _only_reads(tool):
                with anyio.CancelScope(shield=True):
                    await gate.report(grant, error="The call was cancelled.")
            raise
        except MCPError as error:
            if _may_have_run(error) and grant.action_id and not _only_reads(tool):
                log.warning("Action %s will be in doubt: %s", grant.action_id, error)
                return _error(_UNKNOWN)
            await gate.report(grant, error=error.message)
            if error.__cause__:
                raise MCPError(error.code, f"{error}: {error.__cause__}") from error
            raise
        if result.get("isError"):
            await gate.report(grant, error=_text_of(result) or "The tool reported an error.")
        else:
            await gate.report(grant, result=result)
        return result


def _context(server: str, tool: Message) -> Message:
    """Hints that the server leaves out take the defaults of the MCP specification."""
    hints = part(tool, "annotations")
    reads = _only_reads(tool)
    return {
        "mcp_server": server,
        "tool_schema": fingerprint(tool.get("inputSchema")),
        "tool_annotations": {
            "readOnlyHint": reads,
            "destructiveHint": not reads and hints.get("destructiveHint") is not False,
            "idempotentHint": hints.get("idempotentHint") is True,
            "openWorldHint": hints.get("openWorldHint") is not False,
        },
    }


def _only_reads(tool: Message) -> bool:
    return part(tool, "annotations").get("readOnlyHint") is True


def _may_have_run(error: MCPError) -> bool:
    """Whether the error is the transport's, in place of an answer that never came."""
    never_sent = isinstance(
        error.__cause__, TurnedAway | httpx2.ConnectError | httpx2.ConnectTimeout
    ) and error.message.startswith("HTTP request failed")  # and not the resuming of its stream
    lost = isinstance(error, ConnectionClosedError) or error.code in (
        CONNECTION_CLOSED,
        PARSE_ERROR,
    )
    return lost and not never_sent


def _refusal(answer: sayso.Answer) -> Message:
    if answer.verdict == "hold":
        return _error(f"{answer.message.strip()}\n{_REPEAT} Action: {answer.action_id}")
    if answer.state == "succeeded" and isinstance(answer.result, dict):
        return _noted(json.loads(answer.result_json), answer.message)
    return _error(f"{answer.message} {answer.error}".strip())


def _error(text: str) -> Message:
    """Anything but an error would have to fit the tool's output schema."""
    return {"content": [{"type": "text", "text": text}], "isError": True}


def _noted(result: Message, note: str) -> Message:
    return result | {"content": [*_blocks(result), {"type": "text", "text": note}]}


def _text_of(result: Message) -> str:
    blocks = (block for block in _blocks(result) if isinstance(block, dict))
    return "\n".join(str(block["text"]) for block in blocks if "text" in block)


def _blocks(result: Message) -> list[Any]:
    """The tool has run, so content in the wrong shape must not keep its outcome from the gate."""
    content = result.get("content") or []
    return content if isinstance(content, list) else [content]
