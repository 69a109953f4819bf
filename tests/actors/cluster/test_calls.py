"""Any node takes any call, and the answer is the one that a single process would give."""

from collections import Counter, namedtuple
from enum import StrEnum

import anyio
import pytest
import trio

import perdure
from perdure.actors.agents.inbox import TakeMessages
from perdure.actors.agents.lifecycle import GetAgent
from perdure.actors.cluster import rpc
from perdure.actors.cluster.gossip import Gossip
from perdure.actors.cluster.node import ClusterNode
from perdure.actors.events import ReadEvents
from perdure.actors.structures.batches import EditMemory
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.working import Renew
from perdure.links.link import ThreadLink
from tests.actors.cluster.support import cluster, name_on, names_on, node_of, sql
from tests.support import bodies, on_asyncio_and_trio, outcome_of, until

VALUE = {"nul": "a\0b", 7: (b"\xff", 2**70, {"é"}), "z": 1.0, "a": [float("inf")]}


@on_asyncio_and_trio
async def test_state_that_one_node_writes_is_read_at_another(url):
    async with perdure.open_runtime(url) as a, perdure.open_runtime(url) as b:
        for name in map(str, range(6)):
            await (await a.spawn(name)).remember("k", VALUE)
            assert repr(await b.agent(name).recall("k")) == repr(VALUE)
            await b.agent(name).remember("k", name)
            assert await a.agent(name).recall("k") == name
            first = await a.pages(name).put("a.md", "one", actor="ann")
            await b.pages(name).put("a.md", "two", actor="bo", if_version=first.version)
            for rt in (a, b):
                with pytest.raises(perdure.Conflict):
                    await rt.pages(name).put("a.md", "x", actor="cy", if_version=first.version)
                with pytest.raises(perdure.NotFound, match="no agent"):
                    await rt.send(f"no {name}", 1)
            assert len({await rt.send(name, 1, idempotency_key="k") for rt in (a, b)}) == 1
        await a.register_skill(perdure.Skill(name="filing", description="Files"))
        assert "filing" in [skill.name for skill in await b.skills()]
        await a.kb().add("likes(ann, tea).")
        for rt in (a, b):
            assert await rt.kb().query("likes(Who, tea)") == [{"Who": "ann"}]
            assert await rt.kb().schema() == [perdure.Predicate("likes", 2, 1, 0, [])]
            assert len(await rt.agents()) == 6


async def test_a_reply_waits_for_the_letters_that_cross_to_other_nodes(url):
    async with cluster(url, None, None, None) as (a, b, c):
        topic, reader = name_on(b, "topic"), await a.spawn(name_on(c))
        await reader.subscribe(topic)
        writer = await a.spawn(name_on(a))
        for number in range(5):
            await a.send(writer.name, None)
            async with writer.turn() as turn:
                turn.publish(topic, number)
            assert bodies(await c.agent(reader.name).messages()) == list(range(number + 1))
        assert not node_of(a).bus.awaited


async def test_turns_run_at_their_agents_node_and_idle_waits_for_all_nodes(url):
    ran_at = Counter()

    def relay_at(place):
        async def relay(turn):
            ran_at[place, turn.agent_name] += 1
            if turn.source == "timer" or turn.body % 5:
                if turn.body:
                    turn.send(names[turn.body % 3], turn.body - 1)
            else:
                turn.set_timer("pause", turn.body, delay=0)

        return {"relay": relay}

    async with cluster(url, *map(relay_at, range(3))) as nodes:
        names = [name_on(rt) for rt in nodes]
        for name in names:
            await nodes[0].spawn(name, kind="relay")
        await nodes[1].send(names[0], 29)
        async with perdure.open_runtime(url, take_shards=False) as guest:
            await guest.idle()
        assert set(ran_at) == set(enumerate(names))
        assert ran_at.total() == 30 + 6


async def test_a_node_with_no_behavior_lends_its_turns(url):
    running = set()

    async def work(turn):
        running.add(turn.agent_name)
        await until(lambda: len(running) == 6)
        turn.remember("total", await turn.recall("total", 0) + turn.body)
        return turn.agent_name

    async with cluster(url, None, {"worker": work}) as (idle, hosted):
        names = names_on(idle, 6)
        tasks = [await idle.assign((await idle.spawn(n, kind="worker")).name, 2) for n in names]
        assert [await idle.result(task) for task in tasks] == names
        assert await hosted.ask(names[0], 3) == names[0]
        assert await idle.agent(names[0]).recall("total") == 5


async def test_a_shared_queue_feeds_members_on_every_node_and_runs_each_task_once(url):
    runs = []

    async def work(turn):
        runs.append((turn.agent_name, turn.body))
        await until(lambda: len({name for name, _ in runs}) == 3)

    async with cluster(url, {"ai": work}, {"ai": work}, None) as nodes:
        queue = name_on(nodes[0], "jobs")
        for rt in nodes:
            await (await nodes[2].spawn(name_on(rt))).join(queue)
        for number in range(40):
            await nodes[number % 3].assign(queue, number)
        await nodes[2].idle()
        assert sorted(body for _, body in runs) == list(range(40))


async def test_a_task_is_taken_at_once_and_cancelled_across_nodes(url):
    async with cluster(url, None, None, None) as (a, b, c):
        queue, worker = name_on(a, "jobs"), await c.spawn(name_on(b))
        await worker.join(queue)
        with pytest.raises(perdure.TimedOut):
            async with worker.turn(timeout=0):
                pass
        task = await c.assign(queue, "job")
        with pytest.raises(perdure.LeaseLost):
            async with worker.turn(timeout=0) as turn:
                assert (turn.body, (await c.task(task)).status) == ("job", "in_progress")
                assert await c.cancel(task)
        with pytest.raises(perdure.TaskFailed, match="cancelled"):
            await b.result(task)


async def test_a_worker_may_claim_renew_and_commit_at_different_nodes(url):
    async with cluster(url, None, None, None) as (a, b, c):
        await a.send((await a.spawn(name_on(a))).name, 1)
        claim = Claim(kinds=["ai"], lease="mine")
        claimed = await b._link.call(claim)
        assert await b._link.call(claim) == claimed
        assert await c._link.call(Renew(["mine", "other"])) == ["other"]
        await c._link.call(Commit(claimed.agent, "mine"))
        assert await b._link.call(Renew(["mine"])) == ["mine"]
        assert (await a.status()).messages_waiting == 0


async def test_a_cancelled_claim_leaves_no_lease_at_the_other_node(url):
    async with cluster(url, None, None) as (a, b):
        agent = await a.spawn(name_on(b))
        await a.send(agent.name, "kept")
        for patience_s in (0, 0.0005, 0.001, 0.002, 0.004, 0.008):
            with trio.move_on_after(patience_s):
                async with agent.turn():
                    await trio.sleep_forever()
        async with agent.turn(timeout=20) as turn:
            assert (turn.body, turn.attempt) == ("kept", 1)


async def test_events_come_from_all_nodes(url):
    async with cluster(url, None, None) as (a, b):
        cursor, seen = (await a._link.call(ReadEvents())).cursor, []
        names = [(await b.spawn(name_on(rt))).name for rt in (a, b)]
        while len(seen) < 2:
            found = await a._link.call(ReadEvents(cursor, timeout=20))
            assert found.events and not found.missed
            cursor, seen = found.cursor, seen + [event.about["agent"] for event in found.events]
        assert sorted(seen) == sorted(names)


async def test_an_idle_node_that_has_missed_a_listener_learns_of_it(url, monkeypatch):
    async def time_out(gossip):
        pass

    monkeypatch.setattr(Gossip, "refresh", time_out)
    async with cluster(url, None, None) as (a, b):
        peer, listener = node_of(b), node_of(a).lease.id
        await until(lambda: peer.gossip._looking)
        await a._link.call(ReadEvents())
        await until(lambda: listener in peer.feed._listeners)
        # A roster that is older than the listener's joining, and then the present one.
        with monkeypatch.context() as patch:
            patch.setattr(peer.lease, "roster", [m for m in peer.lease.roster if m.id != listener])
            peer._read_roster()
        assert listener not in peer.feed._listeners
        peer._read_roster()
        await until(lambda: listener in peer.feed._listeners)


async def test_a_turn_waits_while_a_receiver_on_another_node_is_full(url):
    async def send_one():
        await a.send(writer.name, None)
        async with writer.turn() as turn:
            turn.send(full, "more")

    async with cluster(url, None, None, queue_cap=1, dead_letter_cap=1) as (a, b):
        writer, full, results = await a.spawn(name_on(a)), (await a.spawn(name_on(b))).name, {}
        for _ in range(3):
            await send_one()
        await until(lambda: node_of(a).bus.full_receivers())
        async with anyio.create_task_group() as group:
            group.start_soon(outcome_of, results, "turn", send_one())
            await until(lambda: node_of(a).waiting_for_room)
            assert not results
            while not results:
                await a.purge_dead_letters()
                await trio.sleep(0.02)
        assert results == {"turn": None}


async def test_a_letter_that_cannot_be_read_becomes_a_dead_letter_on_any_shard(url):
    async with cluster(url, None, None) as nodes:
        texts = '["from a later release",{}]', '["expire",{"table":"new","name":"","shelf":""}]'
        for number, rt in enumerate(nodes):
            key = f"letter/{999:015}/{number:015}/{min(node_of(rt).shards)}"
            sql(url, "INSERT INTO perdure_rows VALUES (%s, %s)", key, texts[number])
            await rt.idle()
            # Later letters have later tokens.
            sql(url, "SELECT setval('perdure_tokens', 1000)")
            node_of(nodes[1])._transport.rewind()
        assert len(await nodes[0].dead_letters()) == 2


async def test_what_one_process_accepts_is_the_same_call_at_any_node(url):
    key, skills = StrEnum("Key", "total").total, namedtuple("Skills", "first")("filing")
    async with cluster(url, None, None) as (a, b):
        agent = await a.spawn(name_on(b), skills=skills)
        await a.send(agent.name, None)
        async with agent.turn() as turn:
            turn.remember(key, 1)
        assert await agent.recall("total") == 1
        for rt in (a, b):
            await rt.agent(agent.name).set_timer("t", None, delay=600, idempotency_key="timer")
            await rt._link.call(EditMemory(agent.name, forget=[], idempotency_key="edit"))


async def test_a_bad_claim_or_reply_fails_alone(url, monkeypatch):
    async with cluster(url, None, None) as (a, b):
        for claim in (Claim(), Claim(agent="a", kinds=["ai"])):
            with pytest.raises(perdure.Invalid):
                await trio.to_thread.run_sync(ThreadLink(a._link).call_blocking, claim)
        name = (await a.spawn(name_on(b))).name
        await a.send(name, "x" * 5000)
        monkeypatch.setattr(rpc, "_NOTE_BYTES_MAX", 4000)
        with pytest.raises(perdure.TooLarge):
            await a.agent(name).messages()
        with pytest.raises(perdure.Error, match="the change is stored") as raised:
            await a._link.call(TakeMessages(name))
        assert type(raised.value) is perdure.Error

        async def from_a_later_release(op, agent):
            return {"other": "fields"}

        monkeypatch.setattr(GetAgent, "apply", from_a_later_release)
        with pytest.raises(perdure.Error, match="another release"):
            await a._link.call(GetAgent(name))
        assert (await a.status()).failed_commits == 0


async def test_ctrl_c_lands_in_none_of_a_nodes_own_tasks(url, monkeypatch):
    ask, exposed = ClusterNode.ask, set()

    def asking(*arguments):
        if not trio.lowlevel.currently_ki_protected():
            exposed.add(trio.lowlevel.current_task().name)
        return ask(*arguments)

    monkeypatch.setattr(ClusterNode, "ask", asking)
    async with cluster(url, None, None) as (a, _):
        await a.idle()
        await a._link.call(Renew(["unknown"]))
    assert not exposed
