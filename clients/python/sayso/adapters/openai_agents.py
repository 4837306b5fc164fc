"""Gates the function tools of the OpenAI Agents SDK."""

import copy
import inspect
import json
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ItemHelpers,
    RunContextWrapper,
    Runner,
    RunResult,
    RunState,
    Tool,
    ToolApprovalItem,
    TResponseInputItem,
)
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from sayso._answer import Answer
from sayso._errors import SaysoError
from sayso._gate import Gate
from sayso.adapters import _tools, _turns

__all__ = ["Approvals"]

_FORMAT = "sayso.openai-agents/1"


class Approvals:
    """Gates tools, and keeps a paused run's `RunState` with the gate."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def tools(self, *tools: FunctionTool) -> list[Tool]:
        """Copies of the tools that run only on the gate's grant."""
        return [_gated(tool) for tool in tools]

    async def run(
        self,
        agent: Agent[Any],
        input: str | list[TResponseInputItem] | RunState[Any],
        *,
        run_id: str,
        **options: Any,
    ) -> RunResult:
        """Like `Runner.run`. If calls are held, they are the result's `interruptions`."""
        turn = await _turns.start(self._gate.aio, run_id, _FORMAT)
        return await turn.play(lambda turn: _drive(turn, agent, input, options))

    async def resume(
        self, agent: Agent[Any], run_id: str, *, wait: float = 0, **options: Any
    ) -> RunResult | None:
        """Continues a run whose calls are all decided. Pass the options of `run` again.

        Returns None if it is not this process's to continue within `wait` seconds.
        """

        async def work(turn: _turns.Turn) -> RunResult:
            state = await RunState.from_json(
                agent, turn.state, context_override=options.pop("context", None)
            )
            return await _drive(turn, agent, state, options)

        turn = await _turns.resume(self._gate.aio, run_id, _FORMAT, wait)
        return await turn.play(work) if turn else None


class _Guard:
    """Stands in for a tool's `needs_approval` and `on_invoke_tool`."""

    def __init__(self, tool: FunctionTool) -> None:
        self._tool = tool
        # This copy raises, so that the gate hears of a failure before it becomes text.
        self._raising = set_function_tool_failure_error_function(copy.copy(tool), None)

    def require_unchanged(self, name: str, needs_approval: object = None) -> None:
        """The policy would judge the old name, and its "allow" would pass for a later approval."""
        if name != self._tool.qualified_name or needs_approval not in (None, self.needs_approval):
            raise ValueError(
                f"{name} was changed after it was gated. Set a tool's name, namespace and "
                "needs_approval before you pass it to approvals.tools."
            )

    async def ask(self, ctx: RunContextWrapper[Any], arguments: Any, call_id: str) -> Answer:
        turn, tool = _turn(), self._tool
        insists: Any = tool.needs_approval
        if callable(insists) and isinstance(arguments, dict):
            insists = insists(ctx, arguments, call_id)
            insists = await insists if inspect.isawaitable(insists) else insists
        reason = "The tool itself asks for approval." if insists else ""
        schema = tool.params_json_schema
        call = _tools.ToolCall(call_id, tool.qualified_name, arguments, schema, reason)
        answer = await _tools.ask(turn.calls, call, turn.run.id)
        if answer.granted:
            turn.grants[call_id] = answer
        return answer

    async def needs_approval(
        self, ctx: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        return not (await self.ask(ctx, arguments, call_id)).granted

    async def __call__(self, ctx: ToolContext[Any], arguments: str) -> Any:
        turn = _turn()
        self.require_unchanged(ctx.qualified_tool_name)
        grant = turn.grants.pop(ctx.tool_call_id, None)
        if grant is None or grant.tool.casefold() != self._tool.qualified_name.casefold():
            # The SDK's own approval brought the call here, and that is no grant.
            grant = await self.ask(ctx, _parsed(arguments), ctx.tool_call_id)
            if not turn.grants.pop(ctx.tool_call_id, None):
                return _tools.explain(grant)
        try:
            result = await turn.calls.perform(
                grant, lambda: self._raising.on_invoke_tool(ctx, grant.arguments_json)
            )
        except Exception as error:
            result = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._tool, context=ctx, error=error
            )
            if result is None:
                raise
        return self._noted(ctx, result, _tools.notice(grant))

    def _noted(self, ctx: ToolContext[Any], result: Any, notice: str) -> Any:
        if not notice or ctx.tool_call is None:
            return result
        output: Any = ItemHelpers.tool_call_output_item(ctx.tool_call, result)["output"]
        if isinstance(output, str):
            return f"{output}\n\n{notice}"
        parts = result if isinstance(result, list | tuple) else [result]
        return [*parts, {"type": "text", "text": notice}]


def _gated(tool: FunctionTool) -> FunctionTool:
    if not isinstance(tool, FunctionTool):
        raise TypeError(f"Only function tools can be gated, and {tool!r} is not one.")
    if tool.output_json_schema is not None:
        raise TypeError(
            f"{tool.name} has an output schema, which leaves no room to tell the model of an "
            "edit. Remove the schema, or guard the function with @gate.guard."
        )
    if isinstance(tool.on_invoke_tool, _Guard):
        return tool
    gated, guard = copy.copy(tool), _Guard(tool)
    gated.on_invoke_tool, gated.needs_approval = guard, guard.needs_approval
    return gated


async def _drive(
    turn: _turns.Turn, agent: Agent[Any], input: Any, options: dict[str, Any]
) -> RunResult:
    """Runs until the end, or until every call that is left is held."""
    if isinstance(input, RunState):
        await _decide(input)
    while True:
        result = await Runner.run(agent, input, **options)
        if not any(map(_guard_of, result.interruptions)):
            return result
        input = result.to_state()
        if not await _decide(input):
            await turn.pause(input.to_json(context_serializer=lambda _: {}))
            return result


async def _decide(state: RunState[Any]) -> bool:
    """Hands the SDK the gate's answers. False if there were none but holds."""
    decided = False
    for item in state.get_interruptions():
        if guard := _guard_of(item):
            ctx = state._context or RunContextWrapper(None)
            answer = await guard.ask(ctx, _parsed(item.arguments or ""), item.call_id or "")
            if answer.granted:
                state.approve(item)
            elif answer.verdict != "hold":
                state.reject(item, rejection_message=_tools.explain(answer))
            decided |= answer.verdict != "hold"
    return decided


def _guard_of(item: ToolApprovalItem) -> _Guard | None:
    for tool in item.agent.tools:
        if isinstance(tool, FunctionTool) and tool.qualified_name == item.qualified_name:
            if not isinstance(guard := tool.on_invoke_tool, _Guard):
                return None
            guard.require_unchanged(tool.qualified_name, tool.needs_approval)
            return guard
    return None


def _parsed(arguments: str) -> Any:
    """As `needs_approval` gets them, so that the gate sees one call. Bad text stays text."""
    try:
        parsed = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments
    return parsed if isinstance(parsed, dict) else arguments


def _turn() -> _turns.Turn:
    if turn := _turns.current():
        return turn
    raise SaysoError(
        "This agent has gated tools. Start it with approvals.run, in place of Runner.run.", "NO_RUN"
    )
