"""Several processes on one store."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import trio

import perdure
from perdure.actors.agents.inbox import ListMessages, Send
from perdure.actors.agents.spawning import Spawn
from perdure.actors.queues.tasks import Assign, WaitForTask
from perdure.actors.turns.cancelling import Cancel
from perdure.admin.status import GetStatus
from perdure.links.http import HttpLink
from perdure.mcp.server import NOT_DURABLE
from perdure.opening import shared
from perdure.opening.engine import start_engine
from perdure.opening.shared import shared_link, take_engine
from perdure.persist.values.codec import encode
from perdure.settings import Settings
from tests.runtime.mcp.support import Piped, answers, initialize, texts, tool_call
from tests.support import cli, outcome_of

AGENTS = ["mcp", "--tools", "agents", "--store", "state.json"]
SETTINGS = Settings(runtime_path="state.json")


def holder_among(servers):
    pid = json.loads(servers[0].call("status")[0])["pid"]
    return next(server for server in servers if server.process.pid == pid)


def test_z15_servers_see_each_others_writes_and_outlive_each_holder():
    with ExitStack() as stack:
        servers = [stack.enter_context(Piped(*AGENTS)) for _ in range(3)]
        for server in servers:
            server.ask(initialize())
            server.call("spawn", agent="ada")
        expected = []

        for end in (lambda holder: holder.process.kill(), Piped.close):
            servers.remove(holder := holder_among(servers))
            for server in servers:
                entries = [f"{len(expected) + n}" for n in range(100)]
                expected += entries
                server.send(
                    *(tool_call(1, "append", agent="ada", log="l", value=e) for e in entries)
                )
            assert texts(servers[0].receive()) == ["ok"]
            end(holder)
            for server in servers:
                left = 99 if server is servers[0] else 100
                assert [texts(server.receive()) for _ in range(left)] == [["ok"]] * left
            for server in servers:
                log = json.loads(server.call("read_log", agent="ada", log="l")[0])
                assert sorted(log) == sorted(expected)

        assert servers[0].close() == []
    assert not list(Path().glob("*.wal"))


def test_a_server_takes_the_store_from_busy_clients_and_they_take_it_back(serve):
    with Piped(*AGENTS) as waiter, Piped(*AGENTS) as first, Piped(*AGENTS) as second:
        for client in (waiter, first, second):
            client.ask(initialize())
            client.call("spawn", agent="ada")
        [task] = map(json.loads, waiter.call("assign", to="ada", body=1))
        waiter.send(tool_call(2, "wait_for_task", task_id=task, timeout=300))
        written = []
        with ThreadPoolExecutor(1) as pool:
            starting = pool.submit(serve, "--store", "state.json")
            while not starting.done():
                for client in (first, second):
                    client.call("append", agent="ada", log="l", value=len(written))
                    written.append(len(written))
        server = starting.result()
        assert json.loads(first.call("status")[0])["pid"] == server.process.pid
        assert server.api("read_log", agent="ada", log="l") == written
        server.api("cancel", task_id=task)
        assert json.loads(texts(waiter.receive())[0])["status"] == "cancelled"
        refused = cli("agent", "serve", "--port", "0", "--store", "state.json", code=1)
        assert f"process {server.process.pid}" in refused.stderr
        assert server.stop() == 0
        assert json.loads(first.call("read_log", agent="ada", log="l")[0]) == written


async def test_calls_in_flight_outlast_a_holder_that_steps_aside():
    async with shared_link(SETTINGS) as link, trio.open_nursery() as nursery:
        await link.call(Spawn("ada"))
        task, results = await link.call(Assign("ada", encode(1))), {}
        nursery.start_soon(outcome_of, results, "wait", link.call(WaitForTask(task)))
        sent = []

        async def keep_sending():
            while not results:
                sent.append(await link.call(Send("ada", encode(1))))
            done.set()

        done = trio.Event()
        nursery.start_soon(keep_sending)
        async with take_engine(SETTINGS, degrade=False) as running:
            await link.call(Cancel(task))
            await done.wait()
            assert [m.id for m in await running.link.call(ListMessages("ada"))] == sent
        assert results["wait"].status == "cancelled"


async def test_a_write_whose_answer_was_lost_is_applied_once(monkeypatch):
    deliver, losses = HttpLink.call, [ConnectionResetError()]

    async def lose_an_answer(link, op):
        result = await deliver(link, op)
        if isinstance(op, Send) and losses:
            raise perdure.OutcomeUnknown("lost") from losses.pop()
        return result

    monkeypatch.setattr(HttpLink, "call", lose_an_answer)
    async with start_engine(SETTINGS), shared_link(SETTINGS) as link:
        await link.call(Spawn("ada"))
        sent = await link.call(Send("ada", encode("once")))
        assert not losses
        assert [message.id for message in await link.call(ListMessages("ada"))] == [sent]
        with pytest.raises(perdure.NotFound):
            await link.call(Send("nobody", encode(1)))


async def test_concurrent_calls_take_over_once(store):
    settings = Settings(runtime_path=str(store))

    async def hold(task_status):
        with trio.CancelScope() as scope:
            async with start_engine(settings):
                task_status.started(scope)
                await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        holding = await nursery.start(hold)
        async with shared_link(settings) as link:
            holding.cancel()
            async with trio.open_nursery() as calls:
                for n in range(10):
                    calls.start_soon(link.call, Spawn(f"agent{n}"))
            assert (await link.call(GetStatus())).agents == 10


async def test_a_holder_with_no_socket_is_named(monkeypatch):
    monkeypatch.setattr(shared, "PATIENCE_S", 0.1)
    async with start_engine(Settings(runtime_path="state.json", control_socket=False)):
        with pytest.raises(perdure.StoreLocked, match="does not answer on its socket"):
            async with shared_link(SETTINGS):
                pytest.fail("it was opened")


async def test_a_damaged_store_is_set_aside_unless_strict():
    Path("state.json").write_text("{ damaged")
    with pytest.raises(perdure.StoreDamaged):
        async with shared_link(Settings(runtime_path="state.json", strict=True)):
            pytest.fail("it was opened")
    async with shared_link(SETTINGS) as link:
        (kept,) = (await link.call(GetStatus())).set_aside
    assert Path(kept).read_text() == "{ damaged"


def test_writes_to_a_newer_store_are_marked_as_not_durable():
    Path("state.json").write_text(newer := '{"version": 99}')
    calls = tool_call(1, "spawn", agent="ada"), tool_call(2, "list_agents")
    with Piped(*AGENTS) as holder:
        holder.ask(initialize())
        assert holder.call("spawn", agent="bo")[1:] == [NOT_DURABLE]
        write, read = answers(AGENTS, *calls)
        assert (texts(write)[1:], texts(read)[1:]) == ([NOT_DURABLE], [])
        assert holder.close() == []
    assert "version" in cli(*AGENTS, "--strict", code=1, input="").stderr
    assert Path("state.json").read_text() == newer
