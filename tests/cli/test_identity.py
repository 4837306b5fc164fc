import json

from sayso_sidecar.auth.authenticator import Authenticator
from tests.support.cli import sayso


def test_an_identity_is_added_listed_and_removed(tmp_path, monkeypatch):
    file = tmp_path / "identities.yaml"
    monkeypatch.setenv("SAYSO_IDENTITIES", str(file))
    add = ("identity", "add", "fiona", "--role", "reviewer", "--group", "finance", "--group", "eu")
    [token] = sayso(*add).out.splitlines()
    assert Authenticator.from_file(file).authenticate(f"Bearer {token}").groups == {"finance", "eu"}
    assert "already has fiona" in sayso(*add).error

    assert sayso("identity", "list").words == "NAME ROLE GROUPS fiona reviewer finance, eu"
    listed = json.loads(sayso("identity", "list", "--json").out)
    assert listed == [{"name": "fiona", "role": "reviewer", "groups": ["finance", "eu"]}]

    assert sayso("identity", "remove", "fiona").code == 0
    assert "no identity named fiona" in sayso("identity", "remove", "fiona").error
