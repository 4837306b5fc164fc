"""What the client raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso._answer import Answer


class SaysoError(Exception):
    """A call that did not go through. `reason` is a stable name, such as "BAD_TOKEN"."""

    #: Set if the tool ran and only the review of its result could not be asked for.
    unreviewed_result: Any = None

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class Unavailable(SaysoError):
    """The gate did not answer in time."""


class _NoGrant(SaysoError):
    """The gate answered, and not with a grant. The text is a sentence for the model."""

    def __init__(self, answer: Answer) -> None:
        text = answer.message or answer.reason or f"The gate answered: {answer.verdict}."
        super().__init__(text, (answer.state or answer.verdict).upper())
        self.answer = answer
        self.action_id = answer.action_id

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.answer,)


class Held(_NoGrant):
    """A person must decide first. Keep `action_id` to resume the call."""


class Denied(_NoGrant):
    """The call was denied, rejected or cancelled, or its review expired."""


class Duplicate(_NoGrant):
    """The call was handed out before: it is running, failed, is in doubt or left no result."""


def refusal(answer: Answer) -> SaysoError:
    """The error for an answer that is no grant."""
    if answer.verdict == "hold":
        return Held(answer)
    if answer.verdict == "duplicate":
        return Duplicate(answer)
    if answer.verdict == "deny":
        return Denied(answer)
    return SaysoError("This answer is no grant, so nothing may run on it.", "NO_GRANT")


def require_exceptions(no_effect: Any) -> None:
    """Found out only once the tool had failed, this would leave its action in doubt."""
    try:
        isinstance(None, no_effect)
    except TypeError:
        raise TypeError("no_effect is an exception class, or a tuple of them.") from None
