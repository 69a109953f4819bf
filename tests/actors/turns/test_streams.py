import anyio
import pytest
import trio

import perdure
from perdure.persist.memory import MemoryBackend
from perdure.testing import crash_everywhere
from tests.actors.repair.stores import needs_no_repair
from tests.support import on_asyncio_and_trio, running


async def read(rt, to, id, after=0):
    return [event async for event in rt.stream(to, id, after=after)]


def standing(events):
    """What a reader is left with who drops what was retracted."""
    kept = []
    for event in events:
        if event.kind == "retract":
            kept = [each for each in kept if each.seq <= event.value]
        elif event.kind == "data":
            kept.append(event)
    return [event.value for event in kept]


async def speak(turn):
    async def words():
        turn.emit("saved")
        await anyio.sleep(0.01)

    turn.emit(("first",))
    await turn.once("words", words)
    await turn.sleep(0.01)
    for n in range(40):
        turn.emit(n)
    turn.emit("large" * 200)
    await anyio.sleep(0.01)
    if turn.attempt < turn.body:
        raise OSError("flaky")
    return "done"


CLEAN = [("first",), "saved", *range(40), "large" * 200]


@pytest.mark.parametrize("how", ["send", "assign"])
@on_asyncio_and_trio
async def test_readers_at_any_time_get_one_clean_run(how, store):
    settings = {"behaviors": {"k": speak}, "park_after": 0, "retry_delay": 0.01}
    async with perdure.open_runtime(store, **settings) as rt:
        sent = await getattr(rt, how)("a", 2, kind="k")
        live = await read(rt, "a", sent)
    assert standing(live) == CLEAN
    assert [event.seq for event in live] == list(range(1, len(live) + 1))
    assert [event.kind for event in live if event.kind != "data"] == ["waiting", "retract", "end"]
    assert live[-1].value == {"status": "completed", "result": "done", "error": None}
    async with perdure.open_runtime(store) as rt:
        for after in (0, 33, len(live)):
            assert await read(rt, "a", sent, after) == live[after:]


@pytest.mark.parametrize("how", ["send", "assign"])
async def test_a_retried_dead_letter_goes_on_after_its_end(how, autojump_clock):
    async def fails_at_first(turn):
        async def words():
            turn.emit("saved")

        await turn.once("words", words)
        turn.emit("unsaved")
        await trio.sleep(1)
        assert is_mended

    is_mended, backend = False, MemoryBackend()
    async with running(backend, {"k": fails_at_first}, max_attempts=1) as (rt, _):
        sent = await getattr(rt, how)("a", None, kind="k")
        failed = await read(rt, "a", sent)
        assert failed[-1].value["status"] == "failed"
        is_mended = True
        await rt.retry_dead_letters()
        later = await read(rt, "a", sent, failed[-1].seq)
        assert (later[0].kind, later[-1].value["status"]) == ("retract", "completed")
        assert standing(failed + later) == ["saved", "unsaved"]
        await needs_no_repair(await backend.scan(""))


async def test_every_ending_ends_the_stream(autojump_clock):
    async def stuck(turn):
        if turn.body:
            turn.emit("begun")
            await trio.sleep(turn.body)

    backend = MemoryBackend()
    async with running(backend, {"k": stuck}, retention=1000) as (rt, _):
        silent = await rt.assign("a", 0, kind="k")
        await rt.result(silent)
        assert [event.kind for event in await read(rt, "a", silent)] == ["end"]
        under_way, queued = await rt.assign("a", 100), await rt.send("a", 100)
        await trio.sleep(0.01)
        await rt.cancel(queued, to="a"), await rt.cancel(under_way)
        for id in (queued, under_way):
            events = await read(rt, "a", id)
            assert (standing(events), events[-1].value["status"]) == ([], "failed")
        with pytest.raises(perdure.NotFound):
            await read(rt, "a", "msg_unknown")
        await trio.sleep(2000)
        await rt.result(await rt.assign("b", 0, kind="k"))
        await rt.idle()
        assert await backend.count("stream/") == 0


async def test_a_reader_is_told_of_a_deletion(autojump_clock):
    async def stuck(turn):
        turn.emit("secret")
        await turn.sleep(1000)

    backend = MemoryBackend()
    async with running(backend, {"k": stuck}) as (rt, _):
        sent = await rt.send("a", None, kind="k")
        with trio.fail_after(100), pytest.raises(perdure.NotFound):
            async for event in rt.stream("a", sent):
                if event.kind == "waiting":
                    await rt.agent("a").delete(purge=True)
        await rt.idle()
        assert await backend.count("stream/") == 0


def test_a_stream_is_whole_after_every_crash():
    async def scenario(rt, seen):
        sent = await rt.assign("a", 1, kind="k", idempotency_key="once")
        async for event in rt.stream("a", sent):
            seen.append(event)

    async def check(rt, seen):
        events = await read(rt, "a", await rt.assign("a", 1, kind="k", idempotency_key="once"))
        assert (events[: len(seen)], standing(events)) == (seen, CLEAN)

    options = {"behaviors": {"k": speak}, "during_recovery": False, "crashes": ["cut"]}
    assert crash_everywhere(scenario, check, **options) > 10


@pytest.mark.parametrize("remote", [False, True])
def test_blocking_behaviors_and_readers_stream_too(remote, serve):
    def count(turn):
        for n in range(3):
            turn.emit(n)
        turn.wait_for("more")
        turn.emit(3)

    behaviors = {"k": count}
    if remote:
        rt = perdure.sync.connect(serve().url, behaviors=behaviors)
    else:
        rt = perdure.sync.open_runtime("s.db", behaviors=behaviors)
    with rt:
        events = []
        for event in rt.stream("a", rt.send("a", None, kind="k")):
            events.append(event)
            if event.kind == "waiting":
                rt.signal("a", "more")
        assert standing(events) == [0, 1, 2, 3]


async def test_a_sender_gets_its_reply_from_a_turn_that_has_a_stream():
    async def answer(turn):
        turn.emit("Hel")
        await anyio.sleep(0.01)
        turn.reply("Hello")

    async with perdure.open_runtime("memory:", behaviors={"speaker": answer}) as rt:
        await read(rt, "s", await rt.send("s", "Hi", sender="ann", kind="speaker"))
        await rt.idle()
        assert [message.body for message in await rt.agent("ann").messages()] == ["Hello"]
