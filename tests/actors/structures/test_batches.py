"""Many keys of an agent's memory at a time. The adapters' tests cover the rest."""

import pytest

import perdure
from perdure.actors.structures.batches import EditMemory, RecallMany, ScanMemory
from perdure.actors.structures.chains import EditChains, Node, ReadChain
from perdure.actors.structures.entries import SWEPT_PER_WRITE, EditEntries, NewEntry
from perdure.actors.structures.item_lists import PopItem, PushItems
from perdure.persist.memory import MemoryBackend
from tests.support import running


async def test_an_edit_is_whole_or_refused():
    async with running(MemoryBackend()) as (_, engine):
        assert await engine.call(ScanMemory("a")) == {}
        await engine.call(EditMemory("a", {"x/1": b"1", "x/2": b"2", "y": b"3"}, kind="k"))
        for guard in ({"expect": {"y": b"4"}}, {"absent": ["y"]}, {"kind": "other"}):
            with pytest.raises(perdure.Conflict):
                await engine.call(EditMemory("a", {"z": b"0"}, forget=["y"], **guard))
        assert await engine.call(ScanMemory("a", "x/", after="x/1")) == {"x/2": b"2"}
        await engine.call(EditMemory("a", forget_prefixes=["x/"], expect={"y": b"3"}))
        assert await engine.call(RecallMany("a", ["x/1", "y", "z"])) == {"y": b"3"}


async def test_a_repeated_push_or_pop_takes_effect_once():
    async with running(MemoryBackend()) as (rt, engine):
        for _ in range(2):
            await engine.call(PushItems("a", [b"1", b"2"], "k", idempotency_key="push"))
        for _ in range(2):
            assert [*(await engine.call(PopItem("a", idempotency_key="pop"))).values()] == [b"2"]
        assert await rt.agent("a").memory() == {"items/000000000000000": 1, "length": 1}


async def test_a_write_sweeps_a_bounded_number_of_expired_entries_and_no_live_one(mock_clock):
    async with running(MemoryBackend()) as (rt, engine):
        entries = [NewEntry(f"a/{n}", b"0", ttl=1) for n in range(SWEPT_PER_WRITE + 3)]
        await engine.call(EditEntries("a", [*entries, NewEntry("late", b"0", ttl=9)], kind="k"))
        mock_clock.jump(2)
        sweep = EditEntries("a", refresh=["a/9"])
        assert [await engine.call(sweep) for _ in range(3)] == [SWEPT_PER_WRITE, 3, 0]
        assert [k for k in await rt.agent("a").memory() if "entries" in k] == ["entries/late"]


async def test_a_node_needs_its_parent_and_goes_when_nothing_holds_it():
    async with running(MemoryBackend()) as (rt, engine):
        root, leaf, stray = Node("r", None, b"1"), Node("l", "r", b"2"), Node("s", "r", b"3")
        with pytest.raises(perdure.Conflict, match="'r'"):
            await engine.call(EditChains("a", "one", ["l"], [leaf], kind="k"))
        assert await rt.agents() == []
        await engine.call(EditChains("a", "one", ["l"], [root, leaf, stray], kind="k"))
        assert await engine.call(ReadChain("a", "l")) == [root, leaf]
        assert list(await rt.agent("a").memory()) == ["nodes/l", "nodes/r", "one"]


async def test_a_chain_that_was_edited_into_a_ring_is_read_once():
    async with running(MemoryBackend()) as (rt, engine):
        agent = await rt.spawn("a")
        await agent.remember("nodes/n", {"id": "n", "parent": "n", "value": 1})
        assert await engine.call(ReadChain("a", "n")) == [Node("n", "n", b"1")]
