import datetime as dt
import random

import pytest
import trio

import perdure
from perdure.persist.memory import MemoryBackend
from perdure.testing import replay
from tests.actors.repair.stores import needs_no_repair
from tests.support import on_asyncio_and_trio, running

LARGE = "large " * 500


async def quote(amount):
    return amount * 2


async def clerk(turn):
    price = await turn.once("quote", quote, turn.body["amount"])
    turn.spend(tokens=10, usd=0.1)
    turn.remember("total", await turn.recall("total", 0) + price)
    turn.append("orders", price)
    turn.send("audit", price)
    return turn.body["plan"]


async def test_an_entry_tells_what_a_turn_did(store):
    async with perdure.open_runtime(store, behaviors={"k": clerk}, max_attempts=2) as rt:
        audit, agent = await rt.spawn("audit"), await rt.spawn("a", kind="k")
        await agent.remember("before", 1)
        assert await agent.history() == []
        sent = await rt.send("a", {"amount": 5, "plan": ("gold",)}, sender="audit")
        await rt.idle()
        await agent.forget("before")
        with pytest.raises(perdure.TaskFailed):
            await rt.result(await rt.assign("a", {"amount": 1}))
        (note,) = await audit.messages()
    async with perdure.open_runtime(store) as rt:
        turn, call, *failed = await rt.agent("a").history()
        assert (turn.seq, turn.agent, turn.source, turn.input_id) == (1, "a", "message", sent)
        assert (turn.sender, turn.body["plan"], turn.result) == ("audit", ("gold",), ("gold",))
        assert (turn.attempt, turn.version, turn.outcome, turn.error) == (1, 1, "committed", None)
        assert (turn.changed, turn.appended) == ({"total": 10}, {"orders": [10]})
        assert [(s.to, s.id) for s in turn.sent] == [("audit", note.id)]
        assert [(s.name, s.outcome) for s in turn.steps] == [("quote", 10)]
        assert turn.spent == {"tokens": 10, "usd": 0.1}
        assert (call.source, call.forgotten, call.previous) == ("call", ["before"], {"before": 1})
        assert [(e.source, e.attempt, e.outcome, e.changed) for e in failed] == [
            ("task", n, "failed", {}) for n in (1, 2)
        ]
        assert failed[0].error == "KeyError: 'plan'"
        assert 'return turn.body["plan"]' in failed[0].traceback
        assert await rt.failures() == failed[::-1]
        assert await rt.failures(limit=1, before=failed[1]) == failed[:1]
        assert await rt.failures(kind="other") == []
        assert await rt.failures(since=dt.datetime.now(dt.UTC) + dt.timedelta(1)) == []
        assert await rt.agent("a").history(key="total") == [turn]
        assert await rt.agent("a").history(last=1, before=3) == [call]
        assert await rt.agent("a").spent() == await rt.spent() == {"tokens": 30, "usd": 0.3}


async def scribble(turn):
    for action, key, value in turn.body:
        match action:
            case "remember":
                turn.remember(key, value)
            case "forget":
                turn.forget(key)
            case "append":
                turn.append(key, value)
            case "trim":
                turn.trim_log(key, keep=1)
            case "sleep":
                await turn.sleep(1)


async def state_of(agent):
    return await agent.memory(), [await agent.log(name) for name in "xy/"]


@pytest.mark.parametrize("seed", range(8))
async def test_every_earlier_state_can_be_read_forked_and_returned_to(seed, autojump_clock):
    chance, backend, states = random.Random(seed), MemoryBackend(), {}

    def action():
        kind = chance.choice(["remember", "remember", "forget", "append", "trim", "sleep"])
        return kind, chance.choice("xy/"), chance.choice([None, 1, "a", LARGE, LARGE + "2"])

    async with running(backend, {"k": scribble}, park_after=0) as (rt, _):
        agent = await rt.spawn("a", kind="k")
        await rt.ask("a", [])
        for _ in range(70):
            match chance.choice(["turn", "turn", "call", "rewind"]):
                case "turn":
                    await rt.ask("a", [action() for _ in range(3)])
                case "rewind" if states:
                    await agent.rewind(seq := chance.choice(list(states)))
                    assert await state_of(agent) == states[seq]
                case _:
                    await agent.remember(*action()[1:])
            states[(await agent.history(last=1))[0].seq] = await state_of(agent)
        rebuilt = {}
        for entry in await agent.history():
            rebuilt = {k: v for k, v in rebuilt.items() if k not in entry.forgotten} | entry.changed
            assert await agent.memory(at=entry.seq) == rebuilt
            assert await agent.recall("x", "none", at=entry.seq) == rebuilt.get("x", "none")
        for seq, state in states.items():
            assert await state_of(await agent.fork(f"fork {seq}", at=seq)) == state
        await rt.idle()
        await needs_no_repair(await backend.scan(""))


async def test_a_large_value_is_stored_once():
    backend = MemoryBackend()
    async with running(backend, {"k": lambda turn: turn.remember("k", turn.body)}) as (rt, _):
        await rt.send("a", LARGE, kind="k")
        await rt.idle()
        assert sum(LARGE.encode() in text for _, text in await backend.scan("")) == 1
        await rt.agent("a").remember("k", "small")
        assert sum(text.count(LARGE.encode()) for _, text in await backend.scan("")) == 1
        first, second = await rt.agent("a").history()
        assert first.body == first.changed["k"] == second.previous["k"] == LARGE


@pytest.mark.parametrize(
    ("settings", "kept"),
    [({"history": 5}, 5), ({"history_bytes": 20_000}, None), ({"history": 0}, 0)],
)
async def test_it_is_bounded_and_an_expired_entry_gives_no_value(settings, kept):
    backend = MemoryBackend()
    behaviors = {"k": lambda turn: turn.remember("k", f"{turn.body}{LARGE}")}
    async with running(backend, behaviors, **settings) as (rt, _):
        for n in range(200):
            await rt.ask("a", n, kind="k")
        await rt.idle()
        agent = rt.agent("a")
        entries = await agent.history()
        assert len(entries) == kept or (kept is None and 0 < len(entries) < 8)
        assert await backend.count("agent/a/history") <= 8
        for entry in entries:
            assert await agent.recall("k", at=entry.seq) == f"{entry.body}{LARGE}"
        for refused in (agent.recall("k", at=1), agent.rewind(1), agent.fork("b", at=1)):
            with pytest.raises(perdure.NotFound):
                await refused
        assert [each.name for each in await rt.agents()] == ["a"]
        await needs_no_repair(await backend.scan(""))


async def test_it_expires_with_the_retention_and_totals_outlive_it(autojump_clock):
    backend = MemoryBackend()
    async with running(backend, {"k": clerk}, retention=100, max_attempts=1) as (rt, _):
        sent = await rt.send("a", {"amount": 1}, kind="k")
        await rt.idle()
        await trio.sleep(101)
        assert await rt.agent("a").history() == await rt.failures() == []
        await rt.ask("b", {"amount": 1, "plan": None}, kind="k")
        await rt.idle()
        assert await backend.count("agent/a/history") == await backend.count("failures/") == 0
        assert (
            await rt.spent("a", sent) == await rt.agent("a").spent() == {"tokens": 10, "usd": 0.1}
        )


async def test_a_trace_and_its_cost_cover_the_whole_tree(autojump_clock):
    async def boss(turn):
        turn.spend(tokens=1)
        turn.publish("news", "begun")
        await turn.ask("helper", 0, kind="worker")
        tasks = [turn.assign(f"w{n}", n, kind="worker") for n in (1, 2, 1000)]
        await turn.gather(tasks, timeout=10, return_exceptions=True)

    async def worker(turn):
        turn.spend(tokens=10)
        if turn.body == 2:
            raise perdure.GiveUp("no")
        await turn.sleep(turn.body if turn.source == "task" else 0)

    async with running(MemoryBackend(), {"boss": boss, "worker": worker}) as (rt, _):
        await (await rt.spawn("reader", kind="worker")).subscribe("news")
        await rt.send("w1", 0, kind="worker")
        task = await rt.assign("boss", None, kind="boss")
        with pytest.raises(perdure.TaskFailed, match="TimedOut"):
            await rt.result(task)
        await rt.idle()
        trace = await rt.trace("boss", task)
        assert trace[0].agent == "boss"
        assert {e.agent for e in trace} == {"boss", "reader", "helper", "w1", "w2", "w1000"}
        assert {e.body for e in trace if e.agent == "w1"} == {1}
        assert [e.outcome for e in trace if e.agent == "boss"] == ["waiting", "waiting", "failed"]
        assert sum(e.spent.get("tokens", 0) for e in trace) == 51
        assert await rt.spent("boss", task) == {"tokens": 51}
        assert await rt.spent() == {"tokens": 61}


async def test_a_fork_is_its_own_agent_and_a_rewind_takes_the_version_back(store):
    async def migrate(turn, old):
        turn.remember("total", str(await turn.recall("total")))

    async with perdure.open_runtime(store, behaviors={"k": clerk}) as rt:
        await rt.ask("a", {"amount": 1, "plan": 0}, kind="k")
        await rt.agent("a").set_timer("t", None, delay=1000)
    newer = perdure.Behavior(lambda turn: None, version=2, migrate=migrate)
    async with perdure.open_runtime(store, behaviors={"k": newer}) as rt:
        await rt.ask("a", None)
        agent, fork = rt.agent("a"), await rt.agent("a").fork("b", at=1)
        assert ((await fork.info()).state_version, await fork.timers()) == (1, [])
        with pytest.raises(perdure.Conflict):
            await agent.fork("b")
        await rt.ask("b", None)
        await agent.rewind(1)
        assert ((await agent.info()).state_version, await agent.memory()) == (1, {"total": 2})
        assert await fork.memory() == {"total": "2"}


@pytest.mark.parametrize("how", ["purge", "compact", "delete"])
async def test_erasure_leaves_nothing_in_the_files(how, store):
    async def keep(turn):
        turn.remember("card", await turn.once("read", quote, turn.body))
        turn.remember("other", 1)

    def is_in_files():
        files = [f for f in store.parent.glob("state*") if f.is_file()]
        return any(b"secret" in file.read_bytes() for file in files)

    async with perdure.open_runtime(store, behaviors={"k": keep}) as rt:
        for body in ("secret", "secret" + LARGE):
            await rt.send("a", body, kind="k")
        await rt.idle()
        agent = rt.agent("a")
        if how == "delete":
            await agent.delete(purge=True)
        else:
            await agent.forget("card", purge=how == "purge")
        await rt.compact(keep_history=True)
        assert is_in_files() == (how == "compact")
        await rt.compact()
        assert not is_in_files()
        if how != "delete":
            assert await agent.memory(at=1) == {"other": 1}
            with pytest.raises(perdure.NotFound, match="erased"):
                await agent.recall("card", at=1)


async def test_a_purged_agent_leaves_nothing_of_its_waits_in_the_files(store):
    async def keep(turn):
        turn.emit(await turn.once("read", quote, "secret step"))
        await turn.wait_for("card")
        await turn.approval("secret request")
        if turn.body == "secret parked":
            await turn.wait_for("never")
        elif turn.body == "secret dead":
            raise perdure.GiveUp("secret reason")
        return "secret result"

    async with perdure.open_runtime(store, behaviors={"k": keep}, park_after=0) as rt:
        for put in (rt.send, rt.assign):
            for fate in ("done", "parked", "dead"):
                await put("a", f"secret {fate}", kind="k")
                await rt.signal("a", "card", "secret signal")
        await rt.signal("a", "untaken", "secret signal")
        await rt.idle()
        for asked in await rt.approvals():
            await rt.decide(asked.id, True, note="secret note")
        await rt.idle()
        assert (len(await rt.waits()), len(await rt.dead_letters())) == (2, 2)
        await rt.agent("a").delete(purge=True)
        await rt.compact()
        files = [file for file in store.parent.glob("state*") if file.is_file()]
        assert not any(b"secret" in file.read_bytes() for file in files)


@on_asyncio_and_trio
async def test_a_bad_turn_is_replayed_with_the_mended_code(store):
    async def bad(turn):
        rate = await turn.recall("rate")
        price = await turn.once("quote", quote, turn.body)
        extra = await turn.ask("echo", 1, kind="echo")
        turn.remember("total", (price + extra) / rate)

    async def mended(turn):
        rate = await turn.recall("rate")
        price = await turn.once("quote", quote, turn.body)
        extra = await turn.ask("echo", 1, kind="echo")
        turn.remember("total", (price + extra) / (rate or await turn.once("rate", quote, None)))
        turn.send("audit", "done")

    behaviors = {"k": bad, "echo": lambda turn: turn.body}
    async with perdure.open_runtime(store, behaviors=behaviors, max_attempts=1) as rt:
        agent = await rt.spawn("a", kind="k")
        await agent.remember("rate", 0)
        with pytest.raises(perdure.TaskFailed):
            await rt.ask("a", 3)
        await agent.remember("rate", 1)
        (failure,), before = await rt.failures(), await agent.history()
        assert (await replay(rt, "a", failure.seq, bad)).error == failure.error
        with pytest.raises(perdure.Error, match="'rate' was never saved"):
            await replay(rt, "a", failure.seq, mended)
        entry = await replay(rt, "a", failure.seq, mended, steps={"rate": 7})
        assert (entry.outcome, entry.changed) == ("committed", {"total": 1})
        assert [sent.to for sent in entry.sent] == ["audit"]
        assert await agent.history() == before
