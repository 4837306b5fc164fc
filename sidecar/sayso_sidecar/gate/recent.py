"""The grants that this process has just made. Their reports usually come back here, and soon."""

from datetime import datetime, timedelta
from time import monotonic

from sayso_sidecar.lifecycle.action import Action
from sayso_sidecar.lifecycle.states import State
from sayso_sidecar.store.actions import Seen

_MOST = 256
_LARGEST = 8 << 10
_SECONDS = 60  # over which this machine's clock can stand in for the database's


class RecentGrants:
    """Saves a read, and decides nothing: a change built on a stale copy does not commit."""

    def __init__(self) -> None:
        self._by_id: dict[str, tuple[Action, datetime, float]] = {}

    def remember(self, action: Action, at: datetime) -> None:
        size = len(action.arguments_json) + len(action.context_json) + len(action.input_json)
        if action.state is State.RUNNING and size + len(action.original_arguments_json) <= _LARGEST:
            if len(self._by_id) >= _MOST:
                del self._by_id[next(iter(self._by_id))]
            self._by_id[action.id] = action, at, monotonic()

    def take(self, action_id: str) -> Seen | None:
        if found := self._by_id.pop(action_id, None):
            action, at, remembered = found
            if (age := monotonic() - remembered) < _SECONDS:
                return Seen(action, at + timedelta(seconds=age))
        return None
