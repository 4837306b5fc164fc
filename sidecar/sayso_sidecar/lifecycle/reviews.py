"""How a review ended, whatever became of its action afterwards."""

from enum import StrEnum, auto

from sayso_sidecar.lifecycle.states import State


class Ending(StrEnum):
    APPROVED = auto()  # as the agent proposed it
    EDITED = auto()  # and approved
    REJECTED = auto()
    EXPIRED = auto()
    CANCELLED = auto()
    PENDING = auto()


DECIDED = (Ending.APPROVED, Ending.EDITED, Ending.REJECTED)


def ending(state: State, *, has_quorum: bool, edited: bool) -> Ending:
    """For an action that was held. An approval that later expired unused is still an approval."""
    if state in (State.EXPIRED, State.CANCELLED) and not has_quorum:
        return Ending(state)
    if state in (State.PENDING, State.REJECTED):
        return Ending(state)
    return Ending.EDITED if edited else Ending.APPROVED
