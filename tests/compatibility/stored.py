"""What a release stores: a history played on a real sidecar, and its tables as files."""

import asyncio
import hashlib
from contextlib import asynccontextmanager

import asyncpg

import sayso
from tests.support import wait_until
from tests.support.docs import ROOT

MIGRATIONS = ROOT / "sidecar/sayso_sidecar/store/migrations"
CHECKPOINT = bytes(range(256))
ODD = '{"order": "A-\\u0000😀", "amount": 800.10, "id": 10000000000000001, "card": "4242424242"}'
POLICY = """
version: 1
name: shop
default: deny
review: {expires: 36000d, use_within: 36000d}
tools:
  refund: {editable: [args.amount], redact: [args.card]}
rules:
  - {name: refunds, tools: [refund, "get_*"], effect: allow}
  - name: large
    tools: [refund]
    above: {args.amount: 500}
    effect: review
    review: {by: [finance], approvals: 2}
limits:
  - {name: ever, tools: [refund], sum: args.amount, per: agent, above: 5000, effect: deny}
"""
STATES = ["pending", "approved", "succeeded", "failed", "in_doubt", "rejected", "cancelled"]


def ask(sidecar, name):
    """Each call is in a run named for the state that the history leaves it in."""
    return sidecar.agent.check("refund", arguments_json=ODD, run_id=name, checkpoint=CHECKPOINT)


def workflow(sidecar):
    flow = sayso.Workflow(sayso.Gate(sidecar.address, token=sidecar.token("agent")), "returns")
    flow.step(name="price", then="refund")(lambda state: {"amount": 600})
    flow.step(name="refund", gate=["amount"], then=None)(lambda state: {"paid": state["amount"]})
    return flow


def play(sidecar):
    agent = sidecar.agent
    for state in STATES:
        held = ask(sidecar, state)
        if state == "rejected":
            sidecar.fiona.reject(held, comment="No receipt.")
        elif state == "cancelled":
            agent.cancel(held)
        else:
            edit = {"arguments_json": ODD.replace("800.10", "700")} if state == "approved" else {}
            voted = sidecar.fiona.approve(held, **edit)
            if state != "pending":
                sidecar.frank.approve(voted)
        if state in ("succeeded", "failed"):
            agent.report(agent.resume(held), state, result={"refund": "R-1"})
        elif state == "in_doubt":
            agent.resume(held, lease=0.01)
    workflow(sidecar).start("workflow", {})
    agent.check("get_order", {"order": "A-1"})
    wait_until(lambda: len(sidecar.admin.list(states=["ACTION_STATE_IN_DOUBT"])) == 1)


def migration_digest(version):
    files = sorted((MIGRATIONS / f"{version:04}").iterdir())
    return hashlib.sha256("".join(file.read_text("utf-8") for file in files).encode()).hexdigest()


def dump(url, folder):
    async def run():
        async with _connected(url) as connection:
            tables = await connection.fetch(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'sayso'"
            )
            for (table,) in tables:
                output = folder / f"{table}.tsv"
                await connection.copy_from_table(table, schema_name="sayso", output=output)

    folder.mkdir(parents=True)
    asyncio.run(run())


def load(url, folder, version):
    """Builds the schema as it was at `version`, and fills it."""

    async def run():
        async with _connected(url) as connection:
            await connection.execute(
                "CREATE SCHEMA sayso;"
                "CREATE TABLE sayso.migrations (version integer PRIMARY KEY, "
                "applied_at timestamptz NOT NULL DEFAULT now())"
            )
            for number in range(1, version + 1):
                for file in sorted((MIGRATIONS / f"{number:04}").iterdir()):
                    await connection.execute(file.read_text("utf-8"))
            await connection.execute("SET session_replication_role = replica")  # no triggers
            for file in folder.iterdir():
                await connection.copy_to_table(file.stem, schema_name="sayso", source=file)
            await connection.execute(
                "SELECT setval(oid, 1000) FROM pg_class "
                "WHERE relkind = 'S' AND relnamespace = 'sayso'::regnamespace"
            )

    asyncio.run(run())


@asynccontextmanager
async def _connected(url):
    connection = await asyncpg.connect(url)
    try:
        yield connection
    finally:
        await connection.close()
