"""The crew that takes turns keeps going, whatever one turn does."""

import sys

import anyio
import pytest
import trio

import perdure
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.commit import Commit
from perdure.persist.memory import MemoryBackend
from tests.support import ControlledBackend, running


async def echo(turn):
    return turn.body


async def test_a_long_turn_holds_up_no_other_agent(autojump_clock):
    behaviors = {"slow": lambda turn: trio.sleep(800), "ai": echo}
    async with perdure.open_runtime("memory:", behaviors=behaviors) as rt:
        await rt.spawn("slow", kind="slow"), await rt.spawn("quick")
        await rt.send("slow", None)
        await trio.sleep(60)
        assert await rt.ask("quick", 1, timeout=1) == 1


async def test_turns_that_wait_for_room_leave_the_receiver_its_worker(autojump_clock):
    async def produce(turn):
        for _ in range(5):
            turn.send("sink", None)

    async def consume(turn):
        await trio.sleep(1)
        turn.remember("n", await turn.recall("n", 0) + 1)

    small = {"queue_cap": 3, "dead_letter_cap": 2, "concurrency": 2}
    behaviors = {"ai": produce, "sink": consume}
    async with perdure.open_runtime("memory:", behaviors=behaviors, **small) as rt:
        sink = await rt.spawn("sink", kind="sink")
        for n in range(10):
            await rt.send((await rt.spawn(f"p{n}")).name, None)
        with trio.fail_after(600):
            await rt.idle()
        assert await sink.recall("n") + len(await rt.dead_letters()) == 50


async def test_a_task_group_fails_only_its_turn_and_names_each_error():
    async def behave(turn):
        if turn.body:
            raise BaseExceptionGroup("g", [SystemExit(3), ValueError("no such invoice")])
        return sys.platform

    async with perdure.open_runtime("memory:", behaviors={"ai": behave}, max_attempts=1) as rt:
        await rt.spawn("a")
        with pytest.raises(perdure.TaskFailed, match="SystemExit: 3; ValueError: no such invoice"):
            await rt.ask("a", True)
        assert await rt.ask("a", False) == sys.platform


async def test_a_terminated_agent_keeps_what_its_task_had_paid_for():
    paid, ids = [], []

    async def pay():
        paid.append(1)

    async with perdure.open_runtime("memory:") as rt:
        agent = await rt.spawn("a")
        await rt.assign("a", None)
        with pytest.raises(perdure.LeaseLost):
            async with agent.turn() as turn:
                await turn.once("pay", pay)
                ids.append(turn.send("a", None))
                await agent.terminate()
        assert len(await agent.tasks()) == 1
        await agent.resume()
        async with agent.turn() as turn:
            await turn.once("pay", pay)
            assert (paid, ids) == ([1], [turn.send("a", None)])


async def test_a_migration_has_its_own_saved_results_and_is_named_when_it_fails():
    async def answer(text):
        return text

    async def migrate(turn, old_version):
        await turn.once("call", lambda: answer("migration"))
        assert turn.agent_name == "sound"

    async def handle(turn):
        return await turn.once("call", lambda: answer("handler"))

    async with running(backend := MemoryBackend()) as (rt, _):
        await rt.spawn("sound"), await rt.spawn("broken")
    behaviors = {"ai": perdure.Behavior(handle, version=2, migrate=migrate)}
    async with running(backend, behaviors, max_attempts=1) as (rt, _):
        assert await rt.ask("sound", None) == "handler"
        with pytest.raises(perdure.TaskFailed, match="migration from state version 1"):
            await rt.ask("broken", None)


async def test_a_lease_token_serves_for_one_turn():
    async with running(MemoryBackend()) as (rt, engine):
        agent = await rt.spawn("a")
        await rt.send("a", 1), await rt.send("a", 2)
        await engine.call(Claim(agent="a", lease="w1"))
        await engine.call(Commit("a", "w1"))
        with pytest.raises(perdure.Conflict, match="use a new token"):
            await engine.call(Claim(kinds=["ai"], lease="w1"))
        async with agent.turn(timeout=5) as turn:
            assert turn.body == 2


async def test_a_sender_with_a_mailbox_can_still_be_spawned():
    async with perdure.open_runtime("memory:") as rt:
        await rt.send((await rt.spawn("a")).name, None, sender="b")
        async with rt.agent("a").turn() as turn:
            turn.reply("hello")
        info = await (await rt.spawn("b", role="clerk")).info()
        assert (info.kind, info.role, info.messages_waiting) == ("ai", "clerk", 1)


async def test_a_queue_that_its_last_member_left_goes_with_its_agent():
    async with perdure.open_runtime("memory:") as rt:
        a, b = await rt.spawn("a"), await rt.spawn("b")
        await b.join("a"), await b.leave("a"), await rt.assign("a", 1)
        await a.delete()
        assert len(await rt.dead_letters()) == 1
        with pytest.raises(perdure.NotFound):
            await rt.assign("a", 2)


@pytest.mark.parametrize("rounds", range(12))
async def test_a_call_at_any_moment_of_a_failing_commit_gets_a_store_error(rounds):
    async def spawn(name, after_rounds):
        for _ in range(after_rounds):
            await anyio.lowlevel.checkpoint()
        with pytest.raises((perdure.OutcomeUnknown, perdure.StoreUnavailable)):
            await rt.spawn(name)

    async with running(backend := ControlledBackend()) as (rt, _), trio.open_nursery() as nursery:
        backend.failing = True
        nursery.start_soon(spawn, "first", 0)
        for n in range(8):
            nursery.start_soon(spawn, f"late{n}", rounds)
