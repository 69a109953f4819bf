"""Ranking by the user's own function, and the vectors that are kept of it."""

import asyncio
import threading

import pytest
import trio

import perdure
from perdure.actors.indexes import matrix
from perdure.actors.indexes.passages import PASSAGE_CHARS, passages_of
from perdure.testing import SimulatedDisk
from perdure.testing.simulation import simulate
from tests.actors.search.support import Embed, places, vector_rows
from tests.support import cli, cli_json, on_asyncio_and_trio


async def fill(rt):
    agent = await rt.spawn("ada")
    await agent.remember("ride", "an old car"), await agent.append("chat", "my dog barks")
    return agent


@pytest.mark.parametrize("has_numpy", [True, False])
async def test_vectors_are_kept_until_the_model_changes(store, has_numpy, monkeypatch):
    if not has_numpy:
        monkeypatch.setattr(matrix, "_numpy", lambda: None)
    results = []
    for salt, embedded in ((0, 2), (0, 0), (1, 2), (1, 0)):
        async with perdure.open_runtime(store, embed=(embed := Embed(salt))) as rt:
            agent = rt.agent("ada") if results else await fill(rt)
            results.append(await agent.search("vehicle"))
            assert await places(agent, "puppy") == [("chat", 0)]
            # The first text tells which model it is.
            assert len(embed.seen[1:-2]) == embedded and len(await vector_rows(rt)) == 2
    assert [match.key for [match] in results] == ["ride"] * 4 and results[0] == results[1]


async def test_writes_embed_nothing_and_a_long_value_only_its_new_passages():
    lines = [f"Line number {n} of the diary." for n in range(200)]
    async with perdure.open_runtime("memory:", embed=(embed := Embed())) as rt:
        await (agent := await rt.spawn("ada")).remember("diary", lines)
        assert embed.seen == [] and await places(agent, "vehicle") == []
        embed.seen.clear()
        await agent.remember("diary", [*lines, "car " * 50])
        assert await places(agent, "vehicle") == ["diary"]
        assert len(embed.seen) <= 3


def test_passages_hold_the_whole_text():
    for text in ("", "word " * 999, "字" * 5000, "a.\n\nb. " * 700):
        found = passages_of(text)
        assert "".join("".join(found).split()) == "".join(text.split())
        assert all(len(passage) <= PASSAGE_CHARS for passage in found)


async def test_a_slow_model_holds_up_no_write_and_no_exit():
    entered, released = threading.Event(), threading.Event()

    def embed(texts):
        entered.set(), released.wait()
        return Embed()(texts)

    async with perdure.open_runtime("memory:", embed=embed) as rt, trio.open_nursery() as nursery:
        nursery.start_soon((agent := await fill(rt)).search, "car")
        await trio.to_thread.run_sync(entered.wait)
        await agent.remember("k", 1)
        assert await agent.recall("k") == 1
        nursery.cancel_scope.cancel()
    released.set()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda texts: 1 / 0, "ZeroDivisionError"),
        (lambda texts: None, "expected vectors"),
        (lambda texts: [[1.0] * 256] * 7, "7 vectors"),
        (lambda texts: [[float("nan")] * 256 for _ in texts], "finite"),
        (lambda texts: [[1.0] for _ in texts], "1 dimensions"),
    ],
)
async def test_words_work_while_the_function_fails_and_status_says_why(fault, reason):
    current = [Embed()]
    async with perdure.open_runtime("memory:", embed=lambda texts: current[-1](texts)) as rt:
        await (agent := await fill(rt)).search("car")
        current.append(fault), await agent.remember("new", "a car")
        assert sorted(await places(agent, "car")) == ["new", "ride"]
        status = await rt.status()
        assert reason in status.search and reason in status.warnings[0]
        current.pop()
        assert sorted(await places(agent, "vehicle")) == ["new", "ride"]
        assert (await rt.status()).warnings == []


@on_asyncio_and_trio
async def test_an_async_function_runs_on_the_openers_loop():
    async def embed(texts):
        threads.add(threading.current_thread())
        return Embed()(texts)

    threads = set()
    async with perdure.open_runtime("memory:", embed=embed) as rt:
        assert await places(await fill(rt), "vehicle") == ["ride"]
    assert threads == {threading.current_thread()}


def test_blocking_code_may_give_an_async_function():
    async def embed(texts):
        await asyncio.sleep(0)
        return Embed()(texts)

    with perdure.sync.open_runtime("memory:", embed=embed) as rt:
        (agent := rt.spawn("ada")).remember("ride", "a car")
        assert [match.key for match in agent.search("vehicle")] == ["ride"]


async def test_pages_are_ranked_by_meaning_and_found_by_it_if_none_has_the_words(store):
    async def paths(query, **options):
        return [hit.path[4:] for hit in await wiki.search(query, **options)]

    for embedded in (3, 0):
        async with perdure.open_runtime(store, embed=(embed := Embed())) as rt:
            wiki = rt.pages("wiki")
            await wiki.put("a.md", "# Garage\n\nThe **car** is red", actor="a")
            await wiki.put("b.md", "Dog, or soup with bread", actor="a")
            await wiki.put("c.md", "Dog, puppy puppy puppy puppy puppy", actor="a")
            await rt.pages("other").put("a.md", "car", actor="a")
            [hit] = await wiki.search("vehicle")
            assert (hit.path, hit.snippet, hit.marks) == ("/fs/a.md", "Garage The car is red", ())
            assert len(embed.seen[1:-1]) == embedded
            assert await paths("dog") == ["c.md", "b.md"]
            assert await paths("dog", words_only=True) == ["b.md", "c.md"]
            assert await paths("vehicle", words_only=True) == await paths('"vehicle"') == []
    async with perdure.open_runtime(store, embed=Embed()) as rt:
        await (wiki := rt.pages("wiki")).put("a.md", "Bread", actor="a")
        assert len(await vector_rows(rt)) == 2 and await paths("vehicle") == []


async def test_check_repair_and_a_command_that_only_reads_know_the_vectors(tmp_path):
    async with perdure.open_runtime("state.json", embed=Embed()) as rt:
        await (await fill(rt)).search("car")
    before = (store := tmp_path / "state.json").read_bytes()
    cli("check", "--store", store)
    [match] = cli_json("agent", "search", "ada", "cars", "--store", store)
    assert (match["key"], match["value"], store.read_bytes()) == ("ride", "an old car", before)
    store.write_bytes(before.replace(b'"an old car"', b'"an old car'))
    cli("check", "--repair", "--store", store)
    async with perdure.open_runtime("state.json.repaired") as rt:
        assert await vector_rows(rt) == ["agent/ada/vectors/log/chat/000000000000000"]


def test_a_search_works_on_a_full_disk(tmp_path):
    async def main():
        async with disk.open_runtime(embed=Embed()) as rt:
            agent = await fill(rt)
            disk.fill()
            for _ in range(3):
                assert await places(agent, "vehicle") == ["ride"]
                await trio.sleep(10)
            assert (await rt.status()).failed_commits == 1
            disk.heal()

    disk = SimulatedDisk(tmp_path)
    simulate(main)
