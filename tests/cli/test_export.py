import csv
import io
import json
import re
import tracemalloc
from contextlib import redirect_stdout
from datetime import UTC, datetime

import pytest

from sayso_sidecar.cli.export import export

CARD = "4111-1111-1111-1111"


@pytest.fixture
def exported(sayso):
    """What the test itself has made."""
    since = datetime.now(UTC).isoformat()

    def run(form="jsonl"):
        ran = sayso("export", "--format", form, "--since", since)
        assert (ran.code, ran.err) == (0, "")
        assert CARD not in ran.out
        assert ran.out.replace("\r\n" if form == "csv" else "\n", "").isprintable()
        if form == "csv":
            return list(csv.DictReader(io.StringIO(ran.out))), ran.out
        return [json.loads(line) for line in ran.out.splitlines()]

    return run


def test_a_record_has_the_proposal_the_decision_the_edit_and_the_comment(shop, exported):
    exact = f'{{"amount": 800.10, "id": 10000000000000001, "card": "{CARD}"}}'
    held = shop.agent.check("refund", arguments_json=exact, context={"tier": "gold"})
    edit = exact.replace("800.10", "600").replace(CARD, "[redacted]")
    shop.fiona.approve(held, arguments_json=edit, comment=f"Less shipping, to {CARD}.")
    shop.agent.report(shop.agent.resume(held), result={"paid": True})

    (record,) = exported()
    expected = {
        "id": held.action_id,
        "rules": ["large-refunds"],
        "context_json": '{"tier": "gold"}',
        "proposed_arguments_json": exact.replace(CARD, "[redacted]"),
        "decision": "edited",
        "reviewers": ["fiona"],
        "comment": "Less shipping, to [redacted].",
        "edited_paths": ["args.amount"],
        "arguments_json": edit,
        "result_json": "",
        "state": "succeeded",
    }
    assert {key: record[key] for key in expected} == expected
    assert record["decide_time"] > record["create_time"]
    flat = {key: ", ".join(v) if isinstance(v, list) else v for key, v in record.items()}
    assert exported("csv")[0] == [flat]


def test_only_finished_reviews_are_there_newest_first(shop, exported):
    shop.agent.check("refund", {"amount": 80})
    shop.agent.check("unknown")
    _, half, unused, rejected = (shop.agent.check("transfer") for _ in range(4))
    for action in (half, unused):
        shop.fiona.approve(action)
    shop.frank.approve(unused)
    shop.frank.reject(rejected)
    for action in (half, unused):
        shop.sql("UPDATE sayso.actions SET deadline = now() WHERE id = $1", action.action_id)
    draft = shop.agent.check("draft", phase="PHASE_AFTER", result={"text": "Hi"})
    shop.sam.approve(draft, result={"text": "Hello"})

    records = exported()
    assert [(each["decision"], each["state"]) for each in records] == [
        ("edited", "approved"),
        ("rejected", "rejected"),
        ("approved", "expired"),
        ("expired", "expired"),
    ]
    assert [records[0][key] for key in ("proposed_result_json", "edited_paths")] == [
        '{"text": "Hi"}',
        ["result.text"],
    ]


@pytest.mark.parametrize(
    "odd", ["=1+1", " +1", "-1", "@A1", "\t=1", "\uff1d1", 'a;"=1\n=2\u202e\x1b']
)
def test_no_cell_is_a_formula_or_hides_anything(shop, exported, odd):
    held = shop.agent.check("shell", {odd: odd}, run_id=odd, call_id=odd, on_behalf_of=odd)
    shop.sam.reject(held, comment=odd)
    (row,), text = exported("csv")
    assert not [cell for cell in row.values() if re.match(r"\s*[-=+@\uff1d]", cell)]
    assert not re.search(r';[\s"]*=', text)
    assert json.loads(row["arguments_json"]) == {odd: odd}
    assert exported()[0]["comment"] == odd


def test_many_pages_are_printed_whole_and_not_kept(shop, tmp_path):
    since = datetime.now(UTC).isoformat()
    held = shop.agent.check("shell", {"command": "x" * 20_000})
    shop.sam.reject(held)
    shop.sql(
        "INSERT INTO sayso.actions SELECT copy.* FROM sayso.actions AS a, generate_series(2, 250), "
        "json_populate_record(a, json_build_object('id', md5(generate_series::text))) AS copy "
        "WHERE a.id = $1",
        held.action_id,
    )
    with (tmp_path / "out").open("w+") as out:
        try:
            with redirect_stdout(out):
                tracemalloc.start()
                export(since=since, server=shop.address, token=shop.token("sam"))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            shop.sql(
                "DELETE FROM sayso.actions WHERE created_at >= $1::text::timestamptz AND id <> $2",
                since,
                held.action_id,
            )
        assert peak < out.tell() / 2
        out.seek(0)
        assert len({json.loads(line)["id"] for line in out}) == 250


def test_a_refusal_prints_no_header(sayso):
    assert "does not know this token" in sayso("export", "--format", "csv", "--token", "no").error
