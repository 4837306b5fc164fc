"""Short ways to write a policy, judge a call and run a command, in process."""

import json
from datetime import UTC, datetime
from textwrap import dedent

import pytest

from sayso_sidecar import jsontext
from sayso_sidecar.cli import main
from sayso_sidecar.policy import PolicyError, compile_policy
from sayso_sidecar.policy.ruling import Call

NOW = datetime(2026, 1, 5, 12, tzinfo=UTC)


def policy_text(body="", default="allow"):
    return f"version: 1\ndefault: {default}\n{dedent(body).lstrip(chr(10))}"


def policy(body="", default="allow"):
    return compile_policy(policy_text(body, default))


def errors(body):
    with pytest.raises(PolicyError) as caught:
        policy(body)
    return str(caught.value)


def data(value):
    """JSON text or plain Python, as the sidecar would have parsed it."""
    return jsontext.parse(value if isinstance(value, str) else json.dumps(value), "test", 1 << 24)


def call(args=None, tool="pay", context=None, **fields):
    return Call(tool, data(args or {}), data(context or {}), **fields)


def judge(policy, args=None, totals=None, **fields):
    return policy.judge(call(args, **fields), NOW, totals or {})


def names(ruling):
    return [match.name for match in ruling.matches]


def sayso(capsys, *arguments):
    """The exit code, and all that was printed."""
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    return stopped.value.code, "".join(capsys.readouterr())
