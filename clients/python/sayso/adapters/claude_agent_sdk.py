"""Gates the tools of the Claude Agent SDK, through its hooks."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import ExitStack, aclosing
from dataclasses import replace
from typing import Any, cast

from claude_agent_sdk import (
    ClaudeAgentOptions,
    HookMatcher,
    Message,
    ResultMessage,
    SessionKey,
    SessionStore,
    SessionStoreEntry,
    query,
)
from mcp import Client

from sayso._answer import Answer
from sayso._errors import SaysoError
from sayso._gate import Gate
from sayso.adapters import _tools, _turns

__all__ = ["Approvals"]

_FORMAT = "sayso.claude-agent-sdk/1"
# In its bare mode Claude Code calls no hook, so every tool would run unchecked.
_NOT_BARE = {"CLAUDE_CODE_SIMPLE": "0"}

Prompt = str | AsyncIterable[dict[str, Any]]


class Approvals:
    """Runs `query` with hooks that defer a held call, and keeps the transcript with the gate."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def run(
        self, options: ClaudeAgentOptions, prompt: Prompt, *, run_id: str
    ) -> AsyncGenerator[Message, None]:
        """Like `query`. If a call is held, it is the last message's `deferred_tool_use`."""
        if (options.resume or options.continue_conversation) and options.session_store is None:
            raise ValueError(
                "A conversation of several prompts needs options.session_store, from its first."
            )
        options = _with_hooks_on(options)
        turn = await _turns.start(self._gate.aio, run_id, _FORMAT)
        async with aclosing(_drive(turn, options, prompt)) as messages:
            async for message in messages:
                yield message

    async def resume(
        self, options: ClaudeAgentOptions, run_id: str, *, wait: float = 0
    ) -> AsyncGenerator[Message, None]:
        """Continues a run whose calls are all decided.

        Yields nothing if it is not this process's to continue within `wait` seconds.
        """
        options = _with_hooks_on(options)
        if turn := await _turns.resume(self._gate.aio, run_id, _FORMAT, wait):
            async with aclosing(_drive(turn, options, _no_prompt())) as messages:
                async for message in messages:
                    yield message


class _Transcripts:
    """The required part of a `SessionStore`, for one session and without its subagents."""

    def __init__(self, entries: list[SessionStoreEntry]) -> None:
        self.entries = list(entries)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        if not key.get("subpath"):
            self.entries += entries

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        return None if key.get("subpath") else self.entries or None


class _Hooks:
    def __init__(self, turn: _turns.Turn, schemas: dict[str, object]) -> None:
        self._turn = turn
        self._schemas = schemas
        self._running: dict[str, tuple[Answer, ExitStack]] = {}
        self._deferred = False
        #: Why the gate could not be asked. It is raised once the pause has been saved.
        self.fault: Exception | None = None

    def added_to(self, options: ClaudeAgentOptions) -> Any:
        hooks = dict(options.hooks or {})
        patience = 60 + 3 * self._turn.calls._transport.settings.timeout
        # Without "block", a hook that fails lets the tool run.
        before = HookMatcher(hooks=[self._before], timeout=patience, on_failure="block")
        after = HookMatcher(hooks=[self._after], timeout=patience)
        hooks["PreToolUse"] = [*hooks.get("PreToolUse", ()), before]
        hooks["PostToolUse"] = [*hooks.get("PostToolUse", ()), after]
        hooks["PostToolUseFailure"] = [*hooks.get("PostToolUseFailure", ()), after]
        return hooks

    def settle(self, result: ResultMessage) -> None:
        """Ends the grants of the calls that the SDK's own permissions stopped."""
        for denial in result.permission_denials or ():
            if running := self._running.pop(denial["tool_use_id"], None):
                running[1].close()
                self._turn.grants[denial["tool_use_id"]] = running[0]

    def close(self) -> None:
        """What is still running has no known outcome, and goes in doubt."""
        for _, lease in self._running.values():
            lease.close()

    async def _before(self, event: Any, *_: object) -> Any:
        tool, call_id = event["tool_name"], event["tool_use_id"]
        call = _tools.ToolCall(call_id, tool, event["tool_input"], self._schemas.get(tool))
        try:
            with self._turn.entered():
                answer = await _tools.ask(self._turn.calls, call)
        except Exception as error:
            self.fault = error
            return self._hold(event, "This call could not be checked, and it has not run.")
        if answer.verdict == "hold":
            return self._hold(event, answer.message)
        if not answer.granted:
            reason = _tools.explain(answer)
            return _output(event, permissionDecision="deny", permissionDecisionReason=reason)
        lease = ExitStack()
        lease.enter_context(self._turn.calls.renewing(answer))
        self._running[call_id] = answer, lease
        # Not "allow", which would skip the application's own permissions.
        return _output(event, updatedInput=answer.arguments) if answer.edited else {}

    def _hold(self, event: Any, message: str) -> Any:
        """Only one call can be deferred, and only the main agent's."""
        if self._deferred or event.get("agent_id"):
            reason = f"{message} Make the same call again later."
            return _output(event, permissionDecision="deny", permissionDecisionReason=reason)
        self._deferred = True
        return _output(event, permissionDecision="defer")

    async def _after(self, event: Any, *_: object) -> Any:
        if not (running := self._running.pop(event["tool_use_id"], None)):
            return {}
        grant, lease = running
        with lease, self._turn.entered():
            if not event.get("is_interrupt"):
                result, error = event.get("tool_response"), event.get("error")
                await self._turn.calls.report(grant, result=result, error=error)
        notice = _tools.notice(grant)
        return _output(event, additionalContext=notice) if notice else {}


def _output(event: Any, **fields: object) -> Any:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}


async def _drive(
    turn: _turns.Turn, options: ClaudeAgentOptions, prompt: Prompt
) -> AsyncGenerator[Message, None]:
    results: list[ResultMessage] = []
    async with turn.playing():
        hooks = _Hooks(turn, await _schemas(options))
        transcripts = _Transcripts(turn.state["transcript"] if turn.state else [])
        options = _prepared(options, turn, hooks, transcripts)
        stream = cast(AsyncGenerator[Message, None], query(prompt=prompt, options=options))
        try:
            async with aclosing(stream):
                async for message in stream:
                    if isinstance(message, ResultMessage):
                        results.append(message)
                        hooks.settle(message)
                    else:
                        yield message
        finally:
            hooks.close()
        if not results:
            turn.abandon()
            raise SaysoError(
                f"The session of run {turn.run.id} has moved past its deferred call. "
                "Give it a new prompt with approvals.run.",
                "NOTHING_SAVED",
            )
        if results[-1].deferred_tool_use:
            await turn.pause({"session": results[-1].session_id, "transcript": transcripts.entries})
        if hooks.fault:
            raise hooks.fault
    for result in results:  # Last, since callers often stop reading at a result.
        yield result


def _with_hooks_on(options: ClaudeAgentOptions) -> ClaudeAgentOptions:
    """The user's settings file outranks `env`, and `settings` outranks that file."""
    if "bare" in options.extra_args:
        raise ValueError("--bare turns off the hooks that gate tools. Take it out of extra_args.")
    options = replace(options, env={**options.env, **_NOT_BARE})
    given = str(options.settings or "{}").strip()
    if "settings" in options.extra_args or not given.startswith("{"):
        return options  # A file may hold secrets, which must stay off the command line.
    settings = json.loads(given)
    settings["env"] = {**settings.get("env", {}), **_NOT_BARE}
    return replace(options, settings=json.dumps(settings))


def _prepared(
    options: ClaudeAgentOptions, turn: _turns.Turn, hooks: _Hooks, transcripts: _Transcripts
) -> ClaudeAgentOptions:
    options = replace(
        options,
        hooks=hooks.added_to(options),
        env={"SAYSO_TOKEN": "", **options.env},  # The model's shell would inherit it.
        session_store=options.session_store or cast(SessionStore, transcripts),
    )
    if turn.state is None:
        return options
    return replace(
        options,
        resume=turn.state["session"],
        session_id=None,
        continue_conversation=False,
        fork_session=False,
        resume_session_at=None,
        resume_drops_turn=None,
    )


async def _schemas(options: ClaudeAgentOptions) -> dict[str, object]:
    """Hooks are told no schemas, so these are asked of the servers in this process."""
    schemas: dict[str, object] = {}
    servers: Any = options.mcp_servers if isinstance(options.mcp_servers, dict) else {}
    for name, server in servers.items():
        if server.get("type") == "sdk":
            async with Client(server["instance"]) as client:
                for tool in (await client.list_tools()).tools:
                    full_name = re.sub(r"[^a-zA-Z0-9_-]", "_", f"mcp__{name}__{tool.name}")
                    schemas[full_name] = tool.input_schema
    return schemas


async def _no_prompt() -> AsyncIterator[dict[str, Any]]:
    """A session that is resumed with no input goes straight to its deferred call."""
    nothing: tuple[dict[str, Any], ...] = ()
    for message in nothing:
        yield message
