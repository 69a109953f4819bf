"""The `pages` tools and resources, through the official client."""

import ast
import json

import anyio
import pytest
from mcp.shared.exceptions import MCPError

from perdure.links.catalog import OPERATIONS
from perdure.server.tool_sets import load_tool_sets
from perdure.settings import TOOL_SETS
from tests.runtime.compat.agent_hub.test_routes import ADMIN, MIB, new_token, version_of
from tests.runtime.mcp.support import answers, over_http, over_stdio, texts, tool_call
from tests.support import ROOT, Server

PAGE = {"path": "/fs/a.md", "store": "project"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "agent.toml").write_text(f"[agent]\nproject_quota = {MIB}\n")
    served = Server("--store", "state.json", env={"PERDURE_ADMIN_TOKEN": ADMIN}, cwd=folder)
    yield served
    served.kill()


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def connect(server, name):
    """With a token that has the test's name, for the one project of that name."""
    token = new_token(server, name, projects=[name])
    return lambda: over_http(server, token)


async def call(client, tool, /, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, texts(result)
    assert [*map(json.loads, texts(result))] == [result.structured_content]
    return result.structured_content


async def refusal(client, tool, /, **arguments):
    found = await call(client, tool, fails=True, **arguments)
    assert found.keys() == {"code", "message", "retryable", "details"}
    return found["code"]


async def test_a_page_is_written_found_deleted_and_restored(connect, name):
    one = {"version": version_of("one walrus")}
    async with connect() as client:
        put = await call(client, "brain_put", **PAGE, content="one walrus", session="impostor")
        assert put.pop("lint")
        assert put == {"ok": True, **PAGE, **one, "size_bytes": 10, "warnings": []}
        page = await call(client, "brain_get", **PAGE, version=None)
        assert page == {**PAGE, **one, "content": "one walrus", "size_bytes": 10}
        listed = await call(client, "brain_list", store="project")
        assert listed["entries"] == [{"path": "/fs/a.md", "type": "file", "size_bytes": 10}]

        found = await call(client, "search", query="Walrus", type="kb")
        (group,) = found["groups"]
        assert (found["count"], found["truncated"], group["kind"]) == (1, False, "kb")
        assert (group["hits"][0]["project_id"], group["hits"][0]["ref_id"]) == (name, "/fs/a.md")

        for _ in "12":
            deleted = await call(client, "brain_delete", **PAGE, idempotency_key="k")
            assert deleted == {"ok": True, **PAGE}
        old = await call(client, "brain_get", **PAGE, **one)
        assert (old["current"], old["actor"]) == (False, name)
        restore = {"path": "/fs/a.md", "if_version": "absent"}
        assert (await call(client, "brain_revert", **restore, **one))["changed"] is True
        history = await call(client, "brain_history", path="/fs/a.md")
    rows = history.pop("versions")
    assert [row["summary"] for row in rows] == ["restored", "deleted", "created"]
    paging = {"total": 3, "next_before": None, "truncated": False}
    assert history == {**PAGE, "current_version": one["version"], **paging}


async def test_each_refusal_has_its_own_code(connect):
    async with connect() as client:
        current = (await call(client, "brain_put", **PAGE, content="one"))["version"]
        stale = await call(client, "brain_put", fails=True, **PAGE, content="", if_version="absent")
        assert (stale["code"], stale["details"]) == ("conflict", {"current_version": current})
        for changes, code in [
            ({"content": "x" * (MIB + 1)}, "payload_too_large"),
            ({"content": "x" * (MIB + 1), "store": "session"}, "payload_too_large"),
            ({"content": "x" * MIB}, "project_full"),
            ({"path": "a.md"}, "invalid_argument"),
            ({"path": "/kv/a"}, "invalid_argument"),
            ({"store": None}, "invalid_argument"),
            ({"ifversion": "absent"}, "invalid_argument"),
            ({"store": "session", "if_version": "absent"}, "invalid_argument"),
        ]:
            assert await refusal(client, "brain_put", **PAGE | {"content": ""} | changes) == code
        for tool, arguments, reason in [
            ("search", {"query": "a", "type": "brain"}, "only pages"),
            ("brain_history", PAGE | {"store": "session"}, "keeps no versions"),
            ("brain_revert", PAGE | {"store": "session", "version": current}, "keeps no versions"),
            ("brain_get", {"path": "/fs/a.md", "version": current}, "keeps no versions"),
        ]:
            assert reason in (await call(client, tool, fails=True, **arguments))["message"]
        assert (await call(client, "brain_history", **PAGE))["total"] == 1


async def test_the_session_store_is_the_memory_of_the_tokens_agent(server, connect, name):
    draft = {"path": "/fs/notes/a.md", "store": "session"}
    async with connect() as client:
        assert (await call(client, "brain_list"))["entries"] == []
        assert await refusal(client, "brain_get", **draft) == "not_found"
        await call(client, "brain_put", **draft, content="é", session="other")
        await call(client, "brain_put", path="/kv/step", store="session", content="3")
        server.api("spawn", agent=name, kind="manual")
        assert server.api("read_memory", agent=name) == {"/fs/notes/a.md": "é", "/kv/step": "3"}
        assert "other" not in [agent["name"] for agent in server.api("list_agents")]

        assert (await call(client, "brain_get", path=draft["path"]))["version"] == version_of("é")
        for path, entry in [
            ("/fs", {"path": "/fs/notes", "type": "dir", "size_bytes": 0}),
            ("/fs/notes/", {"path": "/fs/notes/a.md", "type": "file", "size_bytes": 2}),
            ("/kv", {"path": "/kv/step", "type": "file", "size_bytes": 1}),
        ]:
            assert (await call(client, "brain_list", path=path))["entries"] == [entry]

        await call(client, "brain_promote", from_path=draft["path"], to_path="/fs/a.md", tags=["x"])
        content = (await call(client, "brain_get", **PAGE))["content"]
        assert content == f"---\ntags:\n- x\nsources:\n- agent:{name}/fs/notes/a.md\n---\né"
        await call(client, "brain_delete", **draft)
        assert await refusal(client, "brain_delete", **draft) == "not_found"


async def test_with_no_token_the_call_or_the_flags_name_the_agent_and_the_project():
    flags = ("--tools", "agents,pages", "--agent", "ada", "--project", "lab")
    async with over_stdio("mcp", *flags) as client:
        await call(client, "brain_put", **PAGE, content="one")
        await call(client, "brain_put", **PAGE, content="two", session="bo")
        history = await call(client, "brain_history", **PAGE, project_id="lab")
        assert [row["actor"] for row in history["versions"]] == ["bo", "ada"]
        await call(client, "brain_put", path="/fs/a.md", store="session", content="mine")
        assert await refusal(client, "brain_get", path="/fs/a.md", session="bo") == "not_found"
        memory = await client.call_tool("read_memory", {"agent": "ada"})
        assert json.loads(texts(memory)[0]) == {"/fs/a.md": "mine"}


def test_the_defaults_need_no_flags_and_a_lone_surrogate_is_refused():
    *refused, _, history = answers(
        ["mcp", "--tools", "pages"],
        tool_call(1, "brain_put", path="/fs/\ud800", store="project", content=""),
        tool_call(2, "brain_put", path="/fs/a.md", store="session", content="\ud800"),
        tool_call(3, "brain_put", **PAGE, content="one"),
        tool_call(4, "brain_history", **PAGE, project_id="default"),
    )
    assert [json.loads(texts(each)[0])["code"] for each in refused] == ["invalid_argument"] * 2
    assert history["result"]["structuredContent"]["versions"][0]["actor"] == "mcp"


async def test_a_token_for_one_project_sees_no_other(server, connect, name):
    server.api("page_put", project="secret", path="a.md", content="narwhal")
    server.api("page_put", project=name, path="crème #1?.md", content="# Narwhal")
    uri = f"agenthub://kb/{name}/cr%C3%A8me%20%231%3F.md"
    async with connect() as client:
        for tool, more in [
            ("brain_get", {}),
            ("brain_history", {}),
            ("brain_put", {"content": ""}),
        ]:
            assert await refusal(client, tool, **PAGE, **more, project_id="secret") == "not_found"
        assert (await call(client, "search", query="narwhal", project_id="secret"))["groups"] == []
        (group,) = (await call(client, "search", query="narwhal", scope="global"))["groups"]
        assert [hit["project_id"] for hit in group["hits"]] == [name]

        listed = (await client.list_resources()).resources
        assert [(r.uri, r.name) for r in listed if "agenthub" in r.uri] == [(uri, "Narwhal")]
        (page,) = (await client.read_resource(uri)).contents
        assert (page.text, page.mime_type) == ("# Narwhal", "text/markdown")
        with pytest.raises(MCPError, match="no project named 'secret'"):
            await client.read_resource("agenthub://kb/secret/a.md")
    async with over_http(server) as client:
        assert (await call(client, "search", query="narwhal", scope="global"))["count"] == 2


async def test_resources_are_listed_in_parts_across_projects(server):
    pages = [(project, f"{n:03}.md") for project in ("big", "bigger") for n in range(260)]
    for project, path in pages:
        server.api("page_put", project=project, path=path, content="")
    async with over_http(server, new_token(server, "lister", projects=["big", "bigger"])) as client:
        (template,) = (await client.list_resource_templates()).resource_templates
        first = await client.list_resources()
        rest = await client.list_resources(cursor=first.next_cursor)
    assert template.uri_template == "agenthub://kb/{project_id}/{+path}"
    uris = [r.uri for r in first.resources + rest.resources if "agenthub" in r.uri]
    assert uris == [f"agenthub://kb/{project}/{path}" for project, path in pages]
    assert rest.next_cursor is None


async def test_a_read_only_token_reads_and_cannot_write(server):
    server.api("page_put", project="default", path="a.md", content="one")
    async with over_http(server, new_token(server, "reader", role="read-only")) as client:
        listed = {tool.name for tool in (await client.list_tools()).tools if "brain" in tool.name}
        assert listed == {"brain_get", "brain_list", "brain_history"}
        assert (await call(client, "brain_get", **PAGE))["content"] == "one"
        assert await refusal(client, "brain_put", **PAGE, content="two") == "forbidden"


async def test_of_twenty_writers_on_one_version_one_wins(connect):
    results = []

    async def write(client, content):
        guarded = PAGE | {"content": content, "if_version": version_of("start")}
        results.append((await client.call_tool("brain_put", guarded)).structured_content)

    async with connect() as client:
        await call(client, "brain_put", **PAGE, content="start")
        async with anyio.create_task_group() as group:
            for number in range(20):
                group.start_soon(write, client, str(number))
    (winner,) = [result["version"] for result in results if "ok" in result]
    losers = [result["details"] for result in results if "ok" not in result]
    assert losers == [{"current_version": winner}] * 19


def test_no_tool_of_any_set_can_purge_replay_or_delete_a_project():
    barred = [OPERATIONS[name] for name in ("page_purge", "page_replay", "project_delete")]
    words = {word for op in barred for word in (op.__name__, op.spec.name)} | {"purging", "purge"}
    tools = [tool for each in load_tool_sets(TOOL_SETS) for tool in each.tools]
    assert not {tool.name for tool in tools} & words
    assert {op.spec.role for op in barred} == {"admin"}
    assert [tool.name for tool in tools if tool.role == "admin"] == ["rewind"]
    # Nor does the code behind them name one, as a class, a method or a key of the catalog.
    for source in [*ROOT.glob("runtime/mcp/**/*.py"), *ROOT.glob("runtime/compat/zpm/**/*.py")]:
        nodes = ast.walk(ast.parse(source.read_text(encoding="utf-8")))
        named = {value for node in nodes for value in vars(node).values() if type(value) is str}
        assert not named & words, source
