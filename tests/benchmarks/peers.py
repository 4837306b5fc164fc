"""The in-process peers, and a bare commit. Each gives functions that do one unit of work."""

from typing import TypedDict
from uuid import uuid4

import ctrlrun
import psycopg
from ctrlrun.postgres import PostgresStateStore
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

CTRLRUN_POLICY = """
schema: ctrlrun.policy/v2
actions:
  refund:
    effect: "refund:{order}"
    rules:
      - {when: {amount_gte: 0, amount_lte: 500}, decision: allow}
      - {decision: approve}
"""


def ctrlrun_work(database_url):
    """An allowed call, and a held one that is approved and run."""
    store = PostgresStateStore(database_url)
    control = ctrlrun.Control(ctrlrun.Policy.from_yaml(CTRLRUN_POLICY), store)

    @ctrlrun.protect("refund", effect="refund:{order}", control=control)
    def refund(order: str, amount: int):
        return amount

    def allowed():
        with ctrlrun.context(agent="agent"):
            assert refund(order=uuid4().hex, amount=80) == 80

    def held():
        order = uuid4().hex
        with ctrlrun.context(agent="agent"):
            try:
                refund(order=order, amount=800)
            except ctrlrun.ApprovalRequired as pending:
                request_id = pending.request_id
            store.grant_approval(request_id, "reviewer")
            with ctrlrun.with_approval(request_id):
                assert refund(order=order, amount=800) == 800

    return allowed, held


class Refund(TypedDict):
    amount: int
    paid: int


def langgraph_work(rig):
    saver = rig.keep(PostgresSaver.from_conn_string(rig.database()))
    saver.setup()

    def refund(state):
        interrupt(state["amount"])
        return {"paid": state["amount"]}

    graph = StateGraph(Refund).add_node(refund).add_edge(START, "refund").compile(saver)

    def pause_and_resume():
        config = {"configurable": {"thread_id": uuid4().hex}}
        assert "__interrupt__" in graph.invoke({"amount": 800}, config)
        assert graph.invoke(Command(resume=True), config)["paid"] == 800

    return pause_and_resume


def commit_work(rig):
    connection = rig.keep(psycopg.connect(rig.database(), autocommit=True))
    settings = "SELECT current_setting('fsync'), current_setting('synchronous_commit')"
    assert connection.execute(settings).fetchone() == ("on", "on")
    connection.execute("CREATE TABLE commits (n integer)")
    return lambda: connection.execute("INSERT INTO commits VALUES (1)")
