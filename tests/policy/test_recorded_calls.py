import json

import pytest

from tests.support.docs import ROOT
from tests.support.policies import sayso

RECORDED = ROOT.parent / "shared" / "tool-calls"
pytestmark = pytest.mark.skipif(not RECORDED.is_dir(), reason="the recorded calls are not here")


@pytest.mark.parametrize(
    ("name", "allow", "hold", "deny"),
    [("airline", 2389, 168, 0), ("retail", 891, 123, 0), ("banking", 600, 25, 6)],
)
def test_recorded_calls_get_their_listed_verdicts(capsys, name, allow, hold, deny):
    files = RECORDED / "policy.yaml", "--calls", RECORDED / f"{name}.jsonl"
    _, output = sayso(capsys, "policy", "replay", *files, "--json")
    assert json.loads(output)["counts"] == {"allow": allow, "hold": hold, "deny": deny}
