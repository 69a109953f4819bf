"""Waits among the things that programs have around them: handlers, timeouts, loops and tasks."""

import json
import subprocess
from dataclasses import replace

import pydantic
import pytest
import trio

import perdure
from perdure.actors.limits import _Acquire
from perdure.testing import replay
from perdure.testing.simulation import simulate
from tests.support import ControlledBackend, running


async def answer(opened, behavior, **settings):
    async with opened({"it": behavior}, **settings) as rt:
        return await rt.ask("a", None, kind="it")


class Order(pydantic.BaseModel):
    items: tuple[int, ...]
    total: int = pydantic.Field(gt=0)

    @pydantic.field_validator("items")
    @classmethod
    def some(cls, items):
        if not items:
            raise ValueError("none")
        return items


class Refused(Exception):
    def __init__(self, *, response):
        self.response = response

    def __str__(self):
        return f"refused by {self.response.__name__}"


def throw(error):
    raise error


FAULTS = {
    "pydantic": (lambda: Order(items=(), total=0), lambda e: [p["loc"] for p in e.errors()]),
    "group": (lambda: throw(ExceptionGroup("all", [KeyError("k")])), lambda e: repr(e.exceptions)),
    "file": (lambda: open("absent"), lambda e: [e.errno, e.filename]),  # noqa: SIM115
    "unicode": (b"\xff".decode, lambda e: e.reason),
    "json": (lambda: json.loads("{"), lambda e: e.pos),
    "process": (lambda: throw(subprocess.CalledProcessError(2, ["ls"])), lambda e: e.returncode),
    "with what is no value": (lambda: throw(Refused(response=json)), lambda e: None),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_an_error_that_a_finished_part_caught_comes_again_as_it_was(opened, fault):
    cause, details = FAULTS[fault]
    with pytest.raises(Exception) as first:
        cause()

    async def work():
        cause()

    async def behavior(turn):
        try:
            await turn.once("work", work)
        except first.type as error:
            await turn.sleep(1)
            return str(error), details(error)

    assert await answer(opened, behavior) == (str(first.value), details(first.value))


async def test_a_step_inside_a_step_is_tried_again_after_a_wait(opened):
    calls = []

    async def fetch():
        calls.append(1)
        if len(calls) < 4:
            raise ConnectionError
        return "page"

    async def behavior(turn):
        async def research():
            await turn.sleep(1)
            return await turn.once("fetch", fetch)

        for _ in range(9):
            try:
                return await turn.once("research", research)
            except ConnectionError:
                await turn.sleep(60)
        return None

    assert (await answer(opened, behavior), len(calls)) == ("page", 4)


async def test_a_failure_that_two_calls_shared_is_not_run_again(opened):
    calls, caught = [], []

    async def fetch():
        calls.append(1)
        await trio.sleep(1)
        raise ConnectionError

    async def behavior(turn):
        async def call():
            with pytest.raises(ConnectionError):
                await turn.once("fetch", fetch)
            caught.append(1)

        caught.clear()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(call)
            nursery.start_soon(call)
        await turn.sleep(1)
        return len(caught)

    assert (await answer(opened, behavior), len(calls)) == (2, 1)


async def test_a_step_that_timed_out_in_a_finished_part_times_out_again_with_no_call(opened):
    calls = []

    async def model():
        calls.append(1)
        await trio.sleep(99 if len(calls) == 1 else 0)
        return "in time"

    async def behavior(turn):
        said = []
        for _ in range(2):
            with trio.move_on_after(5) as scope:
                said.append(await turn.once("model", model))
            if scope.cancelled_caught:
                turn.append("late", 1)
            await turn.sleep(1)
        return said, await turn.log("late")

    assert (await answer(opened, behavior), len(calls)) == ((["in time"], [1]), 2)


@pytest.mark.parametrize("failing_part", [0, 1])
async def test_a_finished_part_is_told_the_attempt_that_it_was(opened, failing_part):
    async def behavior(turn):
        attempts = []
        for part in range(2):
            attempts.append(turn.attempt)
            if part == failing_part and turn.attempt == 1:
                raise ConnectionError
            turn.remember(f"{part} by model {turn.attempt}", True)
            await turn.sleep(1)
        return attempts

    assert await answer(opened, behavior, max_attempts=2) == [2 - failing_part, 1 + failing_part]


@pytest.mark.parametrize("steps_first", [0, 1, 2])
async def test_a_task_beside_a_wait_reads_what_it_read_and_writes_its_page_once(
    opened, steps_first
):
    async def behavior(turn):
        found = []

        async def count():
            for n in range(steps_first):
                await turn.once("pause", trio.sleep, n + 1)
            for key in "ab":
                found.append(await turn.recall(key, 0))
                turn.remember(key, found[-1] + 1)
                await turn.pages("notes").put(f"{key}.md", f"# {len(runs)}", actor="a")

        runs.append(1)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(count)
            await turn.sleep(10)
        await turn.sleep(10)
        return found, await turn.memory(), len(await turn.pages("notes").history("a.md"))

    runs = []
    assert await answer(opened, behavior) == ([0, 0], {"a": 1, "b": 1}, 1)


@pytest.mark.parametrize("in_a_step", [False, True])
async def test_a_reply_before_a_wait_is_still_the_result(opened, in_a_step):
    async def behavior(turn):
        async def reply():
            turn.reply("on its way")

        await (turn.once("reply", reply) if in_a_step else reply())
        await turn.sleep(1)

    assert await answer(opened, behavior) == "on its way"


async def test_reading_ones_own_write_before_a_wait_counts_as_a_read(opened):
    async def behavior(turn):
        turn.remember("n", 10 if turn.body else 0)
        if not turn.body:
            n = await turn.recall("n")
            await turn.ask("a", "meanwhile")
            turn.remember("n", n + 1)

    with pytest.raises(perdure.TaskFailed, match="read it again"):
        await answer(opened, behavior)


async def test_a_step_on_the_way_to_a_dead_letter_takes_effect_once_after_a_fresh_wait(opened):
    async def behavior(turn):
        async def note():
            turn.append("notes", "waited")

        try:
            await turn.wait_for("paid", timeout=60)
        except perdure.TimedOut:
            await turn.once("note", note)
            raise

    async with opened({"it": behavior}) as rt:
        with pytest.raises(perdure.TaskFailed, match="timed out"):
            await rt.ask("a", None, kind="it")
        await rt.retry_dead_letters()
        await trio.sleep(1)
        await rt.signal("a", "paid")
        await rt.idle()
        assert await rt.agent("a").log("notes") == ["waited"]


async def test_a_retried_message_has_its_new_result_and_keeps_its_stream(opened):
    async def behavior(turn):
        if not is_mended:
            raise perdure.GiveUp("broken")
        if turn.body:
            await turn.sleep(turn.body)
        return "fine"

    async def kinds(rt, id):
        return [event.kind async for event in rt.stream("a", id)]

    is_mended = False
    async with opened({"it": behavior}, retention=1000) as rt:
        quick, slow = [await rt.send("a", seconds, kind="it") for seconds in (0, 500)]
        assert await kinds(rt, slow) == ["end"]
        await trio.sleep(900)
        is_mended = True
        await rt.retry_dead_letters()
        await rt.idle()
        assert await rt.result(quick, to="a") == "fine"
        await trio.sleep(300)
        await rt.ask("a", 0)
        assert await kinds(rt, slow) == ["end", "retract", "waiting", "end"]


async def test_a_cancelled_message_stays_so_if_its_cleanup_fails(opened):
    async def behavior(turn):
        try:
            await turn.wait_for("never")
        except perdure.TurnCancelled:
            raise perdure.GiveUp("no broom") from None

    async with opened({"it": behavior}) as rt:
        sent = await rt.send("a", None, kind="it")
        await trio.sleep(1)
        await rt.cancel(sent, to="a")
        await rt.idle()
        with pytest.raises(perdure.TaskFailed, match="cancelled"):
            await rt.result(sent, to="a")


async def test_a_place_is_kept_for_as_long_as_its_turn_is_in_line_for_another(opened):
    inside, peak = set(), []

    async def behavior(turn):
        async with turn.limit("gpu"):
            inside.add(turn.agent_name), peak.append(len(inside))
            async with turn.limit("calls"):
                inside.remove(turn.agent_name)

    async with opened({"it": behavior}, turn_timeout=10) as rt:
        await rt.set_limit("gpu", concurrency=1)
        await rt.set_limit("calls", rate=1, per=100)
        for name in "abc":
            await rt.send(name, None, kind="it")
        await rt.idle()
    assert peak == [1, 1, 1]


async def test_a_limit_that_refused_a_finished_part_refuses_it_again(opened):
    async def behavior(turn):
        try:
            async with turn.limit("absent"):
                turn.remember("limited", True)
        except perdure.NotFound:
            turn.remember("free", True)
        await turn.sleep(1)
        return await turn.memory()

    assert await answer(opened, behavior) == {"free": True}


async def test_the_history_replays_a_turn_that_waited_inside_a_step(opened):
    async def behavior(turn):
        async def review():
            await turn.sleep(1)
            turn.append("notes", "reviewed")
            return 5

        turn.remember("score", await turn.once("review", review))
        await turn.sleep(1)
        await turn.once("again", review)
        return "done"

    async with opened({"it": behavior}) as rt:
        await rt.ask("a", None, kind="it")
        for entry in [(await rt.agent("a").history())[n] for n in (1, 3)]:
            again = await replay(rt, "a", entry.seq, behavior)
            assert again.appended == {"notes": ["reviewed"]}
            assert replace(again, duration=entry.duration) == entry


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda turn: turn.spend(**{"\ud800": 1}), "name of an amount"),
        (lambda turn: turn.wait_for(None), "signal must be text"),
        (lambda turn: turn.ask(None, 1), "to must be text"),
        (lambda turn: turn.sleep(-1), "seconds must be"),
    ],
)
async def test_bad_input_is_refused_where_it_is_given(opened, call, complaint):
    async def behavior(turn):
        with pytest.raises(perdure.Invalid, match=complaint):
            await call(turn)
        return "went on"

    assert await answer(opened, behavior) == "went on"


async def test_each_of_many_queued_messages_is_found_as_the_inbox_changes(opened):
    async def behavior(turn):
        await trio.sleep(1)
        return turn.body

    async with opened({"it": behavior}, start=False) as rt:
        ids = [await rt.send("a", n, kind="it") for n in range(270)]
        for n in (269, 1, 260):
            with pytest.raises(perdure.TimedOut):
                await rt.result(ids[n], to="a", timeout=0)
            assert await rt.cancel(ids[n], to="a")
        ids.append(await rt.send("a", 270))
        await rt.start()
        for n in (2, 270, 0, 261):
            assert await rt.result(ids[n], to="a") == n


def test_a_wait_that_ends_at_once_goes_on_in_memory_though_other_workers_are_idle():
    runs = []

    async def behavior(turn):
        runs.append(1)
        for _ in range(20):
            await turn.sleep(0)
            turn.signal("a", "go")
            await turn.wait_for("go")

    async def main():
        async with perdure.open_runtime("memory:", behaviors={"it": behavior}) as rt:
            await rt.ask("a", None, kind="it")

    simulate(main)
    assert len(runs) == 1


def test_damaged_notes_fail_their_turn_and_no_other():
    async def behavior(turn):
        return turn.body or await turn.wait_for("go")

    async def main():
        async with running(backend := ControlledBackend(), {"it": behavior}, park_after=0) as both:
            sent = await (rt := both[0]).send("a", None, kind="it")
            await rt.idle()
            [notes] = [key for key, _ in await backend.scan("steps/") if "/part/" in key]
            await backend.commit({notes: b"{}"})
            await rt.signal("a", "go")
            with pytest.raises(perdure.TaskFailed, match="cannot be read"):
                await rt.result(sent, to="a")
            assert await rt.ask("a", "next") == "next"

    simulate(main)


def test_a_place_that_no_turn_has_is_given_back():
    async def behavior(turn):
        async with turn.limit("gpu"):
            return "in"

    async def main():
        async with running(ControlledBackend(), {"it": behavior}) as (rt, engine):
            await rt.set_limit("gpu", concurrency=1)
            await engine.call(_Acquire("gpu", "gone", "granted too late", 1, None))
            assert await rt.ask("a", None, kind="it", timeout=60) == "in"

    simulate(main)
