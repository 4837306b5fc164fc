from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from sayso.adapters.langgraph import Approvals


def model(shop):
    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *_, **__):
            calls = shop.reply({m.tool_call_id: m.text for m in messages if m.type == "tool"})
            calls = [{"id": id, "name": "process_refund", "args": args} for id, args in calls]
            message = AIMessage("" if calls else "done", tool_calls=calls)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Scripted()


def play(shop, step):
    approvals = Approvals(shop.gate)
    with SqliteSaver.from_conn_string(str(shop.folder / "threads.db")) as saver:
        agent = create_agent(model(shop), [shop.tool()], middleware=[approvals], checkpointer=saver)
        return outcome(step(approvals, agent, {"configurable": {"thread_id": shop.run_id}}))


def outcome(result):
    return result and ("paused" if "__interrupt__" in result else result["messages"][-1].text)


def start(shop):
    return play(shop, lambda _, agent, config: agent.invoke({"messages": ["Refund."]}, config))


def resume(shop):
    return play(shop, lambda approvals, agent, config: approvals.resume(agent, config))
