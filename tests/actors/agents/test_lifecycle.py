import pytest
import trio

import perdure
from tests.support import ControlledBackend, bodies, running


async def test_a_terminated_agent_keeps_its_state_and_work_until_resumed(store):
    seen = []
    behaviors = {"ai": lambda turn: seen.append((turn.body, turn.attempt))}
    async with perdure.open_runtime(store) as rt:
        a = await rt.spawn("a")
        await a.remember("k", 1)
        await rt.assign("a", "task")
        with pytest.raises(perdure.LeaseLost):
            async with a.turn():
                await a.terminate()
        await rt.send("a", "message")
        with pytest.raises(perdure.Conflict, match="terminated"):
            async with a.turn():
                pass
    async with perdure.open_runtime(store, behaviors=behaviors) as rt:
        a = await rt.spawn("a")
        await rt.idle()
        assert (seen, (await a.info()).status, await a.recall("k")) == ([], "terminated", 1)
        await a.resume()
        await rt.idle()
        assert sorted(seen) == [("message", 1), ("task", 1)]
        assert (await a.info()).counters.status_changes == 2


async def test_delete_voids_the_lease_buries_the_work_and_leaves_no_state(store):
    async with perdure.open_runtime(store) as rt:
        a = await rt.spawn("a", kind="old")
        await a.remember("k", 1, idempotency_key="key")
        await a.append("log", 1)
        await a.set_timer("t", 1, delay=100)
        await rt.send("a", "leased")
        await rt.send("a", "waiting")
        task = await rt.assign("a", "task")
        with pytest.raises(perdure.LeaseLost):
            async with a.turn() as turn:
                turn.remember("zombie", True)
                await a.delete()
        assert bodies(await rt.dead_letters()) == ["leased", "waiting", "task"]
        with pytest.raises(perdure.TaskFailed, match="deleted"):
            await rt.result(task)
        for call in (rt.send("a", 1), rt.assign("a", 1), a.memory(), a.delete()):
            with pytest.raises(perdure.NotFound):
                await call
    async with perdure.open_runtime(store) as rt:
        assert await rt.agents() == []
        a = await rt.spawn("a", kind="new")
        await a.remember("other", 2, idempotency_key="key")
        assert (await a.memory(), await a.log("log"), await a.timers()) == ({"other": 2}, [], [])
        assert (await a.info()).counters == perdure.Counters()
        await rt.retry_dead_letters()
        assert bodies(await a.messages() + await a.tasks()) == ["leased", "waiting", "task"]


@pytest.mark.parametrize("stop", ["terminate", "delete"])
async def test_a_stopped_agents_shared_task_goes_to_another(stop):
    async with perdure.open_runtime("memory:") as rt:
        a, b = await rt.spawn("a"), await rt.spawn("b")
        await a.join("jobs")
        await b.join("jobs")
        task = await rt.assign("jobs", "first")
        await rt.assign("jobs", "second")
        with pytest.raises(perdure.LeaseLost):
            async with a.turn():
                await getattr(a, stop)()
        async with b.turn() as turn:
            assert turn.id == task
        assert await rt.dead_letters() == []


async def test_the_counters_say_what_happened(autojump_clock):
    async def work(turn):
        if turn.source == "task":
            turn.send("b", 1 / turn.body)
            turn.assign("b", None)
            turn.evolve(turn.body)

    async with perdure.open_runtime("memory:", behaviors={"k": work}) as rt:
        a, b = await rt.spawn("a", kind="k"), await rt.spawn("b")
        await rt.send("a", None, sender="b")
        for body in (1, 0, 2):
            await rt.assign("a", body)
        await rt.idle()
        assert (await a.info()).counters == perdure.Counters(
            messages_sent=2,
            messages_received=1,
            tasks_assigned=3,
            tasks_completed=2,
            tasks_failed=1,
            coordination_events=2,
            learning_sessions=2,
        )
        assert (await b.info()).counters == perdure.Counters(
            messages_sent=1, messages_received=2, tasks_assigned=2
        )


async def test_a_store_under_steady_work_stops_growing(autojump_clock):
    """Also with agents that come and go, whose results no later write of theirs would expire."""
    backend, sizes = ControlledBackend(), []
    async with running(backend, {"ai": lambda turn: turn.body}, retention=100) as (rt, _):
        await rt.spawn("steady")
        for n in range(600):
            await rt.result(await rt.assign("steady", n, idempotency_key=str(n)))
            await rt.ask("steady", n, idempotency_key=str(n))
            passing = await rt.spawn(f"passing {n}")
            await rt.result(await rt.assign(passing.name, n))
            await passing.delete(idempotency_key="bye")
            await trio.sleep(1)
            sizes.append(await backend.count(""))
    assert sizes[50] < max(sizes[400:]) <= max(sizes[150:300])


async def test_a_migration_runs_once_for_each_older_agent_and_atomically(store):
    migrations = []

    async def migrate(turn, old_version):
        migrations.append((turn.agent_name, old_version))
        turn.remember("cents", await turn.recall("euros") * 100)
        turn.forget("euros")
        if len(migrations) == 1:
            raise RuntimeError("half way")

    async def show(turn):
        return await turn.memory()

    async with perdure.open_runtime(store) as rt:
        await (await rt.spawn("old")).remember("euros", 3)
    behaviors = {"ai": perdure.Behavior(show, version=2, migrate=migrate)}
    for _ in range(2):
        async with perdure.open_runtime(store, behaviors=behaviors, retry_delay=0.001) as rt:
            assert await rt.ask("old", None) == await rt.ask("old", None) == {"cents": 300}
            assert (await rt.agent("old").info()).state_version == 2
    async with perdure.open_runtime(store) as rt:
        await rt.spawn("new")
    async with perdure.open_runtime(store, behaviors=behaviors) as rt:
        assert await rt.ask("new", None) == {}
    assert migrations == [("old", 1), ("old", 1)]
    with pytest.raises(perdure.Conflict, match="state version 2"):
        async with perdure.open_runtime(store, behaviors={"ai": show}):
            pass
    with pytest.raises(perdure.Invalid, match="migrate"):
        perdure.Behavior(show, version=2)
