"""Each era of client with each era of server, in one process, against a real sidecar."""

import asyncio
import json

import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from tests.mcp.helpers import (
    ERAS,
    approved,
    said,
    state,
    until,
)

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::UserWarning")]
every_pairing = pytest.mark.parametrize(
    ("client_era", "server_era"), [(client, server) for client in ERAS for server in ERAS]
)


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
