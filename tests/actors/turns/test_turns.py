from dataclasses import dataclass

import anyio
import pytest
import trio

import perdure
from tests.support import ControlledBackend, bodies, on_asyncio_and_trio, running, until


async def count(turn):
    total = await turn.recall("total", 0) + turn.body["n"]
    turn.remember("total", total)
    turn.send("auditor", {"total": total})
    return total


@on_asyncio_and_trio
async def test_concurrent_increments_all_count(store):
    async with perdure.open_runtime(store, behaviors={"counter": count}) as rt:
        auditor, counter = await rt.spawn("auditor"), await rt.spawn("c1", kind="counter")
        results = []

        async def add():
            results.append(await rt.result(await rt.assign("c1", {"n": 1})))

        async with anyio.create_task_group() as group:
            for _ in range(50):
                group.start_soon(add)
        assert sorted(results) == list(range(1, 51))
        assert await counter.recall("total") == 50
        assert bodies(await auditor.messages()) == [{"total": n} for n in range(1, 51)]


@on_asyncio_and_trio
async def test_waiting_work_resumes_at_boot_with_no_call(store):
    async with perdure.open_runtime(store) as rt:
        for name in "abcd":
            await rt.spawn(name, kind="k")
        await rt.send("a", "message")
        await rt.assign("b", "task")
        await rt.agent("c").set_timer("t", "timer", delay=0)
        await rt.agent("d").join("shared")
        await rt.assign("shared", "shared task")
    seen = []

    async def note(turn):
        seen.append((turn.agent_name, turn.source, turn.body))

    async with perdure.open_runtime(store, behaviors={"k": note}):
        await until(lambda: len(seen) == 4)
    assert sorted(seen) == [
        ("a", "message", "message"),
        ("b", "task", "task"),
        ("c", "timer", "timer"),
        ("d", "task", "shared task"),
    ]


async def test_a_turn_and_all_its_effects_are_one_batch_and_unseen_before_it():
    backend = ControlledBackend()
    async with running(backend) as (rt, _):
        a, b = await rt.spawn("a"), await rt.spawn("b")
        await b.subscribe("news")
        await a.remember("old", 1)
        await rt.send("a", "go")
        async with a.turn() as turn:
            turn.remember("k", (1, 2))
            turn.forget("old")
            turn.append("log", "entry")
            turn.evolve({"level": 2})
            turn.set_timer("later", None, delay=60)
            sent, published = turn.send("b", "hello"), turn.publish("news", "extra")
            assigned = turn.assign("b", "job", priority="high")
            assert await turn.memory() == {"k": (1, 2)}
            assert await turn.recall("old", "gone") == "gone"
            assert await turn.log("log") == await turn.log("log", last=5) == ["entry"]
            assert await turn.log("log", last=0) == []
            assert await turn.evolution() == {"level": 2}
            assert (await a.memory(), await b.messages()) == ({"old": 1}, [])
            backend.batches.clear()
        assert len(backend.batches) == 1
        assert (await a.memory(), await a.log("log")) == ({"k": (1, 2)}, ["entry"])
        assert [timer.name for timer in await a.timers()] == ["later"]
        assert [(m.id, m.sender) for m in await b.messages()] == [(sent, "a"), (published, "a")]
        assert [(t.id, t.priority) for t in await b.tasks()] == [(assigned, "high")]
        assert await a.messages() == []
        with pytest.raises(perdure.Invalid, match="over"):
            turn.remember("late", 1)


async def test_an_error_in_the_block_keeps_the_input_and_drops_the_effects(autojump_clock):
    async with perdure.open_runtime("memory:") as rt:
        a = await rt.spawn("a")
        first = await rt.send("a", 1)
        await rt.send("a", 2)
        with pytest.raises(ZeroDivisionError):
            async with a.turn() as turn:
                assert bodies(await a.messages()) == [2]
                turn.remember("k", 1)
                ids = turn.send("a", "x"), turn.assign("a", "y")
                raise ZeroDivisionError
        assert (await a.memory(), bodies(await a.messages())) == ({}, [1, 2])
        assert (await a.info()).messages_waiting == (await rt.status()).messages_waiting == 2
        with trio.CancelScope() as scope:
            async with a.turn() as turn:
                assert (turn.id, turn.attempt) == (first, 2)
                scope.cancel()
                await trio.sleep_forever()
        async with a.turn() as turn:
            assert (turn.id, turn.attempt) == (first, 2)
            assert (turn.send("a", "x"), turn.assign("a", "y")) == ids


@on_asyncio_and_trio
async def test_an_agent_has_one_open_turn_and_cancelled_claims_take_nothing():
    async with perdure.open_runtime("memory:") as rt:
        a = await rt.spawn("a")
        with pytest.raises(TimeoutError):
            async with a.turn(timeout=0.01):
                pass
        for n in range(40):
            await rt.send("a", n)
        seen = []
        for n in range(40):
            # Each is cancelled at another point on its way.
            with anyio.move_on_after(n * 0.00002):
                async with a.turn():
                    await anyio.sleep_forever()
            async with a.turn(timeout=10) as turn:
                seen.append((turn.body, turn.attempt))
                with pytest.raises(perdure.TimedOut):
                    async with a.turn(timeout=0):
                        pass
        assert seen == [(n, 1) for n in range(40)]
        with pytest.raises(perdure.NotFound):
            async with rt.agent("nobody").turn():
                pass


READS = {
    "a key": (lambda turn: turn.recall("k"), lambda a: a.remember("k", 2)),
    "an absent key": (lambda turn: turn.recall("new"), lambda a: a.remember("new", 2)),
    "a key that goes": (lambda turn: turn.recall("k"), lambda a: a.forget("k")),
    "all memory": (lambda turn: turn.memory(), lambda a: a.remember("other", 2)),
    "a log": (lambda turn: turn.log("l"), lambda a: a.append("l", 2)),
    "evolution": (lambda turn: turn.evolution(), lambda a: a.evolve(2)),
}


@pytest.mark.parametrize("what", READS)
async def test_a_change_to_what_was_read_reruns_the_turn_uncounted(what):
    read, change = READS[what]
    runs = []

    async def behave(turn):
        runs.append((turn.body, turn.attempt, await read(turn)))
        if len(runs) == 2:
            await change(rt.agent("a"))
        turn.append("done", turn.body)

    async with perdure.open_runtime("memory:", behaviors={"ai": behave}, max_attempts=1) as rt:
        a = await rt.spawn("a")
        await a.remember("k", 1)
        # The first turn makes the key one that the second gets with its claim.
        await rt.ask("a", "warm")
        await rt.ask("a", "go")
        assert [run[:2] for run in runs] == [("warm", 1), ("go", 1), ("go", 1)]
        assert runs[1][2] != runs[2][2]
        assert await a.log("done") == ["warm", "go"]


async def test_other_changes_are_no_conflict_and_a_block_reports_one():
    async with perdure.open_runtime("memory:") as rt:
        a = await rt.spawn("a")
        await rt.send("a", 1)
        await rt.send("a", 2)
        async with a.turn() as turn:
            await a.remember("k", "before the read")
            assert await turn.recall("k") == "before the read"
            await a.remember("unread", 1)
        with pytest.raises(perdure.Conflict, match="'k' changed"):
            async with a.turn() as turn:
                await a.remember("k", await turn.recall("k") + "!")
        assert bodies(await a.messages()) == [2]


@pytest.mark.parametrize("what", READS)
async def test_a_behavior_that_conflicts_with_itself_is_given_up_and_told_why(what):
    read, change = READS[what]
    runs = []

    async def behave(turn):
        runs.append(await read(turn))
        await change(rt.agent("a"))

    async with perdure.open_runtime("memory:", behaviors={"ai": behave}) as rt:
        await (await rt.spawn("a")).remember("k", 1)
        with pytest.raises(perdure.TaskFailed, match="write through the turn"):
            await rt.ask("a", None)
    assert len(runs) == 2


async def test_a_turn_that_others_keep_in_conflict_is_slowed_named_and_ends(autojump_clock, caplog):
    runs = []

    async def behave(turn):
        runs.append(await turn.recall("k"))
        await trio.sleep(0.5)

    async with perdure.open_runtime("memory:", behaviors={"ai": behave}) as rt:
        a = await rt.spawn("a")
        await rt.send("a", None)
        while not (dead := await rt.dead_letters()):
            await a.remember("k", 1)
            await trio.sleep(0.4)
    assert len(runs) == 55 and "has changed during each of 55 runs" in dead[0].reason
    assert "others change the key 'k'" in caplog.text


async def test_once_is_paid_once_across_attempts_and_restarts(store):
    @dataclass
    class Quote:
        price: int

    paid, reached = [], trio.Event()

    async def pay():
        paid.append(1)
        return Quote(len(paid))

    async def unfinished(turn):
        await turn.once("quote", pay)
        if turn.attempt == 1:
            raise RuntimeError
        reached.set()
        await trio.sleep_forever()

    async def finishing(turn):
        return (await turn.once("quote", pay, as_type=Quote)).price, turn.attempt

    async with perdure.open_runtime(store, behaviors={"ai": unfinished}, retry_delay=0.001) as rt:
        await rt.spawn("a")
        task = await rt.assign("a", None)
        await reached.wait()
    async with perdure.open_runtime(store, behaviors={"ai": finishing}) as rt:
        assert await rt.result(task) == (1, 2)
        assert await rt.ask("a", "another input pays again") == (2, 1)


async def test_replies_reach_agents_outsiders_and_those_who_ask():
    async def echo(turn):
        turn.reply(turn.body * 2)

    async with perdure.open_runtime("memory:", behaviors={"echo": echo}) as rt:
        await rt.spawn("e", kind="echo")
        question = await rt.send("e", 1, sender="visitor")
        assert await rt.ask("e", 2) == 4
        assert await rt.result(await rt.assign("e", 3)) == 6
        [reply] = await rt.agent("visitor").messages()
        assert (reply.body, reply.sender, reply.in_reply_to) == (2, "e", question)
        assert await rt.dead_letters() == []
        await rt.send("e", 4)
        await rt.idle()
        [dead] = await rt.dead_letters()
        assert (dead.body, "has no sender" in dead.reason) == (8, True)


async def test_a_mailbox_becomes_the_agent_that_is_spawned_under_its_name():
    seen = []
    behaviors = {"echo": lambda turn: turn.reply("hi"), "late": lambda t: seen.append(t.body)}
    async with perdure.open_runtime("memory:", behaviors=behaviors) as rt:
        await rt.spawn("e", kind="echo")
        await rt.ask("e", None, sender="visitor")
        await rt.assign("visitor", "job")
        await rt.spawn("visitor", kind="late")
        await rt.idle()
    assert seen == ["hi", "job"]


async def test_what_a_turn_sends_to_nobody_is_a_dead_letter_and_its_assigner_is_told():
    async with perdure.open_runtime("memory:") as rt:
        a = await rt.spawn("a")
        await rt.send("a", None)
        async with a.turn() as turn:
            ids = [turn.send("nobody", 1), turn.assign("nobody", 2)]
            with pytest.raises(perdure.Invalid, match="to must be text"):
                turn.send(None, 1)
            with pytest.raises(perdure.UnsupportedValue):
                turn.remember("k", object())
        assert {dead.id for dead in await rt.dead_letters()} == set(ids)
        [told] = await a.messages()
        assert (told.type, told.in_reply_to) == ("task_failed", ids[1])


async def test_concurrency_bounds_the_turns_and_idle_agents_hold_no_tasks(autojump_clock):
    now, peak, done = [0], [0], []

    async def work(turn):
        now[0] += 1
        peak[0] = max(peak[0], now[0])
        await trio.sleep(1)
        now[0] -= 1
        done.append(turn.agent_name)

    async with perdure.open_runtime("memory:", behaviors={"ai": work}, concurrency=7) as rt:
        await trio.sleep(20)
        at_rest = trio.lowlevel.current_statistics().tasks_living
        for n in range(200):
            await rt.spawn(f"a{n}")
            await rt.send(f"a{n}", None)
        await rt.idle()
        assert (peak, len(set(done))) == ([7], 200)
        await trio.sleep(20)
        assert trio.lowlevel.current_statistics().tasks_living == at_rest


async def test_an_agent_with_endless_work_starves_no_other_agent_or_source():
    async def spin(turn):
        if turn.source == "message" and turn.body == "spin":
            turn.send(turn.agent_name, "spin")
        return turn.body

    async with perdure.open_runtime("memory:", behaviors={"ai": spin}, concurrency=1) as rt:
        await rt.spawn("busy")
        await rt.spawn("other")
        await rt.send("busy", "spin")
        assert await rt.ask("other", 1, timeout=20) == 1
        assert await rt.result(await rt.assign("busy", 2, priority="low"), timeout=20) == 2


async def test_a_long_turn_keeps_its_lease(autojump_clock):
    async def slow(turn):
        await trio.sleep(600)
        return turn.attempt

    async with perdure.open_runtime("memory:", behaviors={"slow": slow}, lease_time=1) as rt:
        await rt.spawn("s", kind="slow")
        assert await rt.ask("s", None) == 1
        a = await rt.spawn("a")
        task = await rt.assign("a", None)
        async with a.turn() as turn:
            await trio.sleep(600)
            turn.set_result("done")
        assert await rt.result(task) == "done"


async def test_a_failed_commit_costs_no_attempt_and_applies_the_turn_once():
    backend, attempts = ControlledBackend(), []

    async def behave(turn):
        attempts.append(turn.attempt)
        turn.remember("n", await turn.recall("n", 0) + 1)
        backend.failing = len(attempts) < 4

    async with running(backend, {"ai": behave}, max_attempts=1) as (rt, engine):
        await rt.spawn("a")
        await rt.send("a", None)
        for failures in (1, 2, 3):
            await until(lambda: engine.meters.failed_commits == failures)
            backend.failing = False
        await until(lambda: engine.meters.turns["committed"] == 4)
        assert (attempts, await rt.agent("a").recall("n")) == ([1, 1, 1, 1], 1)


async def test_with_the_dead_letters_full_turns_that_send_to_a_full_inbox_wait(autojump_clock):
    async def forward(turn):
        turn.send("full", turn.body)

    limits = {"queue_cap": 5, "dead_letter_cap": 1}
    async with perdure.open_runtime("memory:", behaviors={"relay": forward}, **limits) as rt:
        full, relay = await rt.spawn("full"), await rt.spawn("relay", kind="relay")
        for n in range(6):
            await rt.send("full", n)
        for n in range(6, 10):
            await rt.send("relay", n)
        await trio.sleep(3600)
        assert bodies(await relay.messages()) == [8, 9]
        assert (bodies(await full.messages()), len(await rt.dead_letters())) == ([1, 2, 3, 4, 5], 1)
        seen = []
        for _ in range(9):
            async with full.turn() as turn:
                seen.append(turn.body)
        assert (seen, len(await rt.dead_letters())) == (list(range(1, 10)), 1)


@pytest.mark.parametrize("behaviors", [[count], {"k": None}, {1: count}])
async def test_malformed_behaviors_are_refused_before_the_store_is_touched(behaviors, store):
    with pytest.raises(perdure.Invalid):
        async with perdure.open_runtime(store, behaviors=behaviors):
            pass
    assert not store.exists()


async def test_a_result_that_has_every_attribute_is_not_taken_for_an_awaitable(autojump_clock):
    @dataclass
    class Lenient:
        total: int

        def __getattr__(self, name):
            return None

    async with perdure.open_runtime("memory:", behaviors={"ai": lambda turn: Lenient(3)}) as rt:
        await rt.spawn("ada")
        assert await rt.result(await rt.assign("ada", None)) == {"total": 3}
