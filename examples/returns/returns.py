"""A return as a workflow. Above 500 it pauses for a manager, before anything has changed.

In this folder, each in a terminal of its own:

    sayso serve --policy policy.yaml
    sayso worker returns:workflow
    python returns.py
    sayso pending
"""

from typing import Any
from uuid import uuid4

import sayso

State = dict[str, Any]

workflow = sayso.Workflow(sayso.Gate(agent="returns-assistant"), "returns")

# These stand for the shop's own systems.
CATALOGUE = {"laptop": ["laptop-14", "laptop-16"], "kettle": ["kettle-steel"]}
ledger: list[str] = []


@workflow.step(then=lambda s: "find_replacements" if s["eligible"] else "decline", repeatable=True)
def check_eligibility(state: State) -> State:
    return {"eligible": state["days_since_delivery"] <= 30}


@workflow.step(then="refund", repeatable=True)
def find_replacements(state: State) -> State:
    return {"replacements": CATALOGUE.get(state["item"], [])}


@workflow.step(gate=["order_id", "amount"], then="loyalty_discount", on_denied="decline")
def refund(state: State) -> State:
    ledger.append(f"refund {state['amount']} on {state['order_id']}")
    return {"refund_id": sayso.current_action().action_id}


@workflow.step(then="finalize")
def loyalty_discount(state: State) -> State:
    from_manager = state["review"]["input"] or {}
    percent = from_manager.get("discount", 10 if state["loyal"] else 0)
    if percent:
        ledger.append(f"voucher {percent}% for {state['order_id']}")
    return {"discount": percent}


@workflow.step(then=None, repeatable=True)
def finalize(state: State) -> State:
    return {"reply": f"We refunded {state['amount']}. Your next order is {state['discount']}% off."}


@workflow.step(then=None, repeatable=True)
def decline(state: State) -> State:
    why = state["review"]["reason"] if state["eligible"] else "It is past 30 days."
    return {"reply": f"We cannot take this return. {why}"}


def main() -> None:
    order = {"order_id": "A-1001", "item": "laptop", "amount": "800.00"}
    run = workflow.start(f"return-{uuid4()}", {**order, "days_since_delivery": 12, "loyal": True})
    print(f"{run.id} is {run.state}: {run.note}")


if __name__ == "__main__":
    main()
