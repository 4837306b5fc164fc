"""Gates the tools of a Microsoft Agent Framework agent, and the requests of its workflows."""

from collections.abc import Awaitable, Callable
from typing import Any

from agent_framework import (
    Agent,
    AgentResponse,
    AgentSession,
    Content,
    FunctionInvocationContext,
    FunctionMiddleware,
    Message,
    MiddlewareFailure,
    MiddlewareTermination,
    Workflow,
    WorkflowRunResult,
)
from pydantic_core import to_jsonable_python

from sayso import _scope
from sayso._answer import Answer
from sayso._gate import Gate
from sayso.adapters import _agent_framework_workflows as workflows
from sayso.adapters import _tools, _turns

__all__ = ["Approvals"]

_FORMAT = "sayso.agent-framework/1"


class Approvals(FunctionMiddleware):
    """Function middleware that requests approval while a call is held."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def process(
        self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        try:
            answer = await self._ask(context)
        except Exception as error:
            # Any other error would reach the model as the tool's, and an approved call be lost.
            raise MiddlewareFailure(f"{context.function.name} has not run: {error}") from error
        if answer.verdict == "hold":
            context.result = _approval_request(context, answer)
            raise MiddlewareTermination(answer.message)
        if not answer.granted:
            context.result = _tools.explain(answer)
            return
        if answer.edited:
            # The framework compares this with its own approval, and would otherwise ask again.
            context.metadata.setdefault("original_arguments_for_messages", context.arguments)
            context.arguments = answer.arguments
        await _tools.perform(self._gate.aio, answer, call_next, lambda _: _outcome(context.result))
        if notice := _tools.notice(answer):
            parsed = context.function.parse_result(context.result)
            context.result = [*parsed, Content.from_text(notice)]

    async def run(
        self, agent: Agent[Any], messages: Any, *, run_id: str, **options: Any
    ) -> AgentResponse[Any]:
        """Like `agent.run`. If calls are held, they are the response's `user_input_requests`."""
        _require_gated(agent, options.get("middleware"))
        session = options.pop("session", None) or agent.create_session(session_id=run_id)
        turn = await _turns.start(self._gate.aio, run_id, _FORMAT)
        return await turn.play(lambda turn: _drive(turn, agent, messages, session, options))

    async def resume(
        self, agent: Agent[Any], run_id: str, *, wait: float = 0, **options: Any
    ) -> AgentResponse[Any] | None:
        """Continues a run whose calls are all decided. A `session` is filled from the saved one.

        Returns None if it is not this process's to continue within `wait` seconds.
        """
        _require_gated(agent, options.get("middleware"))

        async def work(turn: _turns.Turn) -> AgentResponse[Any]:
            saved = AgentSession.from_dict(turn.state["session"])
            session = options.pop("session", None) or saved
            session.state, session.service_session_id = saved.state, saved.service_session_id
            # Approving only wakes the calls: each meets the gate again.
            held = map(Content.from_dict, turn.state["held"])
            wake = Message("user", [one.to_function_approval_response(True) for one in held])
            messages = [wake, *options.pop("messages", ())]
            return await _drive(turn, agent, messages, session, options)

        turn = await _turns.resume(self._gate.aio, run_id, _FORMAT, wait)
        return await turn.play(work) if turn else None

    async def run_workflow(
        self, workflow: Workflow, message: Any, *, run_id: str, **options: Any
    ) -> WorkflowRunResult:
        """Like `workflow.run`, with checkpoints at the gate and `request_info` put to reviewers."""
        turn = await _turns.start(self._gate.aio, run_id, workflows.FORMAT)
        return await turn.play(lambda turn: workflows.drive(turn, workflow, message, options))

    async def resume_workflow(
        self, workflow: Workflow, run_id: str, *, wait: float = 0, **options: Any
    ) -> WorkflowRunResult | None:
        """Like `resume`, from the workflow's last checkpoint."""

        async def work(turn: _turns.Turn) -> WorkflowRunResult:
            for agent in workflows.paused_agents(turn, workflow):
                _require_gated(agent)
            return await workflows.drive(turn, workflow, None, options)

        turn = await _turns.resume(self._gate.aio, run_id, workflows.FORMAT, wait)
        return await turn.play(work) if turn else None

    async def _ask(self, context: FunctionInvocationContext) -> Answer:
        tool, about = context.function, context.metadata
        call_id = about.get("function_call_occurrence_id") or about["call_id"]
        call = _tools.ToolCall(call_id, tool.name, dict(context.arguments), tool.parameters())
        run_id = _scope.current().run_id or (context.session.session_id if context.session else "")
        return await _tools.ask(self._gate.aio, call, run_id)


def _require_gated(agent: Agent[Any], run_middleware: Any = None) -> None:
    """Without the middleware, waking a call would run it, even a rejected one."""
    of_client = getattr(agent.client, "function_middleware", ())
    found = [*(agent.middleware or ()), *of_client, *(run_middleware or ())]
    if not any(isinstance(one, Approvals) for one in found):
        raise ValueError("This agent's tools are not gated. Give it middleware=[approvals].")


def _approval_request(context: FunctionInvocationContext, held: Answer) -> Content:
    about = context.metadata
    occurrence = about.get("function_call_occurrence_id") or about["call_id"]
    # They have been validated into dates, enums and the like, and a saved session is JSON.
    arguments = to_jsonable_python(dict(context.arguments))
    call = Content.from_function_call(
        about["call_id"], context.function.name, arguments=arguments, id=occurrence
    )
    details: dict[str, Any] = {"sayso": _tools.pause_details(held)}
    return Content.from_function_approval_request(occurrence, call, additional_properties=details)


def _outcome(result: Any) -> object:
    if isinstance(result, list) and all(isinstance(part, Content) for part in result):
        return "\n".join(part.text for part in result if part.text)
    return result


async def _drive(
    turn: _turns.Turn,
    agent: Agent[Any],
    messages: Any,
    session: AgentSession,
    options: dict[str, Any],
) -> AgentResponse[Any]:
    response: AgentResponse[Any] = await agent.run(messages, session=session, **options)
    if held := [one.to_dict() for one in response.user_input_requests if workflows.is_held(one)]:
        await turn.pause({"session": session.to_dict(), "held": held})
    return response
