"""Nodes that die or freeze, hints that are lost, and a database that goes away."""

import os
import signal
import socket
import sys

import anyio
import psycopg
import pytest
import trio

import perdure
from perdure.actors.cluster.node import ClusterNode
from perdure.actors.turns.cancelling import _Revoke
from perdure.actors.turns.claim import Claim
from perdure.chaos.postgres import scratch_postgres
from perdure.persist.postgres import transport
from perdure.persist.postgres.lease import Lease
from tests.actors.cluster.support import cluster, name_on, node_of, sql
from tests.support import bodies, cli_json, outcome_of, until

TROUBLE = (perdure.StoreUnavailable, perdure.OutcomeUnknown)


async def insist(call, *arguments):
    with anyio.fail_after(60):
        while True:
            try:
                return await call(*arguments)
            except TROUBLE:
                await anyio.sleep(0.02)


async def test_a_deposed_node_that_has_not_heard_of_it_neither_writes_nor_reads(url, monkeypatch):
    monkeypatch.setattr(Lease, "hurry", lambda self: None)
    for attempt in ("recall", "remember"):
        async with perdure.open_runtime(url, node_lease=600) as stale:
            agent = await stale.spawn("a")
            await agent.remember("k", "old")
            sql(url, "DELETE FROM perdure_nodes")
            async with perdure.open_runtime(url) as heir:
                await heir.agent("a").remember("k", "new")
                with pytest.raises(TROUBLE, match="lease"):
                    await getattr(agent, attempt)("k", "stale")
                assert await heir.agent("a").recall("k") == "new"


async def test_a_frozen_process_loses_its_shards_and_comes_back_with_nothing_stale(url, serve):
    with open("agent.toml", "w") as file:
        file.write("[agent]\nnode_lease = 1\n")
    frozen = serve("--store", url)
    frozen.api("remember", agent="serve_agent", key="k", value="old")
    frozen.process.send_signal(signal.SIGSTOP)
    with socket.create_connection(("127.0.0.1", frozen.port)) as early:
        early.sendall(
            b"GET /api/v1/read_memory?agent=serve_agent HTTP/1.0\r\nHost: localhost\r\n\r\n"
        )
        async with perdure.open_runtime(url, node_lease=6) as heir:
            await heir.agent("serve_agent").remember("k", "new")
            assert len((await heir.status()).nodes) == 1
            frozen.process.send_signal(signal.SIGCONT)
            reply = await trio.to_thread.run_sync(early.makefile("rb").read)
            assert b" 503 " in reply or b'"new"' in reply, reply
            await until(lambda: len(node_of(heir).shards) == 32)


async def test_the_turns_that_a_dead_node_had_borrowed_are_run_again(url):
    script = (
        "import perdure, sys, trio\n"
        "async def main():\n"
        "    async with perdure.open_runtime(sys.argv[1], take_shards=False) as rt:\n"
        "        async with rt.agent('a').turn():\n"
        "            print(flush=True)\n"
        "            await trio.sleep_forever()\n"
        "trio.run(main)"
    )
    async with perdure.open_runtime(url, retry_delay=0.01) as rt:
        await rt.send((await rt.spawn("a")).name, "job")
        child = await trio.lowlevel.open_process([sys.executable, "-c", script, url], stdout=-1)
        assert await child.stdout.receive_some()
        child.kill()
        await child.wait()
        async with rt.agent("a").turn(timeout=20) as turn:
            assert (turn.body, turn.attempt) == ("job", 2)


async def test_everything_arrives_with_no_notification_and_with_no_listener(url, monkeypatch):
    async with cluster(url, None, None) as (a, b):
        near, far = [await a.spawn(name_on(rt)) for rt in (a, b)]
        monkeypatch.setattr(transport, "_SEND", transport._SEND.replace("'perdure_'", "'nobody_'"))
        listeners = [node_of(rt)._transport._listener._connection.info.backend_pid for rt in (a, b)]
        for body in ("unhinted", "unheard"):
            await a.send(near.name, None)
            async with near.turn() as turn:
                turn.send(far.name, body)
            sql(url, "SELECT pg_terminate_backend(unnest(%s::integer[]))", listeners)
        assert bodies(await far.messages()) == ["unhinted", "unheard"]
        assert (await a.status()).failed_commits == 0


async def test_calls_fail_while_the_database_is_away_and_nodes_recover_by_themselves(serve):
    # Without its own setting, a connection would lose the last commits in the crash.
    lax = ["-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s"]
    with scratch_postgres(*lax) as database:
        hosted = serve("--store", database.url)
        async with perdure.open_runtime(database.url) as rt:
            agent = await rt.spawn("a")
            for number in range(20):
                await agent.append("log", number)
            assert hosted.http.get("/ready").json() == {"status": "ready"}
            database.crash()
            for call in (agent.remember("k", 1), agent.recall("k"), rt.agents()):
                with pytest.raises(TROUBLE):
                    await call
            await until(lambda: hosted.http.get("/ready").status_code == 503)
            assert hosted.http.get("/health").status_code == 200
            database.start(*lax)
            assert await insist(agent.log, "log") == list(range(20))
            await until(lambda: hosted.http.get("/ready").status_code == 200)
            assert await trio.to_thread.run_sync(hosted.stop) == 0


async def test_calls_fail_when_the_database_stops_answering(url):
    async with cluster(url, None, node_lease=1) as (rt,):
        agent = await rt.spawn("a")
        node = node_of(rt)
        lines = node.lease._line, node.backend._writer
        pids = [line._connection.info.backend_pid for line in lines]
        try:
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            with pytest.raises(perdure.OutcomeUnknown):
                await agent.remember("k", 1)
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)
        await insist(agent.remember, "k", 2)
        assert await agent.recall("k") == 2


async def test_a_cancellation_at_the_end_of_the_boot_leaves_no_node_behind(url, monkeypatch):
    boot = ClusterNode.boot

    async def boot_and_cancel(node):
        await boot(node)
        scope.cancel()

    monkeypatch.setattr(ClusterNode, "boot", boot_and_cancel)
    with trio.CancelScope() as scope:
        async with perdure.open_runtime(url):
            pytest.fail("it was opened")
    assert sql(url, "TABLE perdure_nodes") == []


async def test_a_cancel_that_another_node_may_have_applied_is_in_doubt(url, monkeypatch):
    revoke = _Revoke.apply

    async def revoke_as_the_asker_fails(op, agent):
        node_of(a).backend.database.sever()
        await until(lambda: results)
        return await revoke(op, agent)

    async with cluster(url, None, None) as (a, b):
        queue, worker, results = name_on(a, "jobs"), await a.spawn(name_on(b)), {}
        await worker.join(queue)
        task = await a.assign(queue, None)
        await b._link.call(Claim(agent=worker.name, timeout=20))
        monkeypatch.setattr(_Revoke, "apply", revoke_as_the_asker_fails)
        await outcome_of(results, "cancel", a.cancel(task))
        assert type(results["cancel"]) is perdure.OutcomeUnknown


async def test_a_turn_whose_read_finds_no_connection_is_run_again(url, monkeypatch):
    async def refuse():
        monkeypatch.undo()
        raise psycopg.OperationalError("too many clients")

    async def work(turn):
        if not runs:
            backend = node_of(rt).backend
            await backend.database.portal.call(backend._reader.close)
            monkeypatch.setattr(backend.database, "connect", refuse)
        runs.append(turn.attempt)
        turn.append("log", "once")

    runs = []
    async with perdure.open_runtime(url, behaviors={"ai": work}) as rt:
        await rt.send((await rt.spawn("a")).name, None)
        await insist(rt.idle)
        assert (await rt.agent("a").log("log"), runs) == (["once"], [1, 1])


def test_three_nodes_lose_nothing_through_every_fault():
    report = cli_json("chaos", "--nodes", 3, "--kills", 5, "--seed", 1)
    assert (report["lost"], report["duplicated"], len(report["points"])) == (0, 0, 5)
    assert report["acknowledged"] > 0


def test_without_the_fence_they_do(tmp_path):
    (tmp_path / "unfenced.py").write_text(
        "from perdure.chaos import cluster\n"
        "from perdure.chaos.cluster_workload import app\n"
        "from perdure.persist.postgres import backend\n"
        "backend.FENCE, cluster.FAULTS = 'SELECT', ('node-frozen',)\n"
    )
    arguments = "--nodes", 3, "--kills", 8, "--seed", 1, "--timeout", 15, "--app", "unfenced"
    report = cli_json("chaos", *arguments, code=1, env={"TMPDIR": str(tmp_path)})
    # Mostly money is lost or doubled. The stale commit can also leave an agent unable to go on.
    assert report["violation"] and report["last_point"] == "node-frozen"
