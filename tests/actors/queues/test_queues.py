import random
from collections import Counter
from contextlib import suppress

import pytest
import trio

import perdure
from tests.support import bodies, until


async def test_tasks_run_by_priority_then_age_across_queues_and_restarts(store):
    async with perdure.open_runtime(store) as rt:
        await (await rt.spawn("a")).join("shared")
        for to, body, priority in [
            ("a", 5, "low"),
            ("a", 3, "medium"),
            ("a", 4, "medium"),
            ("shared", 2, "high"),
            ("shared", 0, "critical"),
            ("shared", 1, "critical"),
        ]:
            await rt.assign(to, body, priority=priority)
    order = []
    async with perdure.open_runtime(store, behaviors={"ai": lambda t: order.append(t.body)}) as rt:
        await rt.idle()
    assert order == [0, 1, 2, 3, 4, 5]


async def test_a_task_shows_its_status_and_keeps_its_result(store):
    async with perdure.open_runtime(store) as rt:
        a = await rt.spawn("a")
        task = await rt.assign("a", "job")
        assert (await rt.task(task)).status == "pending"
        with pytest.raises(perdure.TimedOut):
            await rt.result(task, timeout=0.01)
        async with a.turn() as turn:
            assert ((await rt.task(task)).status, await a.tasks()) == ("in_progress", [])
            assert (await a.info()).status == "active"
            turn.set_result({1, 2})
    async with perdure.open_runtime(store) as rt:
        done = await rt.task(task)
        assert (done.status, done.agent, done.attempts) == ("completed", "a", 1)
        assert await rt.result(task, timeout=0, as_type=set[int]) == {1, 2}
        assert await rt.cancel(task) is False
        with pytest.raises(perdure.NotFound):
            await rt.result("no such task")


async def test_competing_agents_share_a_queue_and_run_each_task_once(autojump_clock):
    runs = []

    async def work(turn):
        await trio.sleep(1)
        runs.append((turn.agent_name, turn.body))

    async with perdure.open_runtime("memory:", behaviors={"worker": work}) as rt:
        for n in range(4):
            await (await rt.spawn(f"w{n}", kind="worker")).join("jobs")
        await (await rt.spawn("absent", kind="no behavior")).join("jobs")
        await rt.agent("w3").leave("jobs")
        start = trio.current_time()
        for n in range(30):
            await rt.assign("jobs", n)
        await rt.idle()
        assert trio.current_time() - start == pytest.approx(10)
        assert sorted(body for _, body in runs) == list(range(30))
        assert Counter(name for name, _ in runs) == {"w0": 10, "w1": 10, "w2": 10}
        counters = (await rt.agent("w0").info()).counters
        assert (counters.tasks_assigned, counters.tasks_completed) == (10, 10)


async def test_a_backlog_goes_at_once_to_a_member_that_joins_or_resumes(autojump_clock):
    started = {}

    async def work(turn):
        started.setdefault(turn.agent_name, round(trio.current_time()))
        await trio.sleep(10)

    async with perdure.open_runtime("memory:", behaviors={"ai": work}) as rt:
        busy, resumed, joined = [await rt.spawn(name) for name in ("busy", "resumed", "joined")]
        await busy.join("jobs")
        await resumed.join("jobs")
        await resumed.terminate()
        for n in range(9):
            await rt.assign("jobs", n)
        await trio.sleep(2)
        await joined.join("jobs")
        await trio.sleep(2)
        await resumed.resume()
        await rt.idle()
        assert started == {"busy": 0, "joined": 2, "resumed": 4}
        assert trio.current_time() == pytest.approx(34, abs=0.5)


async def test_blocks_that_wait_on_a_shared_queue_each_get_a_task():
    got = []

    async def take(agent):
        async with agent.turn() as turn:
            got.append(turn.body)

    async with perdure.open_runtime("memory:") as rt, trio.open_nursery() as nursery:
        for n in range(3):
            agent = await rt.spawn(f"w{n}")
            await agent.join("jobs")
            nursery.start_soon(take, agent)
        await trio.testing.wait_all_tasks_blocked()
        for n in range(3):
            await rt.assign("jobs", n)
    assert sorted(got) == [0, 1, 2]


async def test_cancel_stops_a_task_that_waits_runs_or_retries(autojump_clock):
    log = []

    async def work(turn):
        turn.remember(turn.body, True)
        try:
            await trio.sleep({"running": 100}[turn.body])
        finally:
            log.append(turn.body)

    async with perdure.open_runtime("memory:", behaviors={"ai": work}, retry_delay=50) as rt:
        a, _ = await rt.spawn("a"), await rt.spawn("b")
        ids = [
            await rt.assign(*task) for task in [("a", "running"), ("a", "waits"), ("b", "fails")]
        ]
        await trio.sleep(1)
        for task in reversed(ids):
            assert await rt.cancel(task) is await rt.cancel(task) is True
            with pytest.raises(perdure.TaskFailed, match="cancelled"):
                await rt.result(task)
        await trio.sleep(2)
        assert log == ["fails", "running"]
        await rt.idle()
        assert (await a.memory(), await rt.dead_letters()) == ({}, [])


async def test_a_cancel_that_races_a_commit_agrees_with_it(store):
    async def work(turn):
        for _ in range(20):
            await trio.lowlevel.checkpoint()
        turn.remember(turn.body, True)

    chance, verdicts = random.Random(3), {}
    async with perdure.open_runtime(store, behaviors={"ai": work}) as rt:
        a = await rt.spawn("a")

        async def race(name):
            task = await rt.assign("a", name)
            for _ in range(chance.randrange(40)):
                await trio.lowlevel.checkpoint()
            if chance.random() < 0.1:
                await rt.result(task)
            verdicts[name] = await rt.cancel(task)

        for n in range(100):
            await race(str(n))
        await rt.idle()
        assert set(await a.memory()) == {name for name, gone in verdicts.items() if not gone}
        assert set(verdicts.values()) == {True, False}


async def test_the_outcome_of_a_task_that_a_turn_assigned_comes_back_once(autojump_clock):
    async def work(turn):
        if turn.body == "reply":
            turn.reply("replied")
            return None
        return {"return": "returned"}[turn.body]

    async with perdure.open_runtime("memory:", behaviors={"worker": work}) as rt:
        boss = await rt.spawn("boss")
        await rt.spawn("w", kind="worker")
        await rt.send("boss", None)
        async with boss.turn() as turn:
            ids = [turn.assign("w", body) for body in ("return", "reply", "fail")]
        await rt.idle()
        messages = await boss.messages()
        assert [(m.in_reply_to, m.sender) for m in messages] == [(task, "w") for task in ids]
        assert [m.type for m in messages] == ["task_result", "task_result", "task_failed"]
        failure = {"status": "failed", "error": "KeyError: 'fail'"}
        assert bodies(messages) == ["returned", "replied", failure]


async def test_a_failed_task_that_is_retried_gets_its_result(autojump_clock):
    answers = {}
    async with perdure.open_runtime("memory:", behaviors={"ai": lambda t: answers[t.body]}) as rt:
        await rt.spawn("a")
        task = await rt.assign("a", "q")
        with pytest.raises(perdure.TaskFailed, match="KeyError"):
            await rt.result(task)
        answers["q"] = 42
        await rt.retry_dead_letters(task)
        assert await rt.result(task) == 42


@pytest.mark.parametrize("put", ["send", "assign"])
async def test_a_leased_item_is_never_evicted(put):
    async with perdure.open_runtime("memory:", queue_cap=1) as rt:
        a = await rt.spawn("a")
        await getattr(rt, put)("a", "leased")
        async with a.turn():
            await getattr(rt, put)("a", "evicted")
            await getattr(rt, put)("a", "kept")
        assert bodies(await rt.dead_letters()) == ["evicted"]
        assert bodies(await a.messages() + await a.tasks()) == ["kept"]


@pytest.mark.parametrize("seed", range(4))
async def test_random_work_and_upheaval_lose_and_repeat_nothing(seed, store):
    """Every input ends in exactly one place: done, cancelled, or among the dead letters."""
    chance, names = random.Random(seed), ["a", "b", "c"]
    given, cancelled = {}, set()

    async def work(turn):
        await turn.recall("contested")
        await trio.sleep(chance.choice([0, 0, 0.002]))
        if chance.random() < 0.2:
            raise RuntimeError
        turn.send("done", turn.body)

    async def upheave(rt, n):
        agent = await rt.spawn(chance.choice(names), kind="worker")
        match chance.randrange(12):
            case 0:
                await agent.delete()
            case 1:
                await agent.terminate()
            case 2:
                await agent.resume()
            case 3:
                await chance.choice([agent.join, agent.join, agent.leave])("pool")
            case 4:
                await agent.remember("contested", n)
            case 5 if tasks := [task for task in given if task.startswith("task")]:
                # A deleted agent's tasks have gone with it.
                with suppress(perdure.NotFound):
                    if await rt.cancel(task := chance.choice(tasks[-3:])):
                        cancelled.add(given[task])
            case 6 | 7:
                given[await rt.send(agent.name, n)] = n
            case _:
                # The pool is gone while it has no members and no tasks.
                with suppress(perdure.NotFound):
                    given[await rt.assign(chance.choice([agent.name, "pool"]), n)] = n

    settings = {"max_attempts": 2, "retry_delay": 0.002, "passivate_after": 0.004}
    for life in range(4):
        async with perdure.open_runtime(store, behaviors={"worker": work}, **settings) as rt:
            await (await rt.spawn("a", kind="worker")).join("pool")
            done = await rt.spawn("done")
            for n in range(80 * life, 80 * life + 80):
                await upheave(rt, n)
            if life < 3:
                continue
            for name in names:
                await (await rt.spawn(name, kind="worker")).resume()
            await rt.agent("a").join("pool")
            with trio.fail_after(30):
                await rt.idle()
            ends = bodies(await done.messages() + await rt.dead_letters()) + list(cancelled)
            assert sorted(ends) == sorted(given.values())
            status = await rt.status()
            assert (status.tasks_waiting, status.messages_waiting) == (
                0,
                len(await done.messages()),
            )


async def test_a_boot_loads_no_agent_or_queue_that_has_nothing_to_do(store):
    async with perdure.open_runtime(store, behaviors={"ai": lambda turn: None}) as rt:
        for n in range(20):
            await rt.spawn(f"a{n}")
            await rt.send(f"a{n}", None)
            await rt.assign(f"a{n}", None)
        await rt.idle()
    async with perdure.open_runtime(store, behaviors={"ai": lambda turn: None}) as rt:
        await until(lambda: rt._link.meters.claims)
        await rt.idle()
        assert {machine.table for machine, _ in rt._link.node.actors} == {"kinds"}
