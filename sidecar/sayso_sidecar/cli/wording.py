"""The words that commands use for states, times and votes."""

import time
from collections.abc import Iterable
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from sayso.v1.types_pb2 import Action, ActionState, Requirement
from sayso_sidecar.text import shorten, visible

SHORT_ID = 8
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def as_json(message: Message) -> dict[str, Any]:
    """Every field, named as in the protos. `*_json` fields stay text, so nothing rounds them."""
    return MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def state_name(state: ActionState.ValueType) -> str:
    if state not in ActionState.values():
        return f"state {state}"  # from a newer sidecar
    return ActionState.Name(state).removeprefix("ACTION_STATE_").lower()


def duration(seconds: float) -> str:
    """The two largest units, as in `23h 59m`."""
    left = max(int(seconds), 0)
    parts: list[tuple[int, str]] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count) or "0s"


def until(moment: Timestamp) -> str:
    return duration(moment.ToSeconds() - time.time())


def since(moment: Timestamp) -> str:
    return duration(time.time() - moment.ToSeconds())


def clock(moment: Timestamp) -> str:
    return moment.ToDatetime().strftime("%Y-%m-%d %H:%M:%SZ")


def eligible(requirement: Requirement) -> str:
    return " or ".join(requirement.by) or "any reviewer"


def still_needed(requirements: Iterable[Requirement]) -> str:
    """Whose approvals are missing, as in `2 from finance, 1 from legal`."""
    missing = ((each.approvals - len(each.approved_by), eligible(each)) for each in requirements)
    return ", ".join(dict.fromkeys(f"{count} from {who}" for count, who in missing if count > 0))


def title(action: Action) -> str:
    return visible(shorten(action.summary or action.tool, 160))
