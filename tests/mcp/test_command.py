"""What `sayso mcp` says to a wrong command line."""

import logging
import sys

import pytest

from sayso_sidecar import datadir
from sayso_sidecar.cli.target import Target, locate_for_agent
from tests.support.cli import sayso

URL = "http://127.0.0.1:1/mcp"  # never dialled


@pytest.fixture(autouse=True)
def same_logging():
    yield
    logging.getLogger("sayso_sidecar").setLevel(logging.NOTSET)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ([], "Name one server"),
        (["--url", URL, "--", "true"], "Name one server"),
        (["--", "npx server"], "There is no program npx server"),
        (["--url", "tools.test/mcp"], "not a web address"),
        (["--url", "http://[tools"], "not a web address"),
        (["--header", "A: b", "--", "true"], "goes with --url"),
        (["--url", URL, "--header", "Bearer key"], "Write --header"),
        (["--url", URL, "--header", "A: b\r\nC: d"], "Write --header"),
        (["--url", URL, "--header", "A: ${UNSET_KEY}"], "is not set"),
        (["--url", URL, "--header", "A: ${SAYSO_TOKEN}"], "Sayso's own"),
        (["--url", URL, "--header", "A: Bearer sayso_secret"], "holds a token"),
        (["--", "true", "--key=sayso_secret"], "holds a token"),
        (["--wait", "nan", "--", "true"], "number of seconds"),
        (["--http", "0.0.0.0:0", "--", "true"], "Set SAYSO_MCP_TOKEN"),
        (["--list-tools", "--", sys.executable, "-Sc", ""], "Cannot talk MCP to python"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_fix(words, advice, monkeypatch):
    monkeypatch.setenv("SAYSO_TOKEN", "sayso_secret")
    message = sayso("mcp", *words).error
    assert advice in message
    assert "sayso_secret" not in message


def test_the_proxy_finds_a_local_sidecar_but_leaves_its_admin_token(tmp_path):
    (tmp_path / datadir.ADMIN_TOKEN).write_text("sayso_admin")
    with datadir.announce(tmp_path, "127.0.0.1:1"):
        assert locate_for_agent(None, None, tmp_path) == Target("127.0.0.1:1", "")
