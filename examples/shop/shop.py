"""A shop's tools in tool mode: a held call returns at once, and a worker runs it once approved.

In this folder, each in a terminal of its own:

    sayso serve --policy policy.yaml
    sayso worker shop:TOOLS
    python shop.py
    sayso pending
"""

from dataclasses import dataclass
from decimal import Decimal
from uuid import uuid4

import sayso

gate = sayso.Gate(agent="shop-assistant")
deferred = gate.guard(on_hold="defer", queue="shop")

# Stands for the shop's own systems. Each change is filed under its idempotency key.
changes: dict[str, str] = {}


@dataclass
class Address:
    street: str
    city: str


def record(change: str) -> str:
    return changes.setdefault(sayso.current_action().action_id, change)


@gate.guard(on_hold="raise")
def get_order(order_id: str) -> dict[str, str]:
    return {"order_id": order_id, "total": "800.00", "status": "delivered"}


@deferred
def cancel_order(order_id: str, reason: str = "no longer needed") -> str:
    return record(f"Cancelled {order_id}: {reason}")


@deferred
def modify_order(order_id: str, quantities: dict[str, int]) -> str:
    return record(f"{order_id} now has {sum(quantities.values())} items")


@deferred
def change_address(order_id: str, address: Address) -> str:
    return record(f"{order_id} goes to {address.street}, {address.city}")


@deferred
def change_payment_method(order_id: str, card_number: str) -> str:
    return record(f"{order_id} is paid with the card ending {card_number[-4:]}")


@deferred
def process_refund(order_id: str, amount: Decimal) -> str:
    return record(f"Refunded {amount} on {order_id}")


TOOLS = [cancel_order, modify_order, change_address, change_payment_method, process_refund]


def main() -> None:
    with sayso.scope(run_id=f"chat-{uuid4()}", call_id="call-1"):
        reply = process_refund("A-1001", Decimal(get_order("A-1001")["total"]))
    print(f"To the model: {reply}")
    if isinstance(reply, sayso.Pending):
        for action in gate.watch(action_id=reply.action_id):
            print(f"To the customer: your refund is {action.state}. {action.result or ''}")


if __name__ == "__main__":
    main()
