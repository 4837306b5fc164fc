"""What the passing of time does to an action."""

from datetime import datetime

from sayso_sidecar.lifecycle import quorum
from sayso_sidecar.lifecycle.action import Action, Change, Step, change
from sayso_sidecar.lifecycle.states import State

_ENDINGS = {
    State.PENDING: ("expired", State.EXPIRED, "No one approved it in time."),
    State.APPROVED: ("expired", State.EXPIRED, "It was approved but not used in time."),
    State.RUNNING: ("lapsed", State.IN_DOUBT, "Its runner's lease lapsed with no report."),
}


def due_change(action: Action, now: datetime) -> Change | None:
    """Must be committed before anything else is done with the action."""
    if action.expires_at and action.expires_at <= now:
        kind, state, reason = _ENDINGS[action.state]
        step = Step(kind, note=reason)
        return change(action, step, now, state=state, reason=reason, deadline=None)
    if action.escalate_at and action.escalate_at <= now:
        groups = dict.fromkeys(
            group
            for requirement in action.requirements
            if quorum.is_escalated(action, requirement, now)
            for group in requirement.review.escalate_to
        )
        step = Step("escalated", note=f"Escalated to {', '.join(groups)}.")
        following = quorum.next_escalation(action, action.requirements, now)
        return change(action, step, now, escalate_at=following)
    return None
