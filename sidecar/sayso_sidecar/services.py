"""The three kinds of work that a process can do."""

import re
from enum import StrEnum, auto

from sayso_sidecar.errors import UserError
from sayso_sidecar.text import visible


class Service(StrEnum):
    GATE = auto()  # answers agents
    REVIEW = auto()  # takes decisions
    UPKEEP = auto()  # does what falls due with time


def parse_services(text: str) -> frozenset[Service]:
    names = re.findall(r"[^,\s]+", text.lower())
    if not names or not set(names) <= set(Service):
        raise UserError(
            f"--services '{visible(text)}' is not a list of services. "
            f"Write one or more of {','.join(Service)}."
        )
    return frozenset(map(Service, names))
