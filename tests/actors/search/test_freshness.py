"""A search finds all that was acknowledged, and nothing else, whatever has happened before."""

import random
from contextlib import suppress

import pytest
import trio

import perdure
from perdure.actors.indexes import registry
from perdure.actors.structures.batches import EditMemory
from perdure.actors.structures.item_lists import PushItems
from perdure.persist.values.codec import encode
from tests.actors.cluster.support import balanced, cluster, name_on, node_of
from tests.actors.search.support import Embed, places, vector_rows
from tests.support import cli, output_until_killed

WORDS = ["kiln", "glaze", "clay", "wheel"]


async def nothing(turn):
    pass


async def holders(agent, word):
    found = {key for key, value in (await agent.memory()).items() if word in value}
    for log in ("a", "b"):
        found |= {(log, entry) for entry in await agent.log(log) if word in entry}
    return found


async def change(rt, agent, rng, number):
    text, key, log = f"{rng.choice(WORDS)} n{number}", rng.choice("xyz"), rng.choice("ab")
    match rng.choices(range(7), [6, 2, 8, 2, 2, 0.5, 2])[0]:
        case 0:
            await agent.remember(key, text)
        case 1:
            await agent.forget(key, purge=rng.random() < 0.3)
        case 2:
            await agent.append(log, text)
        case 3:
            await agent.trim_log(log, keep=rng.randrange(3))
        case 4 if history := await agent.history():
            with suppress(perdure.NotFound):
                await agent.rewind(rng.choice(history).seq)
        case 5:
            await agent.delete()
            await rt.spawn(agent.name, kind="k")
        case _:
            await rt.ask(agent.name, None)


async def wander(runtimes, seed, steps):
    rng = random.Random(seed)
    for name in ("ada", "ada/x"):
        await runtimes[0].spawn(name, kind="k")
    for number in range(steps):
        rt = rng.choice(runtimes)
        await change(rt, agent := rt.agent(rng.choice(["ada", "ada/x"])), rng, number)
        if rng.random() < 0.3:
            word, agent = rng.choice(WORDS), rng.choice(runtimes).agent(agent.name)
            with trio.move_on_after(rng.random() / 500):
                await agent.search(word)
            found = await agent.search(word, limit=1000)
            assert {m.key or (m.log, m.value) for m in found} == await holders(agent, word)
    rows = dict(await runtimes[0]._link.backend.scan(""))
    assert {key.replace("/vectors/", "/") for key in rows} == {
        key for key in rows if "/vectors/" not in key
    }


def by_word(texts):
    return [[float(word in text) for word in WORDS] for text in texts]


@pytest.mark.parametrize("changes_max", [3, 4096])
async def test_any_changes_on_a_disk(store, changes_max, monkeypatch):
    monkeypatch.setattr(registry, "_CHANGES_MAX", changes_max)
    for seed in range(2):
        async with perdure.open_runtime(store, behaviors={"k": nothing}, embed=by_word) as rt:
            await wander([rt], seed, 120)


async def test_any_changes_through_several_nodes(url):
    async with cluster(url, {"k": nothing}, {"k": nothing}, embed=by_word) as runtimes:
        await wander(runtimes, 0, 80)


async def test_an_agent_that_moves_away_and_back_embeds_nothing_again(url):
    async with perdure.open_runtime(url, embed=(embed := Embed())) as first:
        agents = [await first.spawn(f"agent-{n}") for n in range(8)]
        for agent in agents:
            await agent.remember("old", "my car"), await agent.remember("kept", "my dog")
            assert await places(agent, "vehicle") == ["old"]
        async with perdure.open_runtime(url, embed=(other := Embed())) as second:
            await balanced(first, second)
            moved = second.agent(name_on(second))
            await moved.forget("old"), await moved.remember("new", "a car")
            assert await places(first.agent(moved.name), "vehicle") == ["new"]
            assert other.seen[1:] == ["new\na car", "vehicle"]
            await moved.remember("new", "a boat")
        await balanced(first)
        embed.seen.clear()
        assert await places(first.agent(moved.name), "vehicle puppy") == ["kept"]
        assert embed.seen == ["new\na boat", "vehicle puppy"]


async def test_a_restore_takes_the_index_back(store, tmp_path):
    async with perdure.open_runtime(store, embed=Embed()) as rt:
        await (agent := await rt.spawn("ada")).remember("k", "car")
        await agent.search("car"), await rt.backup(tmp_path / "backup.json")
        await agent.remember("k", "dog"), await agent.append("chat", "dog")
        assert len(await agent.search("puppy")) == 2
        await trio.to_thread.run_sync(cli, "restore", "backup.json", "--store", store)
        assert (await places(agent, "puppy"), await places(agent, "vehicle")) == ([], ["k"])


async def test_a_long_trim_and_a_fork(store):
    async def fill(turn):
        for n in range(turn.body):
            turn.append("chat", f"kiln {n}")

    async with perdure.open_runtime(store, behaviors={"k": fill}, embed=by_word) as rt:
        await rt.ask("ada", 600, kind="k")
        agent = rt.agent("ada")
        assert len(await agent.search("kiln", limit=5000)) == 600
        await rt.ask("ada", 600), await agent.trim_log("chat", keep=2)
        for each in (agent, await agent.fork("bo")):
            assert sorted(await places(each, "kiln")) == [("chat", 1198), ("chat", 1199)]
        assert len(await vector_rows(rt)) == 4


async def test_erasure_leaves_neither_text_nor_vectors(store):
    async with perdure.open_runtime(store, behaviors={"k": nothing}, embed=Embed()) as rt:
        await rt.ask("ada", None, kind="k")
        ada, bo, wiki = rt.agent("ada"), await rt.spawn("bo"), rt.pages("wiki")
        await ada.remember("k", "zanzibar"), await ada.append("chat", "zanzibar")
        await bo.remember("k", "zanzibar"), await wiki.put("a.md", "zanzibar", actor="a")
        assert all([await each.search("zanzibar island") for each in (ada, bo, wiki)])
        assert len(await vector_rows(rt)) == 4
        await ada.forget("k"), await ada.trim_log("chat", keep=0), await bo.delete()
        await wiki.delete("a.md", actor="a"), await wiki.purge("a.md")
        assert await vector_rows(rt) == []
        await rt.compact()
        for file in filter(lambda path: path.is_file(), store.parent.iterdir()):
            assert b"zanzibar" not in file.read_bytes() and b"/vectors/" not in file.read_bytes()


async def test_what_is_forgotten_while_it_is_embedded_keeps_no_vectors():
    async def embed(texts):
        if "k\ncar" in texts:
            await agent.forget("k"), await agent.append("chat", "written meanwhile")
        return Embed()(texts)

    async with perdure.open_runtime("memory:", embed=embed) as rt:
        await (agent := await rt.spawn("ada")).remember("k", "car")
        assert await places(agent, "car meanwhile") == [("chat", 0)]
        assert await vector_rows(rt) == ["agent/ada/vectors/log/chat/000000000000000"]


async def test_indexes_make_way_and_agents_that_never_search_have_none():
    async with perdure.open_runtime("memory:", index_memory=1) as rt:
        agents = [await rt.spawn(f"a{n}") for n in range(20)]
        for agent in agents:
            await agent.remember("k", "kiln")
        assert not node_of(rt).indexes.changes
        for word in ("kiln", "clay"):
            for agent in agents:
                assert await places(agent, word) == ["k"]
                await agent.remember("k", "clay")
        assert len(node_of(rt).indexes.changes) == 5


async def test_bulk_writes_are_followed(store):
    async with perdure.open_runtime(store) as rt:
        await (agent := await rt.spawn("ada")).search("kiln")
        await rt._link.call(PushItems("ada", [encode("kiln")] * 1500))
        await rt._link.call(EditMemory("ada", {f"z{n}": encode("kiln") for n in range(50)}))
        assert len(await agent.search("kiln", limit=5000)) == 1550
        await rt._link.call(EditMemory("ada", forget=[f"items/{n:015}" for n in range(0, 1500, 3)]))
        assert len(await agent.search("kiln", limit=5000)) == 1050


WRITER = """
import itertools, sys, perdure
from concurrent.futures import ThreadPoolExecutor
def embed(texts):
    return [[float(word in text) for word in ("kiln", "glaze", "clay", "wheel")] for text in texts]
rt = perdure.sync.open_runtime(sys.argv[1], embed=embed)
agent, pool = rt.spawn("ada"), ThreadPoolExecutor(2)
for n in itertools.count():
    word = ("kiln", "glaze", "clay")[n % 3]
    agent.remember("xyzw"[n % 4], word), agent.append("a", f"{word} {n}")
    agent.trim_log("a", keep=9), pool.submit(agent.search, word)
    print(n, flush=True)
"""


async def test_kills_while_it_indexes(store):
    for lines in (7, 30):
        output_until_killed("-c", WRITER, store, lines=lines)
        async with perdure.open_runtime(store, embed=by_word) as rt:
            for word in WORDS:
                found = await (agent := rt.agent("ada")).search(word, limit=100)
                assert {m.key or (m.log, m.value) for m in found} == await holders(agent, word)
