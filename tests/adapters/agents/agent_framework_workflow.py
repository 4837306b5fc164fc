"""The same agent, as the one step of a workflow."""

from agent_framework import WorkflowBuilder

from tests.adapters.agents import agent_framework

model = agent_framework.model


def build(shop):
    approvals, agent = agent_framework.build(shop)
    return approvals, WorkflowBuilder(name="shop", start_executor=agent).build()


def outcome(result):
    if result is None:
        return None
    return "paused" if result.get_request_info_events() else result.get_outputs()[-1].text


async def start(shop):
    approvals, workflow = build(shop)
    return outcome(await approvals.run_workflow(workflow, "Refund.", run_id=shop.run_id))


async def resume(shop):
    approvals, workflow = build(shop)
    return outcome(await approvals.resume_workflow(workflow, shop.run_id))
