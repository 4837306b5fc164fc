"""A turn is the stretch of a run that one process works on, under the run's lease."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from sayso import _json, _scope, _tracing
from sayso._actions import encode
from sayso._answer import Answer, Checkpoint
from sayso._calls import Calls
from sayso._errors import SaysoError
from sayso._runs import FINISH, RELEASE, Run
from sayso._transport import T
from sayso.v1 import run_pb2, types_pb2

_CURRENT: ContextVar["Turn | None"] = ContextVar("sayso.turn", default=None)
_TAKEN = ("STALE_REVISION", "LEASE_LOST")


def pack(format: str, state: object) -> Checkpoint:
    """Keeps the scope with the framework's state: a replay must be the same call to the gate."""
    scope = _scope.current()
    context = encode("context", scope.context or {})
    saved = {"on_behalf_of": scope.on_behalf_of, "context_json": context, "state": state}
    return Checkpoint(json.dumps(saved).encode(), format)


@dataclass(slots=True)
class Turn:
    calls: Calls
    run: Run
    format: str
    #: The framework's state as last saved, in JSON's types.
    state: Any = None
    #: Grants taken in one hook for another to use, by call id.
    grants: dict[str, Answer] = field(default_factory=dict)
    scope: _scope.Scope = field(default_factory=_scope.Scope)
    _paused: bool = False

    async def save(self, state: object) -> None:
        with _scope.entering(self.scope):
            self.run = await self.calls.save_run(self.run, pack(self.format, state))
        self.state = state

    async def pause(self, state: object = None) -> None:
        """Leaves the run open when the turn ends, with `state` or with what was saved last."""
        if state is not None:
            await self.save(state)
        self._paused = True

    def abandon(self) -> None:
        """Makes the error that follows end the run, since resuming could only raise it again."""
        self.state = None

    async def play(self, work: Callable[["Turn"], Awaitable[T]]) -> T:
        async with self.playing():
            with self.entered():
                return await work(self)

    @asynccontextmanager
    async def playing(self) -> AsyncIterator[None]:
        """Keeps the lease. An error leaves a run that has a saved state to be resumed again."""
        try:
            with self.calls.renewing_run(self.run):
                yield
        except BaseException as error:
            await self._end(self.state is not None, type(error).__name__)
            raise
        await self._end(self._paused, "")

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            with _scope.entering(self.scope), _tracing.continuing(self.run.proto.traceparent):
                yield
        finally:
            _CURRENT.reset(token)

    async def _end(self, stays_open: bool, error: str) -> None:
        for grant in self.grants.values():
            unused = "The framework did not run the call."
            await self.calls.report(grant, error=unused, no_effect=True)
        # The turn's work is done, so its caller gets the result whatever becomes of this.
        held = {"run_id": self.run.id, "agent": self.calls._agent, "claim_id": self.run.claim_id}
        outcome = types_pb2.OUTCOME_FAILED if error else types_pb2.OUTCOME_SUCCEEDED
        subject = f"run {self.run.id}"
        if stays_open:
            await self.calls._tell(RELEASE, run_pb2.ReleaseRunRequest(**held), subject)
        else:
            request = run_pb2.FinishRunRequest(**held, outcome=outcome, error=error)
            await self.calls._tell(FINISH, request, subject)


def current() -> Turn | None:
    return _CURRENT.get()


async def start(calls: Calls, run_id: str, format: str) -> Turn:
    """Opens a new run, or the next turn of a conversation whose last one has finished."""
    blank = pack(format, None)
    try:
        return _turn(calls, await calls.save_run(run_id, blank, claim=True), format)
    except SaysoError as error:
        if error.reason not in _TAKEN:
            raise
    run = await calls.get_run(run_id)
    if run.state == "ready" and _saved(run, format)["state"] is None:  # Its process died.
        run = await calls.claim_run(run_id)
    if run.finished or (run.claim_id and _saved(run, format)["state"] is None):
        try:
            return _turn(calls, await calls.save_run(run, blank, claim=True), format)
        except SaysoError as error:
            if error.reason not in _TAKEN:
                raise
    elif run.claim_id:
        await calls.release_run(run)
    raise SaysoError(
        f"Run {run_id} has not finished. Resume it, end it with gate.finish_run, "
        "or use another run id.",
        "RUN_OPEN",
    )


async def resume(calls: Calls, run_id: str, format: str, wait: float) -> Turn | None:
    """None if the run still waits, has finished, or is with another process."""
    run = await calls.claim_run(run_id, wait=wait)
    if not run.claim_id:
        return None
    try:
        turn = _turn(calls, run, format)
    except SaysoError:
        await calls.release_run(run)
        raise
    if turn.state is None:
        problem = f"Run {run_id} stopped before it could save a pause. Start it again."
        await calls.finish_run(run, error=problem)
        raise SaysoError(problem, "NOTHING_SAVED")
    return turn


def _turn(calls: Calls, run: Run, format: str) -> Turn:
    saved = _saved(run, format)
    scope = _scope.Scope(
        run_id=run.id,
        on_behalf_of=saved["on_behalf_of"],
        # The caller's facts are newer, and the gate reopens a review if they differ.
        context={**_json.loads(saved["context_json"]), **(_scope.current().context or {})},
        run_claim_id=run.claim_id,
    )
    return Turn(calls, run, format, saved["state"], scope=scope)


def _saved(run: Run, format: str) -> Any:
    found = run.checkpoint or Checkpoint(b"")
    if found.format != format:
        raise SaysoError(
            f"Run {run.id} was saved as {found.format!r}, not {format!r}. "
            "Resume it with the code that started it.",
            "WRONG_FORMAT",
        )
    return json.loads(found.data)
