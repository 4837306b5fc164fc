"""A framework's tool call on its way through the gate."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sayso import _scope
from sayso._actions import Arguments
from sayso._answer import Answer, Checkpoint
from sayso._calls import Calls
from sayso._errors import SaysoError, refusal
from sayso._transport import T
from sayso.v1 import gate_pb2, types_pb2

_UNREADABLE = ("INVALID_JSON", "TOO_LARGE")


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    tool: str
    arguments: Arguments
    #: The JSON Schema of the tool's parameters, if the framework tells it.
    schema: object
    review_reason: str = ""


class Failed(Exception):
    """A tool's failure that its framework has turned into a result."""


def fingerprint(schema: object) -> str:
    text = json.dumps(schema, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


async def ask(
    calls: Calls, call: ToolCall, run_id: str | None = None, checkpoint: Checkpoint | None = None
) -> Answer:
    """Takes the call's grant if it has one. Every replay of a call asks again."""
    facts = {} if call.schema is None else {"tool_schema": fingerprint(call.schema)}
    with _scope.scope(run_id=run_id, call_id=call.id, context=facts, checkpoint=checkpoint):
        try:
            return await calls.check(call.tool, call.arguments, review_reason=call.review_reason)
        except SaysoError as error:
            if error.reason not in _UNREADABLE:
                raise
            # The model wrote these arguments, so it gets the chance to write better ones.
            message = f"This call could not be read, and it has not run. {error}"
            verdict = types_pb2.VERDICT_DENY
            return Answer(gate_pb2.CheckActionResponse(verdict=verdict, message=message))


async def perform(
    calls: Calls, grant: Answer, work: Callable[[], Awaitable[T]], outcome: Callable[[T], object]
) -> T:
    """Runs `work` under a grant. `outcome` gives the result to store, or raises `Failed`."""
    results: list[T] = []

    async def run() -> object:
        results.append(await work())
        return outcome(results[0])

    with suppress(Failed):
        await calls._perform(grant, run, ())
    return results[0]


def explain(answer: Answer) -> str:
    """What the model reads in place of the result of a call that does not run."""
    text = str(refusal(answer))
    if answer.result_json:
        result = answer.result if isinstance(answer.result, str) else answer.result_json
        return f"{text} Its result was: {result}"
    return text


def is_error(answer: Answer) -> bool:
    """False for the repeat of a call that succeeded."""
    return answer.state != "succeeded"


def notice(grant: Answer) -> str:
    """What the model reads beside the result, if a reviewer edited the call or commented."""
    return grant.message if grant.edited or any(vote.comment for vote in grant.decisions) else ""


def pause_details(held: Answer) -> dict[str, Any]:
    """What an application finds under the key "sayso" on the framework's own pause."""
    return {"action_id": held.action_id, "tool": held.tool, "message": held.message}
