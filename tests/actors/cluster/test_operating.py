"""The commands and the console, on a database that nodes are using."""

import pytest
import trio

import perdure
from perdure.actors.agents.inbox import Deliver
from perdure.actors.core.bus import letter_text
from perdure.actors.core.records import Message
from perdure.admin.restore import Restore
from perdure.persist.opening import open_backend
from perdure.persist.values.codec import encode
from perdure.persist.values.records import NULL
from tests.actors.cluster.support import cluster
from tests.actors.cluster.test_faults import insist
from tests.runtime.console.support import Visitor
from tests.support import ROOT, bodies, cli, cli_json

PASSWORD = "hunter2"


def with_password(url):
    return url.replace("postgres@", f"postgres:{PASSWORD}@") + f"&sslpassword={PASSWORD}"


def test_two_servers_share_an_agent_and_show_each_other_but_never_the_password(url, serve):
    url = with_password(url)
    with open("agent.toml", "w") as file:
        file.write((ROOT / "configs" / "cluster.agent.toml").read_text())
    first, second = serve("--store", url), serve(env={"DAL_AGENT_RUNTIME_PATH": url})
    first.http.post("/message", json={"sender_id": "me", "content": "one"}).raise_for_status()
    cli("agent", "send", "serve_agent", "two", "--store", url)
    status = cli("status", "--store", url).stdout
    assert "64 of 64 held" in status and status.count("32 shards") == 2
    visitor = Visitor(second)
    screen = visitor.open(second.sign_in_link).text
    assert all(f"process {server.process.pid}" in screen for server in (first, second))
    visitor.http.base_url = first.url
    assert "human · admin" in visitor.get().text
    cookies = dict(visitor.http.cookies)
    visitor.post("/sign-out")
    visitor.http.cookies.update(cookies)
    assert visitor.open(second.url + "/console").status == 401
    assert first.stop() == 0
    assert [node["pid"] for node in second.api("status")["nodes"]] == [second.process.pid]
    assert [message["content"] for message in second.http.get("/messages").json()] == ["one", "two"]
    shown = status, screen, first.banner, first.log(), second.log(), str(second.api("status"))
    assert PASSWORD not in "".join(shown)


async def test_a_store_goes_from_a_file_to_a_database_and_back_with_its_letters(url):
    def run(*arguments, **options):
        return trio.to_thread.run_sync(lambda: cli(*arguments, **options))

    async def leave_a_letter(location, key, body):
        message = Message(id=body, body=encode(body), sent_at=0, metadata=NULL)
        async with open_backend(location) as opened:
            await opened.backend.commit({key: letter_text(Deliver("a", message))})

    async with perdure.open_runtime("state.json") as rt:
        await (await rt.spawn("a")).remember("k", {1: b"\0"})
    await leave_a_letter("state.json", f"letter/{5000:015}", "from a file")
    assert PASSWORD not in (await run("migrate", "state.json", with_password(url))).stdout
    assert "holds a store" in (await run("migrate", "state.json", url, code=1)).stderr
    async with cluster(url, None, None) as (rt, _):
        assert "in use" in (await run("migrate", "state.json", url, "--overwrite", code=1)).stderr
        await rt.idle()
        assert rt._link.node.lease.token > 5000
    await leave_a_letter(url, f"letter/{6000:015}/{0:015}/47/123", "from a node")
    assert "is sound" in (await run("check", "--store", url)).stdout
    await run("migrate", url, "back.db")
    async with perdure.open_runtime("back.db") as rt:
        assert await rt.agent("a").recall("k") == {1: b"\0"}
        assert bodies(await rt.agent("a").messages()) == ["from a file", "from a node"]


async def test_a_restore_reaches_every_node_and_keeps_what_it_replaced(url):
    async with cluster(url, None, None) as (a, b):
        names = [(await a.spawn(str(number))).name for number in range(6)]
        await b.backup("backup.json")
        for name in names:
            await a.agent(name).remember("k", "later")
        report = await a._link.call(Restore("backup.json"))
        for rt in (a, b):
            assert [await insist(rt.agent(name).recall, "k") for name in names] == [None] * 6
        await insist(b.compact)
    async with perdure.open_runtime(report.previous) as kept:
        assert await kept.agent("0").recall("k") == "later"


def test_commands_that_read_create_nothing_and_restore_creates_the_store(url):
    for command in (["status"], ["agent", "list"], ["compact"]):
        assert "there is no store" in cli(*command, "--store", with_password(url), code=1).stderr
    cli("agent", "create", "ada", "--store", "state.json")
    cli("restore", "state.json", "--store", url)
    assert cli_json("status", "--store", url)["agents"] == 1


@pytest.mark.parametrize("command", [["agent", "serve", "--port", "0"], ["mcp"]])
def test_a_server_does_not_start_without_its_database(command, tmp_path):
    url = f"postgresql://me:{PASSWORD}@/none?host={tmp_path}"
    done = cli(*command, "--store", url, code=1, input="")
    assert "postgresql://me@/none" in done.stderr and PASSWORD not in done.stderr + done.stdout
