import pytest

from tests.support import cli
from tests.support.sidecar import Sidecar

POLICY = """
version: 1
name: shop
default: deny
tools:
  refund:
    summary: "Refund {args.amount} on order {args.order_id}"
    editable: [args.amount, args.order_id, args.items, input]
    redact: [args.card]
  draft: {editable: [result]}
  transfer: {editable: [input]}
rules:
  - {name: everyday, tools: [refund, credit, draft], effect: allow}
  - name: large-refunds
    tools: [refund]
    above: {args.amount: 500}
    effect: review
    reason: Refunds over 500 need finance.
    review: {by: [finance]}
  - {name: shell, tools: [shell], effect: review, review: {by: [support]}}
  - {name: drafts, tools: [draft], phase: after, effect: review, review: {by: [support]}}
  - name: transfers
    tools: [transfer]
    effect: review
    review: {by: [finance], approvals: 2}
limits:
  - name: daily-credit
    tools: [credit]
    sum: args.amount
    per: context.customer
    window: 24h
    above: 1000
    effect: review
"""


@pytest.fixture(scope="session")
def shop(postgres, tmp_path_factory):
    """One sidecar for every command's tests."""
    with postgres.database() as url:
        sidecar = Sidecar(tmp_path_factory.mktemp("shop"), POLICY, database_url=url)
        try:
            yield sidecar.start()
        finally:
            sidecar.close()


@pytest.fixture
def sayso(shop, monkeypatch, tmp_path):
    """Runs a command against `shop`, as Fiona of finance unless `who` says otherwise."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("SAYSO_SERVER", shop.address)
    monkeypatch.setenv("SAYSO_TOKEN", shop.token("fiona"))

    def run(*arguments, who=None):
        return cli.sayso(*arguments, *(["--token", shop.token(who)] if who else []))

    return run


@pytest.fixture
def held(shop):
    return shop.agent.check("refund", {"order_id": "A-1001", "amount": 800})
