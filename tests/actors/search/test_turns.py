"""A search as a read of a turn."""

import pytest

import perdure
from perdure.testing import replay
from tests.actors.search.support import Embed, places, vector_rows


async def test_a_turn_searches_its_own_writes_and_nobody_else_does():
    async with perdure.open_runtime("memory:", embed=Embed()) as rt:
        agent = await rt.spawn("ada")
        await agent.remember("gone", "car"), await agent.remember("changed", "car")
        await agent.append("chat", "car"), await agent.append("chat", "car")
        stored = {"gone", "changed", ("chat", 0), ("chat", 1)}
        await rt.send("ada", None)
        with pytest.raises(ZeroDivisionError):
            async with agent.turn() as turn:
                turn.forget("gone"), turn.remember("changed", "dog"), turn.remember("new", "car")
                turn.trim_log("chat", keep=1), turn.append("chat", "my car")
                assert set(await places(turn, "vehicle")) == {"new", ("chat", 1), ("chat", 2)}
                assert set(await places(agent, "vehicle")) == stored
                assert await places(turn, "puppy") == ["changed"]
                raise ZeroDivisionError
        assert set(await places(agent, "vehicle puppy")) == stored
        assert len(await vector_rows(rt)) == 4


@pytest.mark.parametrize(
    ("options", "is_conflict"), [({}, True), ({"logs": ["new"]}, True), ({"logs": ["b"]}, False)]
)
async def test_a_change_to_what_it_searched_is_a_conflict(options, is_conflict):
    async def behavior(turn):
        runs.append(await places(turn, "kiln", **options))
        if len(runs) == 1:
            await rt.agent("ada").append("new", "kiln")

    runs = []
    async with perdure.open_runtime("memory:", behaviors={"k": behavior}) as rt:
        await rt.ask("ada", None, kind="k")
    assert runs == [[], [("new", 0)]][: 1 + is_conflict]


async def test_a_finished_part_and_a_replay_get_what_was_found_then(store):
    async def behavior(turn):
        turn.append("chat", "own kiln")
        before = await turn.search("kiln")
        await turn.wait_for("go")
        return [sorted(m.value for m in found) for found in (before, await turn.search("kiln"))]

    async with perdure.open_runtime(store, behaviors={"k": behavior}, park_after=0) as rt:
        await (agent := await rt.spawn("ada", kind="k")).remember("k", "first kiln")
        task = await rt.assign("ada", None)
        await rt.idle(), await agent.remember("k", "second kiln")
    async with perdure.open_runtime(store, behaviors={"k": behavior}) as rt:
        await rt.signal("ada", "go")
        expected = [["first kiln", "own kiln"], ["own kiln", "second kiln"]]
        assert await rt.result(task) == expected
        [last] = await (agent := rt.agent("ada")).history(last=1)
        await agent.remember("k", "third kiln")
        assert (await replay(rt, "ada", last.seq, behavior)).result == expected


async def test_a_remote_worker_searches_with_the_servers_function(serve, tmp_path):
    async def behavior(turn):
        turn.remember("pet", "a dog")
        return await places(turn, "vehicle puppy", limit=5)

    (tmp_path / "agent.toml").write_text('[agent]\nembed = "vectors:embed"')
    (tmp_path / "vectors.py").write_text(
        "async def embed(texts):\n"
        "    return [[1, 0] if 'Soup' in text else [0, 1] for text in texts]"
    )
    async with perdure.connect(serve().url, behaviors={"k": behavior}) as rt:
        await (agent := await rt.spawn("ada", kind="k")).remember("ride", ("a car",))
        await agent.remember("food", "Soup")
        assert sorted(await rt.ask("ada", None)) == ["pet", "ride"]
        assert (await agent.search("car"))[0].value == ("a car",)
