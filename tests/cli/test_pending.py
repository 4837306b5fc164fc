import json
import re
import uuid

import pytest

from tests.support import wait_until


@pytest.fixture
def run():
    return uuid.uuid4().hex


def test_the_table_fits_80_columns_and_loses_nothing(sayso, shop, run):
    order = "A-1001 for a customer whose name takes up far more than one line"
    held = shop.agent.check("refund", {"order_id": order, "amount": 800}, run_id=run)
    ran = sayso("pending", "--run-id", run)
    heading, first, *_ = lines = ran.out.splitlines()
    assert heading.split() == ["ID", "CALL", "AGENT", "NEEDS", "LEFT"]
    assert re.match(rf"{held.action_id[:8]}  Refund 800 .* agent +1 from finance +(23h|1d)", first)
    assert max(map(len, lines)) <= 80
    assert set(order.split()) <= set(ran.out.split())


def test_other_states_are_listed_on_request(sayso, shop, run):
    shop.fiona.reject(shop.agent.check("refund", {"order_id": "A", "amount": 800}, run_id=run))
    assert sayso("pending", "--run-id", run).out == "No action matches.\n"
    assert sayso("pending", "--run-id", run, "--json").out == "[]\n"
    assert "rejected" in sayso("pending", "--run-id", run, "--state", "all").out
    assert "in_doubt" in sayso("pending", "--state", "doubtful").error


def test_actions_in_doubt_are_pointed_out(sayso, shop, run):
    lost = shop.agent.check("refund", {"order_id": "A", "amount": 80}, run_id=run, lease=0.1)
    wait_until(lambda: "--state in_doubt" in sayso("pending", "--run-id", run).err)
    assert lost.action_id[:8] in sayso("pending", "--run-id", run, "--state", "in-doubt").out


def test_a_list_that_is_cut_short_says_so(sayso, shop, run):
    ids = {shop.agent.check("shell", {"n": n}, run_id=run).action_id for n in range(3)}
    cut, whole = (sayso("pending", "--run-id", run, "--json", "--limit", n) for n in (2, 3))
    assert len(json.loads(cut.out)) == 2
    assert "Raise --limit" in cut.err
    assert ({action["id"] for action in json.loads(whole.out)}, whole.err) == (ids, "")
