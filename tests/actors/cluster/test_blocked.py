"""Nodes whose event loop is blocked. Each of the blocking API's has a loop of its own."""

import time

import pytest
import trio

import perdure
import perdure.sync
from perdure.persist.postgres import lease
from tests.actors.cluster.support import cluster, name_on, node_of, sql
from tests.support import until

LEASE_S = 1


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(lease, "_BLOCKED_LEASES_MAX", 1.2)


def block_until(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def blocked_nodes(url):
    return len(sql(url, "SELECT id FROM perdure_nodes WHERE (about ->> 'blocked')::boolean"))


def ids(url):
    return sql(url, "SELECT id FROM perdure_nodes ORDER BY id")


async def test_another_node_takes_over_and_the_blocked_one_rejoins(url, impatient, caplog):
    answers = []

    async def block(turn):
        turn.append("log", "stale")
        # A call that waits at the blocked node is repeated at the next holder.
        answers.append(other.agent(turn.agent_name).recall("k"))
        answers.append(other.ask(turn.agent_name, "next", timeout=30))

    def work(turn):
        turn.append("log", (turn.body, turn.attempt))
        return "done"

    with perdure.sync.open_runtime(url, behaviors={"ai": work}, node_lease=LEASE_S) as other:
        async with perdure.open_runtime(url, behaviors={"ai": block}, node_lease=LEASE_S) as rt:
            await until(lambda: len(node_of(rt).shards) == 32 == len(node_of(rt)._holders))
            former, agent = node_of(rt), await rt.spawn(name_on(rt))
            await agent.remember("k", 1)
            await trio.to_thread.run_sync(
                lambda: other.send(agent.name, "first", idempotency_key="send")
            )
            await until(lambda: node_of(rt) not in (None, former) and len(node_of(rt).shards) == 32)
            assert answers == [1, "done"]
            assert await agent.log("log") == [("first", 2), ("next", 1)]
    assert caplog.text.count("the event loop has been blocked") == 1


async def test_a_block_of_more_than_a_lease_costs_nothing(url):
    with perdure.sync.open_runtime(url, node_lease=LEASE_S):
        async with perdure.open_runtime(url, node_lease=LEASE_S) as rt:
            await until(lambda: len(node_of(rt).shards) == 32)
            before = ids(url)
            time.sleep(1.7 * LEASE_S)
            await rt.spawn(name_on(rt))
            assert ids(url) == before


@pytest.mark.parametrize("nodes", [1, 2])
async def test_with_nobody_to_take_over_an_open_turn_goes_on(url, impatient, nodes):
    async with cluster(url, *[None] * nodes, node_lease=LEASE_S) as (rt, *_):
        before, agent = ids(url), await rt.spawn(name_on(rt))
        await rt.send(agent.name, None)
        async with agent.turn() as turn:
            block_until(lambda: blocked_nodes(url) == nodes)
            time.sleep(LEASE_S / 2)
            turn.remember("k", 1)
        await until(lambda: not blocked_nodes(url))
        assert (await agent.recall("k"), ids(url)) == (1, before)


async def test_a_newcomer_relieves_a_lone_node(url, impatient):
    async with perdure.open_runtime(url, node_lease=LEASE_S) as rt:
        await (await rt.spawn("a")).remember("k", 1)
        block_until(lambda: blocked_nodes(url))
        with perdure.sync.open_runtime(url, take_shards=False) as guest:
            assert guest.agent("a").recall("k") == 1


async def test_a_blocked_guest_keeps_its_turn(url, impatient):
    with perdure.sync.open_runtime(url, node_lease=LEASE_S) as holder:
        holder.send(holder.spawn("a").name, None)
        async with (
            perdure.open_runtime(url, node_lease=LEASE_S, take_shards=False) as guest,
            guest.agent("a").turn() as turn,
        ):
            time.sleep(2 * LEASE_S)
            turn.remember("k", 1)
        assert holder.agent("a").recall("k") == 1
