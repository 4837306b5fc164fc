from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sayso.adapters.pydantic_ai import Approvals


def model(shop):
    def scripted(messages, _):
        parts = [part for message in messages for part in message.parts]
        results = (part for part in parts if part.part_kind in ("tool-return", "retry-prompt"))
        calls = shop.reply({part.tool_call_id: str(part.content) for part in results})
        parts = [ToolCallPart("process_refund", args, id) for id, args in calls]
        return ModelResponse(parts or [TextPart("done")])

    return FunctionModel(scripted)


def build(shop):
    approvals = Approvals(shop.gate)
    return approvals, Agent(
        model(shop),
        tools=[Tool(shop.tool(), requires_approval=shop.job.get("own_approval", False))],
        capabilities=[approvals],
        output_type=[str, DeferredToolRequests],
    )


def outcome(result):
    return result and (result.output if isinstance(result.output, str) else "paused")


async def start(shop):
    approvals, agent = build(shop)
    return outcome(await approvals.run(agent, "Refund.", run_id=shop.run_id))


async def resume(shop):
    approvals, agent = build(shop)
    return outcome(await approvals.resume(agent, shop.run_id))


async def start_and_agree(shop):
    approvals, agent = build(shop)
    asked = await approvals.run(agent, "Refund.", run_id=shop.run_id)
    agreed = {
        "message_history": asked.all_messages(),
        "deferred_tool_results": asked.output.build_results(approve_all=True),
    }
    return outcome(await approvals.run(agent, run_id=shop.run_id, **agreed))
