from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from sayso_sidecar import jsontext
from sayso_sidecar.policy import read_policy
from sayso_sidecar.policy.ruling import Call

RECORDED = Path(__file__).parents[3] / "shared" / "tool-calls"
pytestmark = pytest.mark.skipif(not RECORDED.is_dir(), reason="the recorded calls are not here")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("airline", {"allow": 2389, "review": 168}),
        ("retail", {"allow": 891, "review": 123}),
        ("banking", {"allow": 600, "review": 25, "deny": 6}),
    ],
)
def test_recorded_calls_get_their_listed_verdicts(name, expected):
    policy = read_policy(RECORDED / "policy.yaml")
    lines = (RECORDED / f"{name}.jsonl").read_text().splitlines()
    records = [jsontext.parse_object(line, "line", 1 << 20) for line in lines]
    calls = [Call(record["tool"], record["arguments"]) for record in records]
    assert Counter(policy.judge(call, datetime.now(UTC)).effect for call in calls) == expected
