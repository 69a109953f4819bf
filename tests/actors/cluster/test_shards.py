"""Shards move when nodes come and go, and callers do not notice."""

import random
from dataclasses import replace

import anyio
import pytest
import trio

import perdure
from perdure.actors.agents.spawning import Spawn
from perdure.actors.cluster import node
from perdure.actors.cluster.bus import ClusterBus
from perdure.persist.postgres.roster import SHARDS, Member, shard_of, share_of
from tests.actors.cluster.support import balanced, cluster, name_on, node_of
from tests.support import bodies, outcome_of, until


def test_the_hash_is_part_of_the_format():
    assert [shard_of(name) for name in ("", "ada", "é")] == [0, 40, 62]


@pytest.mark.parametrize("seed", range(5))
def test_shares_become_even_and_only_what_must_move_does(seed):
    rng, members = random.Random(seed), []
    for id in range(1, 30):
        before = {member.id: set(member.shards) for member in members}
        if len(members) > 1 and rng.random() < 0.4:
            members.pop(rng.randrange(len(members)))
        else:
            members.append(Member(id=id, token=id, shards=[]))
        for _ in range(2):
            for place in rng.sample(range(len(members)), len(members)):
                share = sorted(share_of(members[place].id, members))
                members[place] = replace(members[place], shards=share)
        assert sorted(shard for member in members for shard in member.shards) == [*range(SHARDS)]
        for member in members:
            assert len(member.shards) in (SHARDS // len(members), -(-SHARDS // len(members)))
            held, now = before.get(member.id, set()), set(member.shards)
            assert held <= now or now <= held


async def test_a_guest_holds_shards_only_while_it_is_alone(url):
    async with perdure.open_runtime(url, take_shards=False) as guest:
        await (await guest.spawn("a")).remember("k", 1)
        async with cluster(url, None) as (host,):
            assert [len(node.shards) for node in (await host.status()).nodes] == [0, SHARDS]
            await guest.agent("a").remember("k", 2)
        assert await guest.agent("a").recall("k") == 2


async def test_messages_keep_their_order_and_no_call_fails_while_nodes_come_and_go(url):
    async def forward(turn):
        turn.send("sink", (turn.agent_name, turn.body))

    async def keep_sending(name):
        await rt.spawn(name, kind="forward")
        while not done:
            await rt.send(name, sent[name])
            sent[name] += 1

    behaviors, sent, done = {"forward": forward}, dict.fromkeys("abcdefgh", 0), False
    async with perdure.open_runtime(url, behaviors=behaviors) as rt:
        sink = await rt.spawn("sink")
        async with anyio.create_task_group() as group:
            for name in sent:
                group.start_soon(keep_sending, name)
            for _ in range(3):
                async with (
                    perdure.open_runtime(url, behaviors=behaviors) as second,
                    perdure.open_runtime(url) as third,
                ):
                    await balanced(rt, second, third)
            done = True
        await rt.idle()
        arrived = bodies(await sink.messages())
        for name, count in sent.items():
            assert [number for sender, number in arrived if sender == name] == list(range(count))


async def test_a_join_spares_the_turns_that_stay_and_costs_the_others_no_attempt(url):
    started, go = [], trio.Event()

    async def work(turn):
        started.append(turn.agent_name)
        await go.wait()
        return turn.attempt

    stays, moves = (next(n for n in map(str, range(999)) if shard_of(n) == s) for s in (0, 63))
    async with cluster(url, {"ai": work}) as (first,), anyio.create_task_group() as group:
        results = {}
        for name in (stays, moves):
            task = await first.assign((await first.spawn(name)).name, None)
            group.start_soon(outcome_of, results, name, first.result(task))
        await until(lambda: len(started) == 2)
        async with perdure.open_runtime(url, behaviors={"ai": work}):
            await until(lambda: len(started) == 3)
            go.set()
            await until(lambda: len(results) == 2)
    assert (started[2], results) == (moves, {stays: 1, moves: 1})


async def test_waits_and_timers_follow_the_shards_of_a_node_that_leaves(url):
    async def take(agent):
        async with agent.turn() as turn:
            return turn.body

    results = {}
    async with perdure.open_runtime(url) as stays, anyio.create_task_group() as group:
        async with perdure.open_runtime(url) as leaves:
            await balanced(stays, leaves)
            waiter, sleeper = [await stays.spawn(name_on(leaves, stem)) for stem in "ab"]
            group.start_soon(outcome_of, results, "message", take(waiter))
            await until(lambda: node_of(leaves).rpc._serving and node_of(stays).rpc.outgoing_calls)
            await sleeper.set_timer("t", "ring", delay=0.3)
        await stays.send(waiter.name, "hello")
        results["timer"] = await take(sleeper)
    assert results == {"message": "hello", "timer": "ring"}


async def test_a_turn_outlives_the_node_at_which_its_claim_first_waited(url):
    results, started, go = {}, trio.Event(), trio.Event()

    async def take():
        async with agent.turn():
            started.set()
            await go.wait()

    async def run_first(task_status):
        async with perdure.open_runtime(url) as rt:
            task_status.started(rt)
            await started.wait()
        results["first"] = "left"

    async with (
        perdure.open_runtime(url, take_shards=False) as guest,
        anyio.create_task_group() as group,
    ):
        await balanced(first := await group.start(run_first))
        agent = await guest.spawn(next(n for n in map(str, range(999)) if shard_of(n) == 63))
        group.start_soon(outcome_of, results, "turn", take())
        await until(lambda: node_of(first).meters.claims)
        async with perdure.open_runtime(url) as second:
            await until(lambda: node_of(second).meters.claims)
            await guest.send(agent.name, None)
            await until(lambda: "first" in results)
            await balanced(second)
            await until(lambda: len(node_of(second).rpc._serving) == 1)
            go.set()
            await until(lambda: "turn" in results)
    assert results["turn"] is None


async def test_a_node_that_leaves_acknowledges_a_call_whose_letter_is_still_out(url, monkeypatch):
    monkeypatch.setattr(node, "_GRACE_S", 0.01)
    results = {}
    async with perdure.open_runtime(url) as stays, anyio.create_task_group() as group:
        async with perdure.open_runtime(url) as leaves:
            await balanced(stays, leaves)
            topic, reader = name_on(leaves, "topic"), await stays.spawn(name_on(stays))
            await reader.subscribe(topic)
            # It is deaf to letters until it has taken all the shards.
            bus = node_of(stays).bus
            bus.take_in = lambda rows: node_of(stays).owns(topic) and ClusterBus.take_in(bus, rows)
            group.start_soon(outcome_of, results, "id", stays.publish(topic, "news"))
            await until(lambda: node_of(leaves).bus.awaited)
        await balanced(stays)
        assert [message.id for message in await reader.messages()] == [results["id"]]


async def test_a_call_that_is_taken_back_from_a_node_that_is_gone_has_changed_nothing(url):
    errors = []

    def ask():
        rpc.ask(gone, Spawn("a"), lambda _, error: errors.append(type(error)))

    async with cluster(url, None) as (rt,):
        rpc, gone = node_of(rt).rpc, 1
        give_up = rpc._give_up

        async def ask_again_and_give_up(*arguments):
            rpc._give_up = give_up
            ask()
            await rpc.flush()
            await give_up(*arguments)

        rpc._give_up = ask_again_and_give_up
        ask()
        await until(lambda: len(errors) == 2)
    assert errors == [perdure.StoreUnavailable] * 2
