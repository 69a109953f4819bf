"""Bulk work: in bounded pieces, and whole after a crash between any two."""

import pytest
import trio

import perdure
from perdure.actors import topics
from perdure.actors.agents import inbox, logs
from perdure.actors.queues import disbanding
from perdure.persist import store as persistence
from perdure.persist.memory import MemoryBackend
from perdure.testing import crash_everywhere
from tests.actors.cluster.support import cluster
from tests.actors.repair.stores import needs_no_repair
from tests.support import ControlledBackend, bodies, running

ITEMS = [*range(7)]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    for module in (persistence, topics, disbanding):
        monkeypatch.setattr(module, "PAGE_ROWS", 3)
    monkeypatch.setattr(logs, "_TRIMMED_AT_ONCE", 1)


async def names(rt):
    return [agent.name for agent in await rt.agents()]


class Publication:
    async def setup(self, rt):
        for number in ITEMS:
            await (await rt.spawn(f"a{number}")).subscribe("news")

    async def work(self, rt):
        await rt.publish("news", "extra", idempotency_key="k")

    async def is_done(self, rt):
        [heard] = {tuple(bodies(await agent.messages())) for agent in await rt.agents()}
        return {(): False, ("extra",): True}[heard]


class Deletion:
    async def setup(self, rt):
        await rt.spawn("a")
        for number in ITEMS:
            await rt.send("a", number)
            await rt.assign("a", 10 + number)

    async def work(self, rt):
        await rt.agent("a").delete(idempotency_key="k")

    async def is_done(self, rt):
        gone, agent = "a" not in await names(rt), await rt.spawn("a")
        waiting, dead = await agent.messages() + await agent.tasks(), await rt.dead_letters()
        assert sorted(bodies(dead if gone else waiting)) == ITEMS + [10 + n for n in ITEMS]
        assert not (waiting and dead)
        return gone


class Retrial(Deletion):
    async def setup(self, rt):
        await super().setup(rt)
        await super().work(rt)
        await rt.spawn("a")

    async def work(self, rt):
        assert await rt.retry_dead_letters(idempotency_key="k") == 2 * len(ITEMS)

    async def is_done(self, rt):
        found = await rt.agent("a").messages(), await rt.agent("a").tasks(), await rt.dead_letters()
        counts = tuple(map(len, found))
        return {(0, 0, 14): False, (7, 7, 0): True}[counts]


class Purge:
    async def setup(self, rt):
        await rt.spawn("a"), await rt.spawn("b")
        for number in ITEMS:
            await rt.send("a", number)
            await rt.send("b", number, sender="a" if number % 2 else "c")

    async def work(self, rt):
        await rt.agent("a").delete(purge=True, idempotency_key="k")

    async def is_done(self, rt):
        gone = "a" not in await names(rt)
        assert bodies(await rt.agent("b").messages()) == (ITEMS[::2] if gone else ITEMS)
        assert await rt.dead_letters() == []
        return gone


class Trim:
    async def setup(self, rt):
        for number in ITEMS:
            await (await rt.spawn("a")).append("log", number)

    async def work(self, rt):
        await rt.agent("a").trim_log("log", keep=2)

    async def is_done(self, rt):
        assert await rt.agent("a").log("log", after=5) == [6]
        return {7: False, 2: True}[len(await rt.agent("a").log("log"))]


every_job = pytest.mark.parametrize(
    "job", [Publication(), Deletion(), Retrial(), Purge(), Trim()], ids=lambda j: type(j).__name__
)


@every_job
def test_a_job_is_whole_or_absent_after_any_crash(job):
    async def scenario(rt, acknowledged):
        await job.work(rt)
        acknowledged.append(True)

    async def check(rt, acknowledged):
        assert await job.is_done(rt) or not acknowledged

    assert crash_everywhere(scenario, check, setup=job.setup, during_recovery=False) > 10


@every_job
async def test_a_job_that_was_cut_short_needs_no_repair_and_can_be_repeated(job):
    async with running(backend := ControlledBackend()) as (rt, _):
        await job.setup(rt)
        rows, first = dict(await backend.scan("")), len(backend.batches)
        await job.work(rt)
    pieces = 0
    for batch in backend.batches[first:]:
        rows = {key: text for key, text in (rows | batch).items() if text is not None}
        pieces += any(key.startswith("job/") for key in rows)
        if not isinstance(job, Purge):
            await needs_no_repair(rows)
        async with running(restarted := MemoryBackend(dict(rows))) as (rt, _):
            await job.work(rt)
            assert await job.is_done(rt)
        for prefix in ("job/", "letter/", "letter-crashes/"):
            assert await restarted.scan(prefix) == []
        await needs_no_repair(await restarted.scan(""))
    assert pieces >= 2


@every_job
async def test_a_job_across_nodes_has_ended_when_its_call_returns(job, url):
    async with cluster(url, {}, {}) as (one, other):
        await job.setup(one)
        await job.work(other)
        assert await job.is_done(one)


async def test_large_bodies_go_a_few_at_a_time_and_others_are_served_between(monkeypatch):
    monkeypatch.setattr(topics, "PAGE_ROWS", 250)
    async with running(backend := ControlledBackend()) as (rt, _):
        await Publication().setup(rt)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rt.publish, "news", "x" * 3_000_000)
            await rt.agent("a0").remember("k", 1)
            assert await backend.count("agent/a6/inbox/") == 0
        assert await backend.count("agent/a6/inbox/") == 1
    assert max(sum(len(text or b"") for text in b.values()) for b in backend.batches) < 7_000_000


async def test_idle_waits_for_the_pieces_that_a_turn_began(store):
    async def announce(turn):
        turn.publish("news", "extra")

    async with perdure.open_runtime(store, behaviors={"crier": announce}) as rt:
        await Publication().setup(rt)
        await rt.spawn("crier", kind="crier")
        await rt.send("crier", None)
        await rt.idle()
        assert bodies(await rt.agent("a6").messages()) == ["extra"]


class Death(BaseException):
    pass


async def test_a_letter_that_kills_each_boot_becomes_a_dead_letter_alone(monkeypatch):
    async def deadly(letter, agent):
        if letter.agent == "a4":
            raise Death
        return await deliver(letter, agent)

    async with running(backend := MemoryBackend()) as (rt, _):
        await Publication().setup(rt)
    deliver, deaths = inbox.Deliver.apply, 0
    monkeypatch.setattr(inbox.Deliver, "apply", deadly)
    for _ in range(10):
        try:
            async with running(backend) as (rt, _):
                await Publication().work(rt)
                [dead] = await rt.dead_letters()
                counts = [len(await agent.messages()) for agent in await rt.agents()]
        except* (Death, perdure.OutcomeUnknown, perdure.StoreUnavailable):
            deaths += 1
    assert 2 <= deaths <= 6
    assert (dead.source, "the process died" in dead.reason) == ("letter", True)
    assert counts == [1, 1, 1, 1, 0, 1, 1]
    assert await backend.scan("letter-crashes/") == []
