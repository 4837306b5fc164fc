"""Gates the tools of a LangChain agent or a LangGraph `ToolNode`."""

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot, interrupt

from sayso import _scope
from sayso._answer import Answer
from sayso._calls import Calls
from sayso._errors import SaysoError
from sayso._gate import Gate
from sayso._transport import Blocking, finish
from sayso.adapters import _tools, _turns

__all__ = ["Approvals"]

Graph = Pregel[Any, Any, Any, Any]
Result = ToolMessage | Command[Any]

_FORMAT = "sayso.langgraph/1"


class Approvals(AgentMiddleware[Any, Any]):
    """Middleware that interrupts the graph while a call is held. The thread is the run."""

    def __init__(self, gate: Gate) -> None:
        super().__init__()
        self._gate = gate

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        return finish(_call(self._gate._calls, request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        return await _call(self._gate.aio, request, handler)

    def resume(
        self, graph: Graph, config: RunnableConfig, *, wait: float = 0, **options: Any
    ) -> Any:
        """Continues a thread whose calls are all decided, and returns what `invoke` does.

        Returns None if it is not this process's to continue within `wait` seconds.
        """
        return finish(_resume(self._gate._calls, graph, config, wait, options))

    async def aresume(
        self, graph: Graph, config: RunnableConfig, *, wait: float = 0, **options: Any
    ) -> Any:
        """Like `resume`, with `ainvoke`."""
        return await _resume(self._gate.aio, graph, config, wait, options)


class _GrantsOnly(BaseCallbackHandler):
    """Without the middleware, waking a call would run it, even a rejected one. This stops it."""

    raise_error = True
    run_inline = True

    def __init__(self, tools: Iterable[str]) -> None:
        self._tools = {tool.casefold() for tool in tools}

    def on_tool_start(self, serialized: dict[str, Any], *_: Any, **__: Any) -> None:
        name, grant = serialized["name"], _scope.current().grant
        if name.casefold() in self._tools and grant is None:
            raise ValueError(f"{name} is not gated in this graph. Give it middleware=[approvals].")


async def _call(
    calls: Calls, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
) -> Result:
    sent = request.tool_call
    schema = request.tool and convert_to_openai_function(request.tool).get("parameters")
    call = _tools.ToolCall(sent["id"] or "", sent["name"], sent["args"], schema)
    thread = _thread(request.runtime.config)
    while (answer := await _ask(calls, call, thread)).verdict == "hold":
        # This returns when the graph is resumed, with a value that counts for nothing.
        interrupt({"sayso": _tools.pause_details(answer)})
    if not answer.granted:
        status = "error" if _tools.is_error(answer) else "success"
        text = _tools.explain(answer)
        return ToolMessage(text, name=call.tool, tool_call_id=call.id, status=status)
    if answer.edited:
        request = request.override(tool_call={**sent, "args": answer.arguments})
    result = await _tools.perform(
        calls, answer, lambda: calls._transport.invoke(lambda: handler(request)), _outcome
    )
    notice = _tools.notice(answer)
    return _noted(result, call.id, notice) if notice else result  # type: ignore[no-any-return]


def _thread(config: RunnableConfig) -> str:
    thread = config.get("configurable", {}).get("thread_id")
    if thread is None:
        raise ValueError(
            "A gated graph needs a checkpointer and a thread to pause in. "
            'Call it with the config {"configurable": {"thread_id": ...}}.'
        )
    return str(thread)


async def _ask(calls: Calls, call: _tools.ToolCall, thread: str) -> Answer:
    """A hold opens the thread's run at the gate, in the same commit."""
    scope = _scope.current()
    # A plain `invoke` holds no lease, so it notes how long it may still be at work.
    leased = scope.run_claim_id and scope.run_id == thread
    state = {"busy_until": 0 if leased else time.time() + calls._transport.settings.lease}
    try:
        return await _tools.ask(calls, call, thread, _turns.pack(_FORMAT, state))
    except SaysoError as error:
        if error.reason != "LEASE_LOST":
            raise
    return await _tools.ask(calls, call, thread)  # A `resume` has the run, so it is open.


def _outcome(result: Any) -> object:
    if not isinstance(result, ToolMessage):
        return None
    if result.status == "error":
        raise _tools.Failed(result.text)
    return result.content


def _noted(result: Any, call_id: str, notice: str) -> Any:
    """Adds to the call's message, which a tool may have put in a `Command`."""
    if isinstance(result, ToolMessage) and result.tool_call_id == call_id:
        if isinstance(result.content, str):
            return result.model_copy(update={"content": f"{result.content}\n\n{notice}"})
        blocks = [*result.content, {"type": "text", "text": notice}]
        return result.model_copy(update={"content": blocks})
    if isinstance(result, Command):
        return replace(result, update=_noted(result.update, call_id, notice))
    if type(result) is dict:
        return {key: _noted(value, call_id, notice) for key, value in result.items()}
    if type(result) is list:
        return [_noted(item, call_id, notice) for item in result]
    return result


async def _resume(
    calls: Calls, graph: Graph, config: RunnableConfig, wait: float, options: dict[str, Any]
) -> Any:
    transport = calls._transport
    deadline = time.monotonic() + wait
    blocking = isinstance(transport, Blocking)
    get_state: Callable[..., Any] = graph.get_state if blocking else graph.aget_state
    invoke: Callable[..., Any] = graph.invoke if blocking else graph.ainvoke

    async def snapshot() -> StateSnapshot:
        return await transport.invoke(lambda: get_state(config))  # type: ignore[no-any-return]

    async def work(turn: _turns.Turn) -> Any:
        # A quick decision can arrive before the process that paused has finished its step.
        while _is_mid_step(before := await snapshot()) and time.time() < turn.state["busy_until"]:
            if time.monotonic() >= deadline:
                await turn.pause()
                return None
            await transport.sleep(0.1)
        if before.created_at is None:
            raise ValueError(
                f"The graph's checkpointer has no thread {turn.run.id}. "
                "Every process must use the same durable checkpointer."
            )
        held = _held(before)
        # With no interrupt of ours, the thread has moved on or its process died. Carrying on
        # would also pass a breakpoint, which is not the gate's to pass.
        has_breakpoints = graph.interrupt_before_nodes or graph.interrupt_after_nodes
        if not held and (has_breakpoints or not before.tasks):
            return None
        await turn.save({"busy_until": 0})
        command: Command[Any] | None = Command(resume=dict.fromkeys(held, True)) if held else None
        watched = merge_configs(config, {"callbacks": [_GrantsOnly(held.values())]})
        result = await transport.invoke(lambda: invoke(command, watched, **options))
        if _held(await snapshot()):
            await turn.pause()
        return result

    turn = await _turns.resume(calls, _thread(config), _FORMAT, wait)
    return await turn.play(work) if turn else None


def _is_mid_step(snapshot: StateSnapshot) -> bool:
    unfinished = (task for task in snapshot.tasks if task.result is None and not task.error)
    return snapshot.created_at is None or any(not task.interrupts for task in unfinished)


def _held(snapshot: StateSnapshot) -> dict[str, str]:
    """The tool of each of this adapter's interrupts, by id. The others are the application's."""
    return {
        pause.id: pause.value["sayso"]["tool"]
        for pause in snapshot.interrupts
        if isinstance(pause.value, dict) and "sayso" in pause.value
    }
