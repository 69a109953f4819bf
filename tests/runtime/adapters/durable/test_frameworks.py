"""What `durable` does alike in every framework."""

import asyncio
import json
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module

import anyio
import pytest

import perdure
import perdure.sync
from perdure.testing import replay
from tests.runtime.adapters.conftest import on_asyncio
from tests.runtime.adapters.durable.conftest import next_approval, opened
from tests.runtime.adapters.durable.scripted import in_turn, scripted, standing, text_in
from tests.support import on_asyncio_and_trio, until

PAY = [("pay", {"amount": 20})]


def shop(framework, script, calls, **options):
    async def look(item: str) -> str:
        calls.append(item)
        perdure.current_turn().append("looked", item)
        return f"{item}-found"

    async def pay(amount: int) -> str:
        calls.append(amount)
        return f"paid-{amount}"

    return scripted(framework, script, [look, pay], guarded=["pay"], **options)


@pytest.mark.parametrize("park_after", [0, 60])
@on_asyncio_and_trio
async def test_a_run_with_an_approval_is_answered_streamed_and_stored_once(framework, park_after):
    calls, script = [], in_turn([("look", {"item": "hat"})], PAY)
    async with opened(shop(framework, script, calls), park_after=park_after) as rt:
        sent = await rt.send("c1", "Buy my hat", kind="ai")
        approval, agent = await next_approval(rt), rt.agent("c1")
        assert approval.request == {"tool": "pay", "arguments": {"amount": 20}}
        assert await agent.log("conversation") == []
        await rt.decide(approval.id, True, by="ann")

        assert await rt.result(sent, to="c1") == "hat-found paid-20"
        assert calls == ["hat", 20]
        assert await agent.log("looked") == ["hat"]
        [exchange] = await agent.log("conversation")
        assert json.dumps(exchange).count("Buy my hat") == 1
        events = await standing(rt, "c1", sent)
        assert events[:2] == [
            {"type": "tool_call", "id": "call_0", "tool": "look", "arguments": {"item": "hat"}},
            {"type": "tool_result", "id": "call_0", "tool": "look", "text": "hat-found"},
        ]
        assert events[-2:] == ["hat-found ", "paid-20"]
        spent = await agent.spent()
        assert spent["requests"] == 3
        assert spent["tokens"] == spent["input_tokens"] + spent["output_tokens"] > 0


@on_asyncio
async def test_a_call_that_is_refused_or_not_answered_is_not_made(framework):
    calls = []
    hasty = shop(framework, in_turn(PAY), calls, approval_timeout=0.01)
    async with opened(shop(framework, in_turn(PAY), calls), {"hasty": hasty}) as rt:
        sent = await rt.send("c1", "Pay", kind="ai")
        await rt.decide((await next_approval(rt)).id, False, note="Too dear.")
        answer = await rt.result(sent, to="c1")
        assert "denied" in answer
        assert "Too dear." in answer or framework == "langgraph"
        assert "denied" in await rt.ask("c2", "Pay", kind="hasty")
    assert calls == []


@on_asyncio
async def test_a_second_prompt_is_answered_while_a_run_is_parked(framework):
    seen = []

    def script(asked):
        seen.append(asked)
        return in_turn(PAY)(asked) if asked.prompts[-1] == "Pay the bill" else "Fine"

    async with opened(shop(framework, script, [])) as rt:
        await rt.ask("c1", "Hello", kind="ai")
        sent = await rt.send("c1", "Pay the bill")
        approval = await next_approval(rt)
        await rt.ask("c1", "Any news?")
        assert seen[-1].prompts == ["Hello", "Any news?"]
        assert all(word in seen[-1].instructions for word in ("Be brief", "Pay the bill", "20"))

        await rt.decide(approval.id, True)
        assert await rt.result(sent, to="c1") == "paid-20"
        assert seen[-1].prompts == ["Hello", "Pay the bill"]
        await rt.ask("c1", "Thanks")
        assert seen[-1].prompts == ["Hello", "Any news?", "Pay the bill", "Thanks"]
        assert seen[-1].instructions == "Be brief."
        assert json.dumps(await rt.agent("c1").log("conversation")).count("Pay the bill") == 1


@pytest.mark.parametrize("park_after", [0, 60])
@on_asyncio_and_trio
async def test_parallel_tools_wait_in_the_order_of_their_calls(framework, park_after):
    asked, worked = [], []

    async def consult(topic: str, delay: float) -> str:
        turn = perdure.current_turn()
        await asyncio.sleep(delay)
        turn.append("topics", topic)
        return await turn.ask("expert", topic, kind="expert")

    async def work() -> str:
        await asyncio.sleep(0.06)
        worked.append(len(asked))
        return "worked"

    async def expert(turn):
        asked.append(turn.body)
        return turn.body.upper()

    slow, quick = {"topic": "a", "delay": 0.03}, {"topic": "b", "delay": 0}
    script = in_turn([("consult", slow), ("work", {}), ("consult", quick)])
    behavior = scripted(framework, script, [consult, work])
    async with opened(behavior, {"expert": expert}, park_after=park_after) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        assert await rt.result(sent, to="c1") == "A worked B"
        assert (asked, worked) == (["a", "b"], [0])
        assert sorted(await rt.agent("c1").log("topics")) == ["a", "b"]
        assert len([e for e in await standing(rt, "c1", sent) if isinstance(e, dict)]) == 6
        assert await rt.failures() == []


@pytest.mark.parametrize("park_after", [0, 0.02])
@on_asyncio
async def test_parallel_tools_that_wait_and_fail_at_random_act_once(framework, park_after):
    chance, agents = random.Random(park_after), [f"c{n}" for n in range(4)]

    async def stumble():
        await asyncio.sleep(chance.choice([0, 0, 0.002, 0.02]))
        if chance.random() < 0.08:
            raise chance.choice([perdure.RetryAfter(0.001), OSError("flaky")])

    async def work(name: str, waits: int) -> str:
        turn = perdure.current_turn()
        for n in range(waits):
            await stumble()
            turn.append("acts", f"{name}{n}")
            turn.emit(f"{name}{n}")
            name = await turn.ask("echo", name, kind="echo")
        await stumble()
        turn.append("acts", name)
        return name

    async def echo(turn):
        await asyncio.sleep(chance.choice([0, 0.03]))
        turn.append(turn.sender, turn.body)
        return turn.body

    def calls(**waits):
        return [("work", {"name": name, "waits": count}) for name, count in waits.items()]

    tool = work
    if framework == "openai_agents":
        tool = import_module("agents").function_tool(work, failure_error_function=None)
    script = in_turn(calls(a=2, b=0, c=1), calls(d=1, e=1))
    retry = perdure.Retry(attempts=30, max_delay=0.001, give_up_on=perdure.Diverged)
    behavior = scripted(framework, script, [tool], retry=retry)
    async with opened(behavior, {"echo": echo}, park_after=park_after) as rt:
        sent = {name: await rt.send(name, "Go", kind="ai") for name in agents}
        for name in agents:
            assert await rt.result(sent[name], to=name, timeout=60) == "a b c d e"
            assert await rt.agent("echo").log(name) == [*"aacde"]
            begun = ["a0", "a1", "c0", "d0", "e0"]
            assert sorted(await rt.agent(name).log("acts")) == sorted([*begun, *"abcde"])
            events = await standing(rt, name, sent[name])
            assert sorted(event for event in events if event in begun) == begun
            assert sum(isinstance(event, dict) for event in events) == 10


@on_asyncio
async def test_each_of_several_calls_gets_its_own_approval(framework):
    calls = []
    script = in_turn([("pay", {"amount": 1}), ("look", {"item": "x"}), ("pay", {"amount": 2})])
    async with opened(shop(framework, script, calls)) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        for amount, approved in ((1, True), (2, False)):
            approval = await next_approval(rt)
            assert approval.request["arguments"] == {"amount": amount}
            await rt.decide(approval.id, approved)
        assert "denied" in await rt.result(sent, to="c1")
    assert calls == ["x", 1]


@on_asyncio
async def test_a_model_that_breaks_off_is_asked_again_and_its_words_are_retracted(framework):
    calls, requests = [], []

    def broken():
        yield "Wrong "
        raise ConnectionError("gone")

    def script(asked):
        requests.append(len(asked.results))
        return broken() if requests == [0, 1] else in_turn([("look", {"item": "a"})])(asked)

    async with opened(shop(framework, script, calls)) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        events = await standing(rt, "c1", sent)
        assert (text_in(events), len(events)) == ("a-found", 3)
        assert (calls, requests) == (["a"], [0, 1, 1])
        assert await rt.agent("c1").log("looked") == ["a"]


@on_asyncio
async def test_a_tool_that_fails_is_dealt_with_as_its_framework_does(framework):
    tries = []

    async def flaky() -> str:
        tries.append(1)
        if len(tries) == 1:
            raise OSError("down")
        return "up"

    async with opened(scripted(framework, in_turn([("flaky", {})]), [flaky])) as rt:
        answer = await rt.ask("c1", "Go", kind="ai")
        if framework == "openai_agents":
            assert ("error" in answer, len(tries)) == (True, 1)
        else:
            [failure] = await rt.failures()
            assert (answer, failure.error.splitlines()[0]) == ("up", "OSError: down")


@on_asyncio
async def test_a_blocking_tool_has_the_blocking_turn(framework):
    def count() -> str:
        turn = perdure.sync.current_turn()
        assert threading.current_thread() is not threading.main_thread()
        turn.remember("n", turn.recall("n", 0) + 1)
        return turn.ask("echo", "back", kind="echo")

    async def echo(turn):
        return turn.body

    async with opened(scripted(framework, in_turn([("count", {})]), [count]), {"echo": echo}) as rt:
        assert await rt.ask("c1", "Go", kind="ai") == "back"
        assert await rt.agent("c1").recall("n") == 1


@on_asyncio
async def test_trimming_leaves_no_result_without_its_call(framework):
    seen = []

    def script(asked):
        seen.append(asked)
        return in_turn([("look", {"item": "a"}), ("look", {"item": "b"})])(asked)

    async with opened(shop(framework, script, [], max_exchanges=2)) as rt:
        await rt.ask("c1", "1", kind="ai")
        await rt.ask("c1", "2")
        await rt.agent("c1").trim_log("conversation", keep=1)
        await rt.ask("c1", "3")
        assert seen[-1].prompts == ["2", "3"]
    async with opened(shop(framework, script, [], max_exchanges=0)) as rt:
        for prompt in "12":
            await rt.ask("c1", prompt, kind="ai")
        assert seen[-1].prompts == ["2"]
    assert all(each.call_ids == each.result_ids for each in seen)
    assert all(each.instructions.count("Be brief.") == 1 for each in seen)


@on_asyncio
async def test_a_run_too_large_for_one_entry_is_kept_whole(framework):
    seen = []

    async def dump() -> str:
        return "x" * 1_500_000

    def script(asked):
        seen.append(asked)
        return [("dump", {})] if asked.prompts == ["1"] and len(asked.results) < 3 else "Done"

    async with opened(scripted(framework, script, [dump])) as rt:
        for prompt in "12":
            assert await rt.ask("c1", prompt, kind="ai") == "Done"
    assert seen[-1].result_ids == ["call_0", "call_1", "call_2"]


@on_asyncio
async def test_a_new_deployment_takes_up_a_parked_run(framework):
    calls = []
    old = shop(framework, in_turn([("look", {"item": "a"})], PAY), calls)
    async with opened(old, store="state.db") as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        approval = await next_approval(rt)
    new = shop(framework, lambda asked: "New " + " ".join(asked.results), calls)
    async with opened(new, store="state.db") as rt:
        await rt.decide(approval.id, True)
        assert await rt.result(sent, to="c1") == "New a-found paid-20"
    assert calls == ["a", 20]


@on_asyncio
async def test_a_late_exchange_costs_the_store_what_an_early_one_did(framework):
    script, sizes = in_turn([("look", {"item": "a"})], PAY), []
    async with opened(shop(framework, script, []), store="state.db") as rt:
        for _ in range(8):
            sent = await rt.send("c1", "words " * 200, kind="ai")
            await rt.decide((await next_approval(rt)).id, True)
            await rt.result(sent, to="c1")
            await rt.idle()
            with closing(sqlite3.connect("file:state.db?mode=ro", uri=True)) as database:
                sizes += database.execute("SELECT sum(length(value)) FROM perdure_rows").fetchone()
    assert sizes[7] - sizes[5] < 1.1 * (sizes[3] - sizes[1])


@on_asyncio
async def test_a_pending_run_is_told_of_on_postgresql(url):
    seen = []
    behavior = shop("pydantic_ai", lambda asked: seen.append(asked) or in_turn(PAY)(asked), [])
    async with opened(behavior, store=url) as rt:
        tasks = [await rt.assign("c1", prompt, kind="ai") for prompt in ("First", "Second")]
        while len(approvals := await rt.approvals()) < 2:
            await anyio.sleep(0.01)
        for approval in approvals:
            await rt.decide(approval.id, True)
        assert [await rt.result(task) for task in tasks] == ["paid-20"] * 2
    assert "First" in seen[1].instructions


@on_asyncio_and_trio
async def test_a_cancelled_run_stops_and_joins_nothing(framework):
    events = []

    async def linger() -> str:
        try:
            events.append("began")
            await asyncio.sleep(60)
        finally:
            events.append("stopped")

    lingering = scripted(framework, in_turn([("linger", {})]), [linger])
    paying = shop(framework, in_turn(PAY), events)
    async with opened(paying, {"slow": lingering}, lease_time=0.09) as rt:
        task = await rt.assign("c1", "Pay", kind="ai")
        await next_approval(rt)
        await rt.cancel(task)
        task = await rt.assign("c2", "Go", kind="slow")
        await until(lambda: events == ["began"])
        await rt.cancel(task)
        await until(lambda: events == ["began", "stopped"])
        await rt.idle()
        assert await rt.approvals() == await rt.dead_letters() == []
        assert await rt.agent("c1").log("conversation") == []


@on_asyncio
async def test_model_requests_keep_to_a_limit(framework):
    began = []

    def script(asked):
        began.append(1)
        return "Hello"

    async with opened(scripted(framework, script, limit="provider")) as rt:
        await rt.set_limit("provider", rate=2, per=3600, concurrency=1)
        for name in "ab":
            assert await rt.ask(name, "Hi", kind="ai") == "Hello"
        sent = await rt.send("c", "Hi", kind="ai")
        with anyio.move_on_after(0.1):
            await rt.result(sent, to="c")
        assert len(began) == 2
        await rt.set_limit("provider", concurrency=1)
        assert await rt.result(sent, to="c") == "Hello"


@pytest.mark.parametrize("remote", [False, True])
def test_it_runs_in_the_blocking_api_and_as_a_remote_worker(framework, remote, serve):
    behaviors = {"ai": shop(framework, in_turn([("look", {"item": "a"})], PAY), [])}
    place, opening = "memory:", perdure.sync.open_runtime
    if remote:
        place, opening = serve().url, perdure.sync.connect
    with opening(place, behaviors=behaviors) as rt:
        sent = rt.send("c1", "Go", kind="ai")
        waiting = next(event for event in rt.stream("c1", sent) if event.kind == "waiting")
        rt.decide(waiting.value["target"], True)
        assert rt.result(sent, to="c1") == "a-found paid-20"


@on_asyncio_and_trio
async def test_a_run_is_replayed_from_the_history_with_no_call(framework):
    calls = []
    behavior = shop(framework, in_turn([("look", {"item": "a"})]), calls)
    async with opened(behavior) as rt:
        await rt.ask("c1", "Go", kind="ai")
        [entry] = await rt.agent("c1").history(last=1)
        assert (await replay(rt, "c1", entry.seq, behavior)).result == "a-found"
    assert calls == ["a"]


def test_faulty_arguments_are_refused_at_once(framework):
    for faulty in ({"limit": 3}, {"approval_timeout": -1}, {"max_exchanges": "9"}, {"colour": 1}):
        with pytest.raises(perdure.Invalid):
            scripted(framework, in_turn(), **faulty)
    with pytest.raises(perdure.Invalid, match="durable takes"):
        import_module(f"perdure.adapters.{framework}").durable("agent")
    assert scripted(framework, in_turn(), concurrency=3).concurrency == 3


@on_asyncio
async def test_the_search_tool_finds_what_was_said_beyond_the_window(framework):
    def script(asked):
        is_asked = asked.prompts[-1] == "Remind me"
        return in_turn([("search_memory", {"query": "kilns"})])(asked) if is_asked else "Noted"

    tools = [import_module(f"perdure.adapters.{framework}").search_memory]
    async with opened(scripted(framework, script, tools, max_exchanges=1)) as rt:
        for prompt in ("My kiln is in the shed", "I keep bees"):
            await rt.ask("c1", prompt, kind="ai")
        answer = await rt.ask("c1", "Remind me")
        assert answer.replace("user ", "") == "conversation[0]: My kiln is in the shed Noted"
        [match] = await rt.agent("c1").search("query")
        assert match.index == 2


@on_asyncio
async def test_more_blocking_tools_may_wait_than_there_are_threads(framework):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    anyio.to_thread.current_default_thread_limiter().total_tokens = 2

    def consult(n: int) -> int:
        return perdure.sync.current_turn().ask("echo", n, kind="echo")

    async def echo(turn):
        return turn.body

    behavior = scripted(framework, in_turn([("consult", {"n": n}) for n in range(4)]), [consult])
    async with opened(behavior, {"echo": echo}) as rt:
        answers = await asyncio.gather(*(rt.ask(name, "Go", kind="ai") for name in "ab"))
        assert answers == ["0 1 2 3"] * 2


@on_asyncio
async def test_a_body_that_is_no_text_is_a_prompt_as_json(framework):
    async with opened(scripted(framework, lambda asked: asked.prompts[-1])) as rt:
        for body in ({"order": 17}, [1, 2], ["see", {"order": 17}], [], 5):
            assert json.loads(await rt.ask("c1", body, kind="ai")) == body


@on_asyncio
async def test_deps_may_be_made_by_an_async_function(framework):
    made = []

    async def deps(turn):
        made.append(await turn.recall("name", "ann"))
        return {"name": made[-1]}

    async with opened(shop(framework, in_turn(PAY), [], deps=deps), park_after=60) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        await rt.decide((await next_approval(rt)).id, True)
        assert (await rt.result(sent, to="c1"), made) == ("paid-20", ["ann"])
