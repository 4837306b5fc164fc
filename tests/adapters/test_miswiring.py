"""An agent that is put together wrongly runs nothing that the gate has not granted."""

import json

import pytest

pytestmark = pytest.mark.external

BARE = {"CLAUDE_CODE_SIMPLE": "1"}


@pytest.mark.parametrize(
    ("framework", "shape"),
    [
        ("langgraph", None),
        ("langgraph", "asyncio"),
        ("pydantic_ai", None),
        ("agent_framework", None),
        ("agent_framework_workflow", None),
    ],
)
def test_an_agent_that_lacks_the_adapter_cannot_resume_a_rejected_call(agent, sidecar, shape):
    assert agent.start({"A": 800}, shape=shape) == "paused"
    sidecar.fiona.reject(*agent.held)
    assert "not gated" in agent.resume(shape=shape, ungated=True)
    assert agent.resume(shape=shape) == "done"
    assert "rejected" in agent.heard[0]
    assert agent.paid == []


@pytest.mark.parametrize("framework", ["pydantic_ai", "agent_framework"])
def test_an_agent_that_lacks_the_adapter_does_not_start(agent):
    assert "not gated" in agent.start({"A": 800}, ungated=True)
    assert agent.paid == []


@pytest.mark.parametrize("framework", ["openai_agents"])
@pytest.mark.parametrize("changed", [{"name": "wipe"}, {"needs_approval": True}], ids=str)
def test_a_tool_that_is_changed_after_it_was_gated_does_not_run(agent, changed):
    assert "changed after it was gated" in agent.start({"A": 80}, changed=changed)
    assert agent.paid == []


@pytest.mark.parametrize("framework", ["claude_agent_sdk"])
@pytest.mark.parametrize(
    ("job", "outcome"),
    [
        ({"environ": BARE}, "paused"),
        ({"user_settings": json.dumps({"env": BARE})}, "paused"),
        ({"options": {"settings": json.dumps({"env": BARE})}}, "paused"),
        ({"options": {"extra_args": {"bare": None}}}, "raised ValueError: --bare"),
    ],
    ids=["environment", "user's settings", "settings", "flag"],
)
def test_bare_mode_does_not_turn_the_gate_off(agent, job, outcome):
    assert agent.start({"A": 800}, **job).startswith(outcome)
    assert agent.paid == []
