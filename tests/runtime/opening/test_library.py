import asyncio
import datetime as dt
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest
import trio

import perdure
from tests.support import bodies

ODD_NAMES = ["a", "a/", "a/memory", "a%2F", "", " ", "é🙂\u2028", 'q"\\\n\0', "..", "task_1@a"]


@pytest.fixture(params=["trio", "asyncio"])
def run(request):
    return lambda main: anyio.run(main, backend=request.param)


def test_everything_returns_at_boot(run, store):
    skill = perdure.Skill(name="triage", description="Sorts.", tools=["search"])

    async def main():
        async with perdure.open_runtime(store) as rt:
            agent = await rt.spawn("a", kind="clerk", skills=["triage"], role="Files things")
            await agent.remember("when", dt.date(2026, 1, 2))
            await agent.remember("none", None)
            await agent.remember("gone", 1)
            await agent.forget("gone")
            for n in range(12):
                await agent.append("log", n)
            await agent.evolve({"generation": 2})
            await agent.update(label="Front desk")
            message_id = await rt.send("a", ("hi", b"\xff"), sender="user")
            task_id = await rt.assign("a", {"n": 1}, priority="low")
            await rt.assign("a", {"n": 2}, priority="high")
            await rt.register_skill(skill)
        async with perdure.open_runtime(store) as rt:
            [agent] = await rt.agents()
            assert await agent.memory() == {"when": dt.date(2026, 1, 2), "none": None}
            assert [await agent.recall(key, "default") for key in ("none", "gone")] == [
                None,
                "default",
            ]
            assert await agent.log("log") == await agent.log("log", last=99) == list(range(12))
            assert [await agent.log("log", last=n) for n in (0, 2)] == [[], [10, 11]]
            assert await agent.evolution() == {"generation": 2}
            [message] = await agent.messages()
            assert (message.id, message.body, message.sender) == (
                message_id,
                ("hi", b"\xff"),
                "user",
            )
            assert bodies(await agent.tasks()) == [{"n": 1}, {"n": 2}]
            assert (await rt.task(task_id)).priority == "low"
            assert skill in await rt.skills()
            info = await agent.info()
            assert (info.kind, info.label, info.role) == ("clerk", "Front desk", "Files things")
            status = await rt.status()
            assert (status.agents, status.messages_waiting, status.tasks_waiting) == (1, 1, 2)
            assert status.durable

    run(main)


async def test_names_and_keys_may_hold_any_text(store):
    async with perdure.open_runtime(store) as rt:
        tasks = {}
        for name in ODD_NAMES:
            agent = await rt.spawn(name)
            tasks[name] = await rt.assign(name, name)
            for key in ODD_NAMES:
                await agent.remember(key, [name, key])
                await agent.append(key, name)
    async with perdure.open_runtime(store) as rt:
        assert sorted(agent.name for agent in await rt.agents()) == sorted(ODD_NAMES)
        for name in ODD_NAMES:
            assert await rt.agent(name).memory() == {key: [name, key] for key in ODD_NAMES}
            assert await rt.agent(name).log("a") == [name]
            assert (await rt.task(tasks[name])).body == name


async def test_the_largest_and_deepest_values_survive_as_memory_messages_and_tasks(store):
    deep = (b"x",)
    for _ in range(127):
        deep = (deep,)
    values = [deep, "é" * (2**21 - 1)]
    async with perdure.open_runtime(store, queue_cap=1) as rt:
        agent = await rt.spawn("a")
        await agent.remember("k", deep)
        for value in values:
            await rt.send("a", value, idempotency_key=str(len(value)))
            await rt.assign("a", value)
    async with perdure.open_runtime(store) as rt:
        agent = rt.agent("a")
        assert await agent.recall("k") == deep
        assert bodies(await rt.dead_letters()) == [deep, deep]
        assert bodies(await agent.messages()) == bodies(await agent.tasks()) == values[1:]


def test_errors_come_out_bare_and_the_store_is_closed(run, store):
    async def main():
        with pytest.raises(perdure.NotFound):
            async with perdure.open_runtime(store) as rt:
                with pytest.raises(perdure.StoreLocked, match="process"):
                    async with perdure.open_runtime(store):
                        pass
                await rt.send("nobody", 1)
        with pytest.raises(perdure.StoreUnavailable, match="closed"):
            await rt.spawn("a")

    run(main)
    assert sorted(path.name for path in store.parent.iterdir()) == [
        store.name,
        store.name + ".lock",
    ]


def test_a_cancelled_body_can_still_write_and_the_store_is_closed(run, store):
    async def main():
        with anyio.CancelScope() as scope:
            async with perdure.open_runtime(store) as rt:
                try:
                    scope.cancel()
                    await anyio.sleep_forever()
                finally:
                    with anyio.CancelScope(shield=True):
                        await rt.spawn("late")
        async with perdure.open_runtime(store) as rt:
            assert [agent.name for agent in await rt.agents()] == ["late"]

    run(main)


def test_asyncio_callers_keep_their_order_and_may_be_cancelled_or_on_other_loops():
    async def main():
        async with perdure.open_runtime("state.json") as rt:
            agent = await rt.spawn("a")
            await asyncio.gather(*(rt.send("a", n) for n in range(500)))
            doomed = asyncio.ensure_future(agent.remember("k", 1))
            await asyncio.sleep(0)
            doomed.cancel()
            await asyncio.to_thread(asyncio.run, rt.send("a", 500))
            assert bodies(await agent.messages()) == list(range(501))

    asyncio.run(main())
    assert "perdure socket" not in [thread.name for thread in threading.enumerate()]


async def test_the_default_store_is_dals():
    async with perdure.open_runtime() as rt:
        await rt.spawn("a")
    assert '"version": 3' in Path(".dal/agent_runtime.json").read_text()


async def test_a_damaged_store_is_refused_unless_it_is_set_aside():
    Path("state.json").write_text("{ not json")
    with pytest.raises(perdure.StoreDamaged):
        async with perdure.open_runtime("state.json"):
            pass
    async with perdure.open_runtime("state.json", on_damage="set_aside") as rt:
        [kept] = (await rt.status()).set_aside
    assert Path(kept).read_text() == "{ not json"


async def test_a_backup_under_load_holds_all_that_was_acknowledged_before_it(store):
    async def write():
        while True:
            await agent.append("log", "x")

    async with perdure.open_runtime(store) as rt, trio.open_nursery() as nursery:
        agent = await rt.spawn("a")
        nursery.start_soon(write)
        await agent.remember("k", "before")
        await rt.backup("copy" + store.suffix)
        nursery.cancel_scope.cancel()
    async with perdure.open_runtime("copy" + store.suffix) as rt:
        assert await rt.agent("a").recall("k") == "before"


def test_importing_perdure_loads_no_server_adapter_host_tracer_or_prolog():
    code = "import perdure, sys; perdure.sync.open_runtime('memory:'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "perdure.actors" in loaded
    assert not loaded & {
        *("starlette", "uvicorn", "httpx2", "pydantic", "click", "aiosqlite", "perdure.http"),
        *("perdure.adapters", "langgraph", "langchain_core", "agents", "pydantic_ai"),
        *("openai", "anthropic", "mcp", "perdure.mcp", "opentelemetry", "janus_swi"),
    }
