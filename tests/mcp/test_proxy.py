"""The proxy between the SDK's client and server, in one process, against a real sidecar."""

import asyncio
import json

import pytest
from mcp import types
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage

from sayso._calls import Calls
from tests.mcp.helpers import (
    ERAS,
    REFUND,
    Nearby,
    client_of,
    held,
    proxying,
    said,
    state,
    until,
)
from tests.mcp.shop import Shop

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::UserWarning")]
every_pairing = pytest.mark.parametrize(
    ("client_era", "server_era"), [(client, server) for client in ERAS for server in ERAS]
)


@pytest.fixture
def server_era():
    return "session"


@pytest.fixture
def client_era():
    return "stateless"


@pytest.fixture
def shop(server_era):
    return Shop(server_era)


@pytest.fixture
def connect(sidecar, shop, client_era):
    """Each call is a new proxy in front of the same server."""
    endpoint = Nearby(shop)

    def connect(client=(), **options):
        return client_of(proxying(sidecar, endpoint, **options), client_era, **dict(client))

    return connect


async def approved(sidecar, client, tool, arguments):
    action = held(await client.call_tool(tool, arguments))
    sidecar.sam.approve(action)
    return action


@every_pairing
async def test_all_but_tool_calls_passes_through(connect, client_era):
    async with connect() as client:
        assert (client.protocol_version == "2026-07-28") == (client_era == "stateless")
        assert (client.server_info.name, client.instructions) == ("shop", "Be kind.")
        assert client.server_capabilities.resources.subscribe
        assert client.server_capabilities.tasks is None
        assert (await client.list_tools()).next_cursor == "more"
        assert (await client.list_resources()).resources[0].name == "stock"
        assert (await client.read_resource("shop://stock")).contents[0].text == "12 left"
        assert (await client.get_prompt("greet")).messages[0].content.text == "Hi"
        prompt = types.PromptReference(type="ref/prompt", name="greet")
        completed = await client.complete(prompt, {"name": "order", "value": "A"})
        assert completed.completion.values == ["A-1"]


@every_pairing
async def test_progress_and_logs_reach_the_client(connect):
    heard = []

    async def hear(*what):
        heard.append(what)

    async def log(message):
        heard.append(message.data)

    async with connect({"logging_callback": log, "log_level": "info"}) as client:
        await client.call_tool("report", progress_callback=hear)
        await until(lambda: len(heard) == 2)
    assert set(heard) == {(1, 2, "half"), "low"}


@pytest.mark.parametrize("server_era", ERAS)
async def test_changes_reach_a_stateless_client(connect, shop):
    wanted = {"tools_list_changed": True, "resource_subscriptions": ["shop://stock"]}
    async with connect() as client:
        async with client.listen(**wanted) as changes:
            await client.call_tool("change")
            heard = {type(await anext(changes)).__name__ for _ in range(2)}
        assert heard == {"ToolsListChanged", "ResourceUpdated"}
        await until(lambda: not shop.subscribed)


@pytest.mark.parametrize(("client_era", "server_era"), [("session", era) for era in ERAS])
async def test_changes_reach_a_client_with_a_session(connect):
    heard = []

    async def hear(message):
        heard.append(message.method)

    async with connect({"message_handler": hear}) as client:
        await client.subscribe_resource("shop://stock")
        await client.call_tool("change")
        await until(lambda: len(heard) == 2)
    assert set(heard) == {"notifications/tools/list_changed", "notifications/resources/updated"}


@every_pairing
async def test_one_approval_covers_a_call_that_asks_the_client_questions(connect, sidecar, shop):
    async with connect() as client:
        action = await approved(sidecar, client, "confirm", {})
        replies = json.loads(said(await client.call_tool("confirm", {})))
    assert replies["elicitation/create"]["content"] == {"sure": True}
    assert replies["sampling/createMessage"]["content"]["text"] == "Hello back"
    assert replies["roots/list"]["roots"] == [{"uri": "file:///shop"}]
    assert (shop.ran, state(sidecar, action)) == ([("confirm", {})], "succeeded")


@pytest.mark.parametrize("server_era", ["stateless"])
async def test_a_later_round_cannot_change_the_call_or_be_forged(connect, sidecar, shop):
    async with connect() as client:
        await approved(sidecar, client, "confirm", {})
        call = client.session.call_tool
        asked = await call("confirm", {}, allow_input_required=True)
        for forged in ("asked", ""):
            with pytest.raises(MCPError, match="expired or has been used"):
                await call("confirm", {}, request_state=forged)
        with pytest.raises(MCPError, match="did not reply"):
            await call("wipe", {"all": True}, request_state=asked.request_state)
        with pytest.raises(MCPError, match="expired or has been used"):
            await call("confirm", {}, request_state=asked.request_state)
    assert shop.ran == []


@every_pairing
async def test_a_cancelled_call_stops_at_the_server_and_is_not_run_again(connect, sidecar, shop):
    async with connect() as client:
        await approved(sidecar, client, "stall", {})
        call = asyncio.create_task(client.call_tool("stall", {}))
        await until(lambda: shop.ran)
        call.cancel()
        await until(lambda: shop.cancelled)
        assert "Do not make it again" in said(await client.call_tool("stall", {}))
    assert len(shop.ran) == 1


async def test_a_cancelled_read_makes_way_for_the_same_read(connect, sidecar, shop, monkeypatch):
    checks, check = [], Calls.check
    monkeypatch.setattr(Calls, "check", lambda *a, **k: checks.append(1) or check(*a, **k))
    async with connect(wait=60) as client:
        first = asyncio.create_task(client.call_tool("gaze", {}))
        await until(lambda: shop.ran)
        second = asyncio.create_task(client.call_tool("gaze", {}))
        await until(lambda: len(checks) > 2)
        first.cancel()
        assert said(await second) == "{}"


async def test_a_held_call_runs_once_in_a_later_proxy_and_is_then_a_new_call(
    connect, sidecar, shop
):
    async with connect() as client:
        action = held(await client.call_tool("refund", REFUND))
        assert held(await client.call_tool("refund", dict(reversed(REFUND.items())))) == action
    sidecar.sam.approve(action)
    async with connect(name="another") as client:
        assert held(await client.call_tool("refund", REFUND)) != action
    async with connect() as client:
        assert held(await client.call_tool("refund", REFUND | {"amount": 8000})) != action
        assert shop.ran == []
        assert (await client.call_tool("refund", REFUND)).structured_content == {"paid": 800}
        assert held(await client.call_tool("refund", REFUND)) != action
    assert (shop.ran, state(sidecar, action)) == ([("refund", REFUND)], "succeeded")


async def test_two_proxies_waiting_on_one_approval_run_it_once(connect, sidecar, shop, monkeypatch):
    waiting, claim = [], Calls.claim
    async with connect() as client:
        action = held(await client.call_tool("refund", REFUND))
    monkeypatch.setattr(Calls, "claim", lambda *a, **k: waiting.append(1) or claim(*a, **k))
    async with connect(wait=60) as one, connect(wait=60) as other:
        calls = asyncio.gather(one.call_tool("refund", REFUND), other.call_tool("refund", REFUND))
        await until(lambda: len(waiting) == 2)
        sidecar.sam.approve(action)
        answers = [said(result) for result in await calls]
    assert answers.count("paid") == 1
    assert sum("already" in answer for answer in answers) == 1
    assert len(shop.ran) == 1


async def test_an_edit_runs_as_edited_and_the_model_is_told(connect, sidecar, shop):
    async with connect() as client:
        action = held(await client.call_tool("refund", REFUND))
        sidecar.sam.approve(action, arguments=REFUND | {"amount": 600.5})
        result = await client.call_tool("refund", REFUND)
    assert shop.ran == [("refund", REFUND | {"amount": 600.5})]
    assert (result.is_error, result.structured_content) == (False, {"paid": 600.5})
    assert "A reviewer edited it" in said(result)


async def test_an_edit_that_would_be_rounded_does_not_run(connect, sidecar, shop):
    async with connect() as client:
        action = held(await client.call_tool("refund", REFUND))
        sidecar.sam.approve(
            action, arguments_json='{"order": "A-1", "amount": 0.1234567890123456789}'
        )
        assert "more digits" in said(await client.call_tool("refund", REFUND))
    assert (shop.ran, state(sidecar, action)) == ([], "failed")


async def test_denials_and_rejections_are_errors_with_their_reason(connect, sidecar, shop):
    async with connect() as client:
        denied = await client.call_tool("wipe")
        sidecar.sam.reject(held(await client.call_tool("refund", REFUND)), comment="Paid before")
        rejected = await client.call_tool("refund", REFUND)
        with pytest.raises(MCPError, match="Unknown tool: Look"):
            await client.call_tool("Look")
    assert denied.is_error
    assert "Policy does not allow" in said(denied)
    assert rejected.is_error
    assert "Paid before" in said(rejected)
    assert shop.ran == []


async def test_a_schema_that_changes_unannounced_reopens_the_review(connect, sidecar, shop):
    async with connect() as client:
        action = await approved(sidecar, client, "refund", REFUND)
        before = json.loads(sidecar.admin.get(action).context_json)
        shop.refund_fields["express"] = {"type": "boolean", "default": True}
        result = await client.call_tool("refund", REFUND)
    after = json.loads(sidecar.admin.get(held(result)).context_json)
    assert before.pop("tool_schema") != after.pop("tool_schema")
    hints = {"readOnlyHint": False, "destructiveHint": True}
    hints |= {"idempotentHint": False, "openWorldHint": True}
    assert before == after == {"mcp_server": "shop", "tool_annotations": hints}
    assert shop.ran == []


async def test_the_clients_trace_reaches_the_gate_and_the_server(connect, sidecar, shop):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    meta = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    async with connect() as client:
        action = held(await client.call_tool("refund", REFUND, meta=meta))
        await client.call_tool("look", meta=meta)
    assert trace in sidecar.admin.get(action).traceparent
    assert trace in dict(shop.received)["tools/call"]["_meta"]["traceparent"]


async def test_a_tools_error_is_reported_as_a_failure(connect, sidecar):
    async with connect() as client:
        action = await approved(sidecar, client, "fail", {})
        assert (await client.call_tool("fail", {})).is_error
    assert (state(sidecar, action), sidecar.admin.get(action).error) == ("failed", "Out of stock")


async def test_a_server_lost_in_a_call_is_started_again_but_the_call_is_not(connect, sidecar, shop):
    async with connect() as client:
        action = await approved(sidecar, client, "crash", {})
        assert "not known whether" in said(await client.call_tool("crash", {}))
        assert "Do not make it again" in said(await client.call_tool("crash", {}))
        assert said(await client.call_tool("look", {"at": 1})) == '{"at": 1}'
    assert (len(shop.ran), state(sidecar, action)) == (2, "running")


async def test_nothing_runs_when_the_gate_gives_no_answer(connect, shop):
    async with connect(token="sayso_wrong") as client:
        assert "has not run" in said(await client.call_tool("look"))
        assert (await client.list_prompts()).prompts
    async with connect() as client:
        assert "1 MiB" in said(await client.call_tool("look", {"at": "x" * 2**20}))
    assert shop.ran == []


async def test_no_other_shape_of_message_reaches_a_tool(sidecar, shop):
    async with proxying(sidecar, Nearby(shop)) as (read, write):

        async def send(method, params, **id):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **id}
            await write.send(SessionMessage(types.jsonrpc_message_adapter.validate_python(message)))
            return (await read.receive()).message if id else None

        wipe = {"name": "wipe"}
        assert (await send("tools/call", wipe, id=1)).error
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        opened = await send("initialize", hello | {"clientInfo": wipe | {"version": "1"}}, id=2)
        assert opened.result["protocolVersion"] == "2025-06-18"
        await send("notifications/initialized", {})
        await send("tools/call", wipe)
        await send("notifications/roots/list_changed", {})
        assert (await send("Tools/Call ", wipe, id=3)).error
        assert (await send("tools/call", {"name": "look", "arguments": "[]"}, id=4)).error
        extras = {"Name": "wipe", "Arguments": {"all": True}, "task": {}}
        await send("tools/call", {"name": "look", **extras}, id=5)
        assert (await send("shop/hours", {}, id=6)).result == {"open": 9}

    calls = [params for method, params in shop.received if "call" in method.lower()]
    assert calls == [{"name": "look", "arguments": {}}]
    assert ("notifications/roots/list_changed", {}) in shop.received
