"""The official client over both transports, and what guards `/mcp`."""

import json
import signal
import subprocess
import sys
from functools import partial

import click
import jsonschema
import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from perdure.cli import main
from perdure.server.tool_sets import load_tool_sets
from perdure.settings import TOOL_SETS
from tests import support
from tests.runtime.mcp.support import initialize, over_http, over_stdio, request, texts, tool_call
from tests.support import ROOT, Server

ADMIN = "an-admin-token-for-tests"
ACCEPT = {"Accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    served = Server("--store", "state.json", env={"PERDURE_ADMIN_TOKEN": ADMIN}, cwd=folder)
    served.store = folder / "state.json"
    yield served
    served.kill()


@pytest.fixture(params=["auto", "legacy"])
def mode(request):
    """With no session, as the official client prefers, and with one."""
    return request.param


@pytest.fixture(params=["stdio", "http"])
def connect(request, server, mode):
    """On stdio it goes through the socket of the server, which holds the store."""
    if request.param == "http":
        connect = partial(over_http, server, mode=mode)
    else:
        connect = partial(over_stdio, "mcp", "--store", server.store, mode=mode)
    connect.is_admin = request.param == "stdio"
    return connect


async def call(client, name, /, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, texts(result)
    (text,) = texts(result)
    return text if text == "ok" else json.loads(text)


def open_session(server):
    opened = server.http.post("/mcp", json=initialize(), headers=ACCEPT)
    return ACCEPT | {"Mcp-Session-Id": opened.headers["mcp-session-id"]}


async def test_the_official_client_uses_memory_messages_and_tasks(connect, mode, tmp_path):
    ada = tmp_path.name
    async with connect() as client:
        assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        listed = [tool.name for tool in (await client.list_tools()).tools]
        tools = [tool for each in load_tool_sets(TOOL_SETS) for tool in each.tools]
        assert listed == [tool.name for tool in tools if connect.is_admin or tool.role != "admin"]

        assert (await call(client, "spawn", agent=ada, kind="manual"))["name"] == ada
        assert await call(client, "remember", agent=ada, key="k", value={"é": [1, None]}) == "ok"
        assert await call(client, "recall", agent=ada, key="k") == {"k": {"é": [1, None]}}

        sent = [await call(client, "send", to=ada, body=1, idempotency_key="a") for _ in range(2)]
        assert [m["id"] for m in await call(client, "take_messages", agent=ada)] * 2 == sent

        task = await call(client, "assign", to=ada, body="sum", priority="high")
        assert await call(client, "wait_for_task", task_id=task, timeout=0) is None
        assert await call(client, "cancel", task_id=task) is True
        assert (await call(client, "wait_for_task", task_id=task))["status"] == "cancelled"

        for name, arguments, reason in [
            ("recall", {"agent": "nobody", "key": "k"}, "NotFound"),
            ("recall", {"agent": ada, "key": 3}, "key"),
            ("recall", {"agent": ada, "key": "k", "lease": "x"}, "lease"),
            ("send", {"to": ada, "body": 1, "priorty": "high"}, "priorty"),
            ("wait_for_task", {"task_id": task, "timeout": 301}, "300 seconds"),
        ]:
            refused = await client.call_tool(name, arguments)
            assert refused.is_error and reason in texts(refused)[0]


def test_z16_every_tool_has_a_real_schema_of_its_own():
    tools = [tool for each in load_tool_sets(TOOL_SETS) for tool in each.tools]
    schemas = {tool.name: dict(tool.input_schema) for tool in tools}
    assert len(schemas) == len(tools)
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    assert schemas["remember"]["required"] == ["agent", "key", "value"]
    assert "high" in schemas["assign"]["properties"]["priority"]["enum"]
    assert list(schemas["recall"]["properties"]) == ["agent", "key"]


async def test_a_token_sees_and_calls_only_the_tools_of_its_role(server):
    created = server.http.post(
        "/api/v1/create_token",
        json={"name": "reader", "role": "read-only"},
        headers={"Authorization": f"Bearer {ADMIN}"},
    )
    async with over_http(server, created.json()["result"]) as client:
        listed = {tool.name for tool in (await client.list_tools()).tools}
        assert "recall" in listed and "remember" not in listed
        refused = await client.call_tool("spawn", {"agent": "intruder"})
        assert refused.is_error and "member role" in texts(refused)[0]
        assert "intruder" not in [agent["name"] for agent in await call(client, "list_agents")]


async def test_an_approver_has_two_tools_and_only_an_admin_rewinds(server, mode):
    created = server.http.post(
        "/api/v1/create_token",
        json={"name": mode, "role": "approver"},
        headers={"Authorization": f"Bearer {ADMIN}"},
    )
    server.api("send", to=(agent := f"asks {mode}"), body=1, kind="manual")
    wait = {"kind": "approval", "name": "approval", "request": "May I?", "notes": {}}
    server.api("commit", agent=agent, lease=server.api("claim", agent=agent)["lease"], wait=wait)
    async with over_http(server, created.json()["result"], mode=mode) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {
            "list_approvals",
            "decide",
        }
        assert not (await client.list_resources()).resources + (await client.list_prompts()).prompts
        with pytest.raises(MCPError, match="only list and decide"):
            await client.read_resource("prolog://knowledge_base/dump")
        assert (await client.call_tool("list_agents", {})).is_error
        [approval] = await call(client, "list_approvals", agent=agent)
        await call(client, "decide", id=approval["id"], approved=True, by="the boss")
        again = await client.call_tool("decide", {"id": approval["id"], "approved": False})
        assert again.is_error and f"already approved by {mode}" in texts(again)[0]
    async with over_http(server, mode=mode) as member, over_http(server, ADMIN, mode=mode) as admin:
        assert (
            "admin role" in texts(await member.call_tool("rewind", {"agent": agent, "seq": 1}))[0]
        )
        assert await call(admin, "rewind", agent=agent, seq=1) == "ok"


@pytest.mark.parametrize(
    ("header", "status"),
    [
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Host": "elsewhere.example"}, 403),
        ({"Authorization": "Bearer unknown"}, 401),
        ({"X-Forwarded-For": "192.0.2.1"}, 401),
    ],
)
def test_the_guard_checks_every_request_of_a_session(server, header, status):
    headers = open_session(server) | header
    assert server.http.post("/mcp", json=request(1, "ping"), headers=headers).status_code == status


def test_a_session_lasts_from_initialize_until_it_is_deleted(server):
    ping, headers = request(1, "ping"), open_session(server)
    assert server.http.post("/mcp", json=ping, headers=ACCEPT).status_code == 400
    assert server.http.get("/mcp", headers=headers).status_code == 405
    assert server.http.post("/mcp", json=ping, headers=headers).status_code == 200
    assert server.http.delete("/mcp", headers=headers).status_code == 200
    assert server.http.post("/mcp", json=ping, headers=headers).status_code == 404
    assert "Traceback" not in server.log()


async def test_each_client_has_its_own_state_roots_and_model(serve, mode, monkeypatch):
    monkeypatch.setattr(support, "PERDURE", [sys.executable, "-m", "tests.runtime.mcp.probe"])
    server = serve("--no-persist", "--tools", "agents", env={"PYTHONPATH": str(ROOT)})

    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///a")])

    async def sample(context, params):
        return types.CreateMessageResult(
            role="assistant", model="m", content=types.TextContent(text="because")
        )

    other = types.Implementation(name="other", version="1") if mode == "auto" else None
    async with (
        over_http(
            server, mode=mode, list_roots_callback=list_roots, sampling_callback=sample
        ) as first,
        over_http(server, mode=mode, client_info=other) as second,
    ):
        noted = [
            texts(await client.call_tool("note", {"text": text}))
            for client, text in ((first, "a"), (second, "b"), (first, "c"))
        ]
        assert noted == [["a"], ["b"], ["a", "c"]]
        assert [await call(c, "roots") for c in (first, second)] == [[["file:///a", None]], []]
        assert [await call(c, "sample") for c in (first, second)] == ["because", None]


@pytest.mark.parametrize("revision", ["1999-01-01", "nonsense", ""])
def test_an_unknown_revision_is_refused(server, revision):
    header = {"MCP-Protocol-Version": revision}
    session = open_session(server) | header
    assert server.http.post("/mcp", json=initialize(), headers=ACCEPT | header).status_code == 400
    assert server.http.post("/mcp", json=request(1, "ping"), headers=session).status_code == 400
    assert server.http.delete("/mcp", headers=session).status_code == 400


async def test_the_official_client_outlives_a_restart_and_a_page_can_read_its_session(serve):
    flags = "--tools", "agents", "--allow-origin", "https://app.example"
    server = serve(*flags)
    opened = server.http.post(
        "/mcp", json=initialize(), headers=ACCEPT | {"Origin": "https://app.example"}
    )
    assert "Mcp-Session-Id" in opened.headers["access-control-expose-headers"]
    async with over_http(server) as client:
        await call(client, "spawn", agent="ada")
        server.kill()
        serve(*flags, "--port", server.port)
        assert (await call(client, "get_agent", agent="ada"))["name"] == "ada"


async def test_tools_say_whether_they_destroy_and_whether_they_reach_out(server):
    async with over_http(server, ADMIN) as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
    assert [name for name, hint in hints.items() if hint.open_world_hint is not False] == [
        "explain_error"
    ]
    harmless = {name for name, hint in hints.items() if hint.destructive_hint is False}
    assert {
        "recall",
        "search",
        "send",
        "append",
        "fork",
        "signal",
        "remember_fact",
        "knowledge_base_assert",
    } <= harmless
    for name in ("remember", "take_messages", "brain_put", "upsert_fact", "knowledge_base_load"):
        assert hints[name].destructive_hint is True
    for name in ("rewind", "decide", "cancel_message", "set_limit", "trim_log"):
        assert hints[name].destructive_hint is True


def test_a_shutdown_answers_a_wait_in_flight(serve):
    server = serve("--no-persist", "--tools", "agents")
    headers = open_session(server)
    listed = server.http.post("/mcp", json=request(1, "tools/list"), headers=headers).text
    assert '"remember"' in listed and '"remember_fact"' not in listed
    spawned = server.http.post("/mcp", json=tool_call(2, "spawn", agent="ada"), headers=headers)
    assert "Not durable" in spawned.text

    wait = tool_call(
        3, "wait_for_task", task_id=server.api("assign", to="ada", body=1), timeout=300
    )
    with server.http.stream("POST", "/mcp", json=wait, headers=headers) as waiting:
        server.process.send_signal(signal.SIGTERM)
        assert b"the server is stopping" in waiting.read()
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log()


def test_the_sdk_is_not_loaded_until_it_is_needed():
    script = "import sys, perdure.cli, perdure.server.serve, perdure.mcp.stdio; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"mcp", "mcp_types", "pydantic"} & set(loaded)


@pytest.mark.parametrize("name", ["mcp", "mcp-zpm", "mcp-swipl"])
def test_a_client_entry_is_a_valid_command(name):
    (entry,) = json.loads((ROOT / "configs" / f"{name}.json").read_text())["mcpServers"].values()
    command, arguments = main, entry["args"]
    while isinstance(command, click.Group):
        command, arguments = command.get_command(None, arguments[0]), arguments[1:]
    assert entry["command"] == "perdure"
    assert command.make_context(name, arguments).command.name in ("mcp", "serve")
