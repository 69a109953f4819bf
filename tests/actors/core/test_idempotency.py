from dataclasses import dataclass

import pytest
import trio

import perdure
from perdure.actors.core import receipts
from perdure.persist.memory import MemoryBackend
from tests.support import bodies, running


async def test_a_repeat_returns_the_first_result_after_a_restart_too(store):
    async def work(rt):
        agent = await rt.spawn("a")
        await agent.append("log", 1, idempotency_key="append")
        return (
            await rt.send("a", {"x": 1, "y": {"p", "q"}}, idempotency_key="a/key"),
            await rt.assign("a", "job", idempotency_key="a/key"),
        )

    async with perdure.open_runtime(store) as rt:
        first = await work(rt)
    async with perdure.open_runtime(store) as rt:
        assert await work(rt) == first
        assert await rt.send("a", {"y": {"q", "p"}, "x": 1}, idempotency_key="a/key") == first[0]
        agent = rt.agent("a")
        assert [len(await agent.messages()), len(await agent.tasks())] == [1, 1]
        assert await agent.log("log") == [1]


async def test_concurrent_repeats_have_one_effect(store):
    ids = set()

    async def send():
        ids.add(await rt.send("a", 1, idempotency_key="k"))

    async with perdure.open_runtime(store) as rt:
        await rt.spawn("a")
        async with trio.open_nursery() as nursery:
            for _ in range(20):
                nursery.start_soon(send)
        assert {message.id for message in await rt.agent("a").messages()} == ids
    assert len(ids) == 1


async def test_other_content_is_a_conflict_and_a_refusal_uses_up_no_key():
    async with perdure.open_runtime("memory:") as rt:
        with pytest.raises(perdure.NotFound):
            await rt.send("a", 1, idempotency_key="k")
        await rt.spawn("a")
        await rt.send("a", 1, idempotency_key="k")
        for other in (2, 1.0, True):
            with pytest.raises(perdure.Conflict, match="'k'"):
                await rt.send("a", other, idempotency_key="k")
        assert bodies(await rt.agent("a").messages()) == [1]


async def test_keys_last_seven_days(autojump_clock):
    async with perdure.open_runtime("memory:") as rt:
        await rt.spawn("a")
        first = await rt.send("a", 1, idempotency_key="k")
        await trio.sleep(7 * 86400 - 1)
        assert await rt.send("a", 1, idempotency_key="k") == first
        await trio.sleep(2)
        second = await rt.send("a", 1, idempotency_key="k")
        await rt.send("a", 1, idempotency_key="other")
        assert await rt.send("a", 1, idempotency_key="k") == second != first


async def test_only_the_newest_keys_are_kept():
    backend, sizes = MemoryBackend(), []
    async with running(backend, retention_count=5) as (rt, _):
        agent = await rt.spawn("a")
        for n in range(30):
            await agent.remember("k", n, idempotency_key=str(n))
            sizes.append(await backend.count(""))
        await agent.remember("k", 25, idempotency_key="25")
        assert await agent.recall("k") == 29
        await agent.remember("k", 24, idempotency_key="24")
        assert await agent.recall("k") == 24
    assert len(set(sizes[4:])) == 1


async def test_a_repeat_may_write_a_whole_number_as_a_float():
    """As it does when it comes over HTTP or from another node."""
    async with perdure.open_runtime("memory:") as rt:
        agent = await rt.spawn("a")
        await agent.set_timer("t", None, delay=500, idempotency_key="k")
        first = await agent.timers()
        await agent.set_timer("t", None, delay=500.0, idempotency_key="k")
        assert await agent.timers() == first
        with pytest.raises(perdure.Conflict):
            await agent.set_timer("t", None, delay=500.5, idempotency_key="k")


async def test_the_order_of_a_dict_does_not_count_whatever_its_keys():
    async with perdure.open_runtime("memory:") as rt:
        await rt.spawn("a")
        first = await rt.send("a", {2: {(1,): 0, None: 1}, 1: "x"}, idempotency_key="k")
        assert await rt.send("a", {1: "x", 2: {None: 1, (1,): 0}}, idempotency_key="k") == first
        with pytest.raises(perdure.Conflict):
            await rt.send("a", {2: "x", 1: {None: 1, (1,): 0}}, idempotency_key="k")


async def test_a_receipt_of_format_2_matches_its_repeat_which_now_has_marks(monkeypatch):
    @dataclass
    class Order:
        lines: dict[int, str]

    async with perdure.open_runtime("memory:") as rt:
        await rt.spawn("a")
        with monkeypatch.context() as patched:
            patched.setattr(receipts, "_digest", lambda op: "20a844d7520602d028df1c2a5a308d84")
            first = await rt.send("a", {"lines": {2: "b", 1: "a"}}, idempotency_key="k")
        assert await rt.send("a", Order({2: "b", 1: "a"}), idempotency_key="k") == first
