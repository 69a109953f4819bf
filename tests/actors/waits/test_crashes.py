import random

import pytest
import trio

import perdure
from perdure.actors.core.bus import PREFIX, letter_text
from perdure.actors.queues.tasks import Enqueue, GetTask
from perdure.actors.repair.reconcile import reconcile
from perdure.actors.waits.parked import PARKED
from perdure.persist import keys
from perdure.persist.memory import MemoryBackend
from perdure.persist.salvage.findings import Findings
from perdure.testing import crash_everywhere
from tests.actors.repair.stores import needs_no_repair
from tests.support import ControlledBackend, bodies, running


async def nap(turn):
    await turn.sleep(turn.body)
    return turn.body


async def timed_out(turn):
    try:
        await turn.wait_for("never", timeout=5)
    except perdure.TimedOut:
        return "late"


async def limited(turn):
    async with turn.limit("api"):
        await trio.sleep(1)
    return await turn.sleep(1)


def child(turn, seconds):
    return turn.assign(f"w{seconds}", seconds, kind="nap")


async def first(turn):
    return (await turn.first([child(turn, 1), child(turn, 10**6)]))[1]


async def approval(turn):
    return (await turn.approval("may I?")).approved


WAITS = {
    "sleep": (lambda turn: turn.sleep(100), None),
    "ask": (lambda turn: turn.ask("other", 1, kind="nap", hold=True), 1),
    "result": (lambda turn: turn.result(child(turn, 1)), 1),
    "gather": (lambda turn: turn.gather([child(turn, 2), child(turn, 1)]), [2, 1]),
    "first": (first, 1),
    "signal": (lambda turn: turn.wait_for("go"), "now"),
    "timeout": (timed_out, "late"),
    "approval": (approval, True),
    "limit": (limited, None),
}


async def waiter(turn):
    turn.send("sink", ["before", turn.body])
    turn.emit("before")
    outcome = await WAITS[turn.body][0](turn)
    turn.send("sink", ["after", turn.body])
    return outcome


BEHAVIORS = {"k": waiter, "nap": nap}


async def setup(rt):
    await rt.spawn("sink")
    await rt.set_limit("api", concurrency=1)


async def drive(rt, kind):
    """Safe to repeat from the top."""
    task = await rt.assign("a", kind, kind="k", idempotency_key=kind)
    await rt.idle()
    if kind == "signal":
        await rt.signal("a", "go", "now", idempotency_key="go")
    for asked in await rt.approvals():
        await rt.decide(asked.id, True)
    return await rt.result(task)


@pytest.mark.parametrize("kind", WAITS)
def test_each_part_takes_effect_once_through_every_crash(kind):
    async def check(rt, _):
        assert await drive(rt, kind) == WAITS[kind][1]
        await rt.idle()
        assert bodies(await rt.agent("sink").messages()) == [["before", kind], ["after", kind]]
        assert (await rt.waits(), await rt.dead_letters()) == ([], [])

    options = {"setup": setup, "behaviors": BEHAVIORS, "during_recovery": False, "crashes": ["cut"]}
    assert crash_everywhere(lambda rt, _: drive(rt, kind), check, **options) > 5


async def stores_along_the_way():
    backend, rows, stores = ControlledBackend(), {}, []
    async with running(backend, BEHAVIORS, park_after=0) as (rt, _):
        await setup(rt)
        for kind in WAITS:
            await rt.send("b", kind, kind="k")
        await rt.signal("b", "early", 1)
        for kind in WAITS:
            await drive(rt, kind)
        await rt.agent("b").delete(purge=True)
        await rt.idle()
    for batch in backend.batches:
        rows = {key: text for key, text in (rows | batch).items() if text is not None}
        stores.append(rows)
    return stores


async def test_no_commit_leaves_anything_to_repair(autojump_clock):
    for rows in await stores_along_the_way():
        await needs_no_repair(rows)


async def test_after_a_repair_no_turn_waits_for_what_is_gone(autojump_clock):
    chance = random.Random(0)
    for rows in chance.sample(await stores_along_the_way(), 30):
        # An agent that has lost its profile has no behavior to go on with.
        kept = [key for key in rows if key.startswith("agents/") or chance.random() < 0.9]
        found = Findings({key: rows[key] for key in kept})
        await reconcile(found, 0)
        await needs_no_repair(found.rows)
        await (backend := MemoryBackend()).commit(found.rows)
        async with running(backend, BEHAVIORS) as (rt, _):
            await trio.sleep(3 * 10**6)
            for asked in await rt.approvals():
                await rt.decide(asked.id, True)
            for wait in await rt.waits():
                await rt.signal(wait.agent, "go")
            await rt.idle()
            assert {wait.kind for wait in await rt.waits()} <= {"signal"}


async def test_a_lost_task_is_recovered_from_a_turn_that_is_parked_or_has_resumed(autojump_clock):
    async with running(backend := ControlledBackend(), BEHAVIORS, park_after=0) as (rt, _):
        await rt.result(await rt.assign("w", 1, kind="nap"))
    rows, were_parked = {}, set()
    for batch in backend.batches:
        rows = {key: text for key, text in (rows | batch).items() if text is not None}
        if any(key.startswith("agent/w/parked-input/") for key in rows):
            were_parked.add(any(key.startswith(PARKED) for key in rows))
            [lost] = [key for key in rows if key.startswith("queue/w/task/")]
            await reconcile(found := Findings({key: rows[key] for key in rows.keys() - {lost}}), 0)
            assert lost in found.rows
    assert were_parked == {True, False}


async def test_a_task_that_is_assigned_again_after_a_repair_is_queued_once(autojump_clock):
    async with running(backend := MemoryBackend()) as (rt, engine):
        await rt.spawn("w", kind="nap")
        task = await engine.call(GetTask(await rt.assign("w", 1)))
    await backend.commit({PREFIX + keys.counter(0): letter_text(Enqueue(task))})
    async with running(backend, BEHAVIORS) as (rt, _):
        assert await rt.result(task.ref) == 1
        await rt.idle()
