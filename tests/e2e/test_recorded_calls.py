"""Calls that real models made, sent over gRPC, get the verdicts that their policy gives them."""

import json
from collections import Counter
from pathlib import Path

import pytest

from sayso.v1 import types_pb2 as pb

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "tool-calls"

pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(not FOLDER.is_dir(), reason="the recorded calls are not here"),
]


@pytest.fixture(scope="module")
def agent(start_shared_sidecar):
    return start_shared_sidecar((FOLDER / "policy.yaml").read_text()).agent


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("airline", {pb.VERDICT_ALLOW: 2389, pb.VERDICT_HOLD: 168}),
        ("retail", {pb.VERDICT_ALLOW: 891, pb.VERDICT_HOLD: 123}),
        ("banking", {pb.VERDICT_ALLOW: 600, pb.VERDICT_HOLD: 25, pb.VERDICT_DENY: 6}),
    ],
)
def test_recorded_calls_get_their_verdicts(agent, name, expected):
    verdicts = Counter()
    for line in (FOLDER / f"{name}.jsonl").read_text().splitlines():
        answer = agent.check(**json.loads(line))
        verdicts[answer.verdict] += 1
        if answer.claim_id:
            agent.report(answer)
    assert verdicts == expected
