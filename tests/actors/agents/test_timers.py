import pytest
import trio

import perdure
from tests.support import ControlledBackend, bodies, running


@pytest.fixture
def fired():
    return []


@pytest.fixture
def behaviors(fired):
    async def note(turn):
        assert (turn.source, turn.sender) == ("timer", None)
        fired.append((turn.timer, turn.body, round(trio.current_time(), 3)))

    return {"ai": note}


async def test_timers_wake_a_passivated_agent_and_replace_by_name(autojump_clock, behaviors, fired):
    async with running(ControlledBackend(), behaviors) as (rt, engine):
        a = await rt.spawn("a")
        await a.set_timer("beat", "b", delay=100, every=60)
        await a.set_timer("once", "replaced", delay=10)
        await a.set_timer("once", "o", delay=130)
        await a.set_timer("never", "n", delay=5)
        await a.cancel_timer("never")
        await a.cancel_timer("unknown")
        assert [(t.name, t.body, t.every) for t in await a.timers()] == [
            ("beat", "b", 60),
            ("once", "o", None),
        ]
        await rt.idle()
        await trio.sleep(90)
        assert (fired, len(engine.node.actors)) == ([], 0)
        await trio.sleep(140)
        assert fired == [
            ("beat", "b", 100),
            ("once", "o", 130),
            ("beat", "b", 160),
            ("beat", "b", 220),
        ]
        assert [timer.name for timer in await a.timers()] == ["beat"]


async def test_after_downtime_a_repeating_timer_fires_once(mock_clock, store, behaviors, fired):
    async with perdure.open_runtime(store) as rt:
        a = await rt.spawn("a")
        await a.set_timer("beat", None, delay=10, every=10)
        await a.set_timer("far", None, delay=5000)
    mock_clock.jump(1005)
    async with perdure.open_runtime(store, behaviors=behaviors) as rt:
        for seconds in (0, 4, 2):
            mock_clock.jump(seconds)
            await rt.idle()
    assert fired == [("beat", None, 1005), ("beat", None, 1011)]


async def test_a_turn_sets_its_own_timer_again_or_cancels_it(autojump_clock):
    times = []

    async def tick(turn):
        times.append(round(trio.current_time()))
        if turn.body < 2:
            turn.set_timer("t", turn.body + 1, delay=7, every=1)
        else:
            turn.cancel_timer("t")

    async with perdure.open_runtime("memory:", behaviors={"ai": tick}) as rt:
        a = await rt.spawn("a")
        await a.set_timer("t", 0, delay=1)
        await trio.sleep(100)
        assert (times, await a.timers()) == ([1, 8, 15], [])


async def test_a_failing_timer_is_a_dead_letter_goes_on_and_can_be_cancelled(autojump_clock):
    seen = []

    async def fail(turn):
        seen.append((turn.source, turn.timer))
        raise RuntimeError

    limits = {"max_attempts": 2, "retry_delay": 5}
    async with perdure.open_runtime("memory:", behaviors={"ai": fail}, **limits) as rt:
        a = await rt.spawn("a")
        await a.set_timer("t", "body", delay=0, every=100)
        await trio.sleep(101)
        await a.cancel_timer("t")
        await trio.sleep(1000)
        [dead] = await rt.dead_letters()
        assert (len(seen), dead.source, dead.body) == (3, "timer", "body")
        await rt.retry_dead_letters()
        await rt.idle()
        assert seen == [("timer", "t")] * 5


async def test_a_block_waits_for_a_timer(autojump_clock):
    async with perdure.open_runtime("memory:") as rt:
        a = await rt.spawn("a")
        await a.set_timer("t", 1, delay=3600)
        async with a.turn() as turn:
            assert (turn.body, round(trio.current_time())) == (1, 3600)


@pytest.mark.parametrize(
    "times", [{"delay": -1}, {"delay": float("nan")}, {"delay": "5"}, {"delay": 1, "every": 0}]
)
async def test_impossible_times_are_refused(times):
    async with perdure.open_runtime("memory:") as rt:
        a = await rt.spawn("a")
        with pytest.raises(perdure.Invalid, match=r"delay|every"):
            await a.set_timer("t", None, **times)
        assert await a.timers() == []


async def test_publish_reaches_each_subscriber_once_and_in_order(store):
    async with perdure.open_runtime(store) as rt:
        for name in ("a", "b/c", "left", "deleted"):
            agent = await rt.spawn(name)
            await agent.subscribe("news")
            await agent.subscribe("news")
        await rt.agent("left").unsubscribe("news")
        await agent.delete()
        await rt.publish("nobody listens", 0)
        first = await rt.publish("news", 1, idempotency_key="first")
    async with perdure.open_runtime(store) as rt:
        assert await rt.publish("news", 1, idempotency_key="first") == first
        await rt.publish("news", 2)
        for name, expected in {"a": [1, 2], "b/c": [1, 2], "left": []}.items():
            assert bodies(await rt.agent(name).messages()) == expected
        async with rt.agent("a").turn() as turn:
            assert (turn.id, turn.topic) == (first, "news")
        assert await rt.dead_letters() == []
