"""Waiting for things, and expecting refusals."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import pytest


def wait_until(condition, timeout=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} seconds: {condition}"
        time.sleep(0.02)
    return value


@contextmanager
def refused(code, reason):
    """`with refused("ABORTED", "STALE_REVISION") as refusal:`, then see `refusal.message`."""
    refusal = SimpleNamespace(message=None)
    with pytest.raises(grpc.RpcError) as raised:
        yield refusal
    error = raised.value
    refusal.message = error.details()
    given = dict(tuple(error.trailing_metadata() or ())).get("sayso-error-reason")
    expected = (getattr(code, "name", code), reason.upper())
    assert (error.code().name, given) == expected, refusal.message
