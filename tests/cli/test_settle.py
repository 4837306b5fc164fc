import json

from sayso.v1 import types_pb2 as wire
from tests.support import wait_until


def lapse(shop, granted):
    wait_until(lambda: shop.admin.get(granted).state == wire.ACTION_STATE_IN_DOUBT)
    return granted


def in_doubt(shop):
    return lapse(shop, shop.agent.check("refund", {"order_id": "A", "amount": 80}, lease=0.1))


def test_an_admin_records_how_a_lost_call_ended(sayso, shop):
    lost = in_doubt(shop)
    resolve = ("resolve", lost.action_id[:8], "succeeded", "--result", '{"receipt": 7}')
    assert "admin" in sayso(*resolve).error
    assert "is succeeded" in sayso(*resolve, who="admin").out
    assert json.loads(shop.agent.resume(lost).result_json) == {"receipt": 7}


def test_a_retry_run_twice_does_not_retry_the_next_attempt(sayso, shop):
    lost = in_doubt(shop)
    assert "is approved" in sayso("resolve", lost.action_id, "retry", who="admin").out
    lapse(shop, shop.agent.resume(lost, lease=0.1))
    assert "--attempt 2" in sayso("resolve", lost.action_id, "retry", who="admin").error
    ran = sayso("resolve", lost.action_id, "failed", "--no-effect", "--attempt", 2, who="admin")
    assert "is failed" in ran.out


def test_an_action_that_never_ran_cannot_be_retried_into_running(sayso, shop, held):
    assert "not in doubt" in sayso("resolve", held.action_id, "retry", who="admin").error
    assert shop.admin.get(held).state == wire.ACTION_STATE_PENDING


def test_cancel_withdraws_a_held_call(sayso, shop, held):
    assert "is cancelled" in sayso("cancel", held.action_id, "-m", "Sent twice", who="admin").out
    assert "Sent twice" in shop.agent.resume(held).reason
