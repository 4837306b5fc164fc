"""What each page says of its own framework."""

import json

import pytest

from tests.client.helpers import connect
from tests.support import wait_until

pytestmark = pytest.mark.external


def on(*frameworks):
    return pytest.mark.parametrize("framework", frameworks)


def edit(sidecar, action, amount):
    sidecar.fiona.approve(action, arguments=json.loads(action.arguments_json) | {"amount": amount})


@on("langgraph")
@pytest.mark.parametrize("shape", ["asyncio", "own_graph", "command"])
def test_other_shapes_of_graph_pause_and_continue(agent, sidecar, shape):
    assert agent.start({"A": 700, "B": 800, "C": 80}, shape=shape) == "paused"
    outcome = "paused"
    while outcome == "paused":
        for action in agent.held:
            edit(sidecar, action, 600)
        outcome = agent.resume(shape=shape)
    assert outcome == "done"
    assert agent.paid == [("A", 600), ("B", 600), ("C", 80)]
    assert ["A reviewer edited it" in heard for heard in agent.heard] == [True, True, False]
    assert "Refunded 80 on C" in agent.heard[2]


@on("langgraph")
def test_a_thread_is_not_resumed_while_its_first_process_is_at_work(agent, sidecar):
    agent.will_call({"A": 800, "B": 80})
    agent.stop_at("B")
    first = agent.spawn("start")
    [action] = wait_until(lambda: agent.reached("B") and agent.held)
    sidecar.fiona.approve(action)
    assert agent.resume() is None
    agent.let_go("B")
    assert first.outcome() == "paused"
    assert agent.resume() == "done"
    assert agent.heard == ["Refunded 800 on A", "Refunded 80 on B"]


@on("langgraph")
def test_resuming_an_interrupt_by_hand_approves_nothing(agent):
    assert agent.start({"A": 800}) == "paused"
    assert agent.spawn("resume_by_hand").outcome() == "paused"
    assert (agent.paid, agent.states) == ([], ["pending"])


@on("openai_agents")
def test_a_tools_own_need_of_approval_goes_to_a_reviewer(agent, sidecar):
    assert agent.start({"A": 80}, own_approval=True) == "paused"
    assert agent.paid == []
    sidecar.fiona.approve(*agent.held)
    assert agent.resume(own_approval=True) == "done"
    assert agent.paid == [("A", 80)]


@on("openai_agents")
def test_a_gated_tool_does_not_run_under_a_plain_runner(agent):
    agent.will_call({"A": 80})
    assert "Start it with approvals.run" in agent.spawn("start_plainly").outcome()
    assert agent.paid == []


@on("openai_agents")
def test_an_agent_used_as_a_tool_pauses_the_outer_run(agent, sidecar):
    assert agent.start({"A": 800}, nested=True) == "paused"
    edit(sidecar, *agent.held, 600)
    assert agent.resume(nested=True) == "done"
    assert agent.paid == [("A", 600)]


@on("openai_agents")
def test_malformed_arguments_go_back_to_the_model(agent):
    agent.script = [['{"order_id": "A", "amount": 8']]
    assert agent.start() == "done"
    assert "could not be read" in agent.heard[0]
    assert agent.paid == []


@on("pydantic_ai", "agent_framework")
def test_the_applications_own_approval_is_not_given_by_the_adapter(agent, sidecar):
    assert agent.start({"A": 800}, own_approval=True) == "paused"
    assert agent.resume(own_approval=True) is None
    assert (agent.paid, agent.states) == ([], [])


@on("pydantic_ai", "agent_framework")
def test_after_the_applications_own_approval_the_gate_is_still_asked(agent, sidecar):
    agent.will_call({"A": 800})
    assert agent.spawn("start_and_agree", own_approval=True).outcome() == "paused"
    assert agent.paid == []
    sidecar.fiona.approve(*agent.held)
    assert agent.resume(own_approval=True) == "done"
    assert agent.paid == [("A", 800)]


@on("langgraph", "openai_agents", "pydantic_ai", "agent_framework")
def test_an_edit_that_does_not_fit_the_tool_runs_nothing(agent, sidecar):
    assert agent.start({"A": 800}) == "paused"
    edit(sidecar, *agent.held, 600.5)
    assert agent.resume() == "done"
    assert (agent.paid, agent.states) == ([], ["failed"])


@on("langgraph", "openai_agents", "pydantic_ai", "agent_framework", "agent_framework_workflow")
def test_arguments_that_become_python_types_survive_a_pause(agent, sidecar):
    assert agent.start({"2026-01-02": "800.10"}, typed=True) == "paused"
    sidecar.fiona.approve(*agent.held)
    assert agent.resume(typed=True) == "done"
    assert agent.paid == [("datetime.date(2026, 1, 2)", "Decimal('800.10')")]


@on("agent_framework_workflow")
@pytest.mark.parametrize(
    ("wants", "decision", "fields", "outcome"),
    [
        ("bool", "reject", {}, "False"),
        ("bool", "approve", {"result": {"amount": 600}}, "False"),
        ("same", "approve", {"result": {"amount": 600}}, "Quote(amount=600)"),
        ("int", "approve", {"input": 3}, "3"),
        ("int", "reject", {"comment": "No."}, "raised Denied: A reviewer rejected this result."),
    ],
)
def test_a_workflows_request_gets_the_reviewers_answer(
    agent, sidecar, wants, decision, fields, outcome
):
    assert agent.start(wants=wants) == "paused"
    [action] = agent.held
    assert (action.tool, json.loads(action.result_json)) == ("ask_finance", {"amount": 800})
    sidecar.fiona.decide(action, decision, **fields)
    assert agent.resume(wants=wants).startswith(outcome)
    assert agent.resume(wants=wants) is None


@on("agent_framework_workflow")
def test_a_reviewer_whose_input_does_not_fit_is_asked_again(agent, sidecar):
    assert agent.start(wants="int") == "paused"
    sidecar.fiona.approve(*agent.held, input="three")
    assert agent.resume(wants="int") == "paused"
    [action] = agent.held
    assert "needs an answer of the type int" in action.reason
    sidecar.fiona.approve(action, input=3)
    assert agent.resume(wants="int") == "3"


@on("agent_framework_workflow")
def test_a_checkpoint_that_could_not_be_loaded_fails_the_run_at_once(agent):
    outcome = agent.start(wants="bool", unregistered=True)
    assert outcome.startswith("raised")
    assert "Quote" in outcome
    assert agent.held == []


@on("claude_agent_sdk")
def test_a_built_in_tool_waits_for_approval(agent, sidecar):
    note = agent.folder / "note.txt"
    agent.script = [[{"file_path": str(note), "content": "hello"}]]
    job = {"tool": "Write", "built_in": ["Write"], "allowed": ["Write"]}
    assert agent.start(**job) == "paused"
    assert not note.exists()
    sidecar.fiona.approve(*agent.held)
    assert agent.resume(**job) == "done"
    assert (note.read_text(), agent.states) == ("hello", ["succeeded"])


@on("claude_agent_sdk")
def test_the_gate_does_not_widen_the_sdks_own_permissions(agent):
    assert agent.start({"A": 80}, allowed=[]) == "done"
    assert (agent.paid, agent.states) == ([], ["failed"])


@on("claude_agent_sdk")
def test_a_hook_that_fails_after_the_grant_blocks_the_tool(agent):
    assert agent.start({"A": 80}, broken="renewing") == "done"
    assert agent.paid == []


@on("claude_agent_sdk")
def test_a_subagents_held_call_does_not_run(agent):
    assert agent.start({"A": 800}, subagent=True, built_in=["Agent"]) == "done"
    assert (agent.paid, agent.states) == ([], ["pending"])


@on("claude_agent_sdk")
def test_the_models_shell_does_not_inherit_the_token(agent):
    agent.script = [[{"command": "printenv SAYSO_TOKEN | wc -c"}]]
    assert agent.start(tool="Bash", built_in=["Bash"], allowed=["Bash"]) == "done"
    assert agent.heard == ["1"]


@on("claude_agent_sdk")
def test_a_conversation_in_the_applications_store_pauses_at_a_later_prompt(agent, sidecar):
    assert agent.start({"A": 80}, own_store=True) == "done"
    assert "needs options.session_store" in agent.start(later_prompt=True)
    assert agent.start({"A": 80}, {"B": 800}, own_store=True, later_prompt=True) == "paused"
    sidecar.fiona.approve(*agent.held)
    assert agent.resume(own_store=True) == "done"
    assert agent.heard == ["Refunded 80 on A", "Refunded 800 on B"]
    assert agent.paid == [("A", 80), ("B", 800)]


@on("pydantic_ai")
def test_a_pause_can_also_hold_the_applications_own_requests(agent, sidecar):
    agent.will_call({"A": 800, "own": 80})
    step = agent.spawn("start_and_answer_own")
    sidecar.fiona.approve(*wait_until(lambda: agent.held))
    assert step.outcome() == "done"
    assert agent.paid == [("A", 800), ("own", 80)]


@on("agent_framework")
def test_a_resume_fills_the_session_for_the_next_turn(agent, sidecar):
    agent.will_call({"A": 800})
    step = agent.spawn("converse")
    sidecar.fiona.approve(*wait_until(lambda: agent.held))
    assert step.outcome() == "done"
    assert (agent.heard, agent.replies) == (["Refunded 800 on A"], 3)


@on("langgraph")
def test_a_plain_invoke_can_pause_while_another_process_has_the_lease(agent, sidecar):
    assert agent.start({"A": 800}, {"B": 900}) == "paused"
    sidecar.fiona.approve(*agent.held)
    with connect(sidecar) as gate:
        run = gate.claim_run(agent.run_id)
        assert agent.spawn("resume_by_hand").outcome() == "paused"
        gate.release_run(run)
    sidecar.fiona.approve(*agent.held)
    assert agent.resume() == "done"
    assert agent.paid == [("A", 800), ("B", 900)]
