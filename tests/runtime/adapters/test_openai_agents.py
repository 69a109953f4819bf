"""Sessions of the OpenAI Agents SDK."""

import asyncio
import dataclasses
import sys

import pytest
from agents import Agent, Runner
from agents.memory import Session
from agents.testing import ScriptedModel, assistant_message

import perdure
from perdure.actors.registry.kinds import DeclareKind
from perdure.adapters.bridge import link_of
from perdure.adapters.openai_agents import PerdureSession
from tests.runtime.adapters.conftest import cancel_during_its_commit, on_asyncio
from tests.support import output_until_killed, sample


@dataclasses.dataclass
class Receipt:
    total: int


def said(text):
    return {"role": "user", "content": text}


async def input_of_next_turn(session):
    model = ScriptedModel([[assistant_message("ok")]])
    result = await Runner.run(Agent(name="a", model=model), "next", session=session)
    assert result.final_output == "ok"
    return model.calls[0].input


@on_asyncio
async def test_every_flavour_of_runtime_keeps_the_protocol(any_rt):
    session, other = PerdureSession(any_rt, "a/b"), PerdureSession(any_rt, "a")
    assert isinstance(session, Session)
    await session.clear_session()
    assert await session.get_items() == [] and await session.pop_item() is None
    items = [said("a\0b"), {"output": b"\xff\xfe"}, said("\ud800")]
    await session.add_items(items)
    await other.add_items([said("other")])
    for limit, wanted in [(None, items), (0, []), (2, items[1:]), (9, items), (-1, items)]:
        assert await session.get_items(limit) == wanted
    assert await session.pop_item() == items[2]
    await session.add_items([said("last")])
    assert await session.get_items(2) == [items[1], said("last")]
    await session.clear_session()
    assert (await session.get_items(), await other.get_items()) == ([], [said("other")])


@on_asyncio
async def test_a_session_is_an_agent_with_a_readable_memory_until_it_is_cleared(blocking_rt):
    session = PerdureSession(blocking_rt, "ada")
    await session.add_items([said("hi")])
    [agent] = blocking_rt.agents()
    assert agent.name == "openai-session:ada"
    assert agent.memory() == {"items/000000000000000": said("hi"), "length": 1}
    await session.clear_session()
    assert blocking_rt.agents() == []


@on_asyncio
async def test_fifty_writers_in_two_clients_stay_whole_and_no_item_is_popped_twice(two_clients):
    sessions = [PerdureSession(two_clients[n % 2], "shared") for n in range(50)]
    await asyncio.gather(*(s.add_items([said(n), said(n)]) for n, s in enumerate(sessions)))
    order = [item["content"] for item in await sessions[0].get_items()]
    assert order[::2] == order[1::2] and sorted(order[::2]) == list(range(50))
    popped = await asyncio.gather(*(session.pop_item() for session in sessions))
    assert sorted(item["content"] for item in popped) == sorted(order[50:])


@on_asyncio
async def test_fifty_writers_make_one_call_each(blocking_rt, monkeypatch):
    link, calls = link_of(blocking_rt), []
    call = link.call
    monkeypatch.setattr(link, "call", lambda op: calls.append(op) or call(op))
    session = PerdureSession(blocking_rt, "s")
    await asyncio.gather(*(session.add_items([said(n)]) for n in range(50)))
    assert len(calls) == 50 == len(await session.get_items())


@on_asyncio
async def test_a_bad_item_keeps_out_those_beside_it(blocking_rt):
    session = PerdureSession(blocking_rt, "s")
    with pytest.raises(perdure.UnsupportedValue, match="content"):
        await session.add_items([said("fine"), said(print)])
    with pytest.raises(perdure.Invalid):
        await session.get_items(1.5)
    with pytest.raises(perdure.Invalid, match="session_id"):
        PerdureSession(blocking_rt, None)
    assert await session.get_items() == []


@on_asyncio
async def test_items_are_stored_as_they_were_at_the_call(blocking_rt):
    session, items = PerdureSession(blocking_rt, "s"), [said(["a"])]
    adding = asyncio.ensure_future(session.add_items(items))
    await asyncio.sleep(0)
    items.pop()["content"].append("b")
    await adding
    assert await session.get_items() == [said(["a"])]


@on_asyncio
async def test_a_cancelled_write_has_settled_when_the_cancellation_returns(held):
    session = PerdureSession(held.rt, "s")
    assert await cancel_during_its_commit(held, session.add_items([said("hi")]))
    assert await session.get_items() == [said("hi")]


@on_asyncio
async def test_a_limit_between_a_call_and_its_output_gives_the_exact_count(blocking_rt):
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": "1"}
    session = PerdureSession(blocking_rt, "s", session_settings={"limit": 2})
    await session.add_items([said("first"), call, output, said("then")])
    assert await session.get_items() == [output, said("then")]
    assert await input_of_next_turn(session) == [said("then"), said("next")]


@on_asyncio
async def test_trimming_frees_whole_turns_and_keeps_a_call_with_its_output(blocking_rt):
    session, reply = PerdureSession(blocking_rt, "s"), {"role": "assistant", "content": "ok"}
    call, output = ({"type": t, "call_id": "c"} for t in ("function_call", "function_call_output"))
    items = [said("a"), reply, said("b"), call, said("hurry"), output, reply, said("c"), reply]
    assert await session.trim(1) == 0
    await session.add_items(items)
    assert [await session.trim(keep) for keep in (20, 8, 3)] == [0, 0, 2]
    assert await session.get_items(8) == items[2:]
    assert await session.trim(1) == 5
    assert [await session.pop_item() for _ in range(3)] == [reply, said("c"), None]
    await session.add_items([said("d")])
    assert list(blocking_rt.agent("openai-session:s").memory().values()) == [said("d"), 8]


@on_asyncio
async def test_a_missing_class_is_an_error_that_names_it_and_pops_nothing(blocking_rt, monkeypatch):
    session = PerdureSession(blocking_rt, "s")
    await session.add_items([{"output": Receipt(3)}])
    with monkeypatch.context() as patch:
        patch.delattr(sys.modules[__name__], "Receipt")
        with pytest.raises(perdure.UnsupportedValue, match=r"0 of the session 's' .*\.Receipt"):
            await session.pop_item()
    assert await session.get_items() == [{"output": Receipt(3)}]


@on_asyncio
async def test_the_layout_of_a_later_release_is_refused(blocking_rt):
    await link_of(blocking_rt).call(DeclareKind("openai-session", 2))
    blocking_rt.spawn("openai-session:s", kind="openai-session")
    with pytest.raises(perdure.StoreTooNew):
        await PerdureSession(blocking_rt, "s").get_items()


KILLED_IN_A_TOOL = """
import asyncio, perdure
from agents import Agent, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from perdure.adapters.openai_agents import PerdureSession

@function_tool
async def wait() -> str:
    print("in the tool", flush=True)
    await asyncio.Event().wait()

async def main():
    model = ScriptedModel([[assistant_message("hello")], [function_call("wait", {}, call_id="c")]])
    async with perdure.open_runtime("state.db") as rt:
        for prompt in ("first", "second"):
            agent = Agent(name="a", model=model, tools=[wait])
            await Runner.run(agent, prompt, session=PerdureSession(rt, "s"))

asyncio.run(main())
"""


@on_asyncio
async def test_the_turn_after_a_kill_in_a_tool_works_and_has_the_history():
    output_until_killed("-c", KILLED_IN_A_TOOL, lines=1)
    async with perdure.open_runtime("state.db") as rt:
        first, reply, *rest = await input_of_next_turn(PerdureSession(rt, "s"))
    assert [first, *rest] == [said("first"), said("second"), said("next")]
    assert reply["content"][0]["text"] == "hello"


def test_the_example_remembers_its_last_run(run_example):
    run_example("openai_agents_chat.py", "I am Ada")
    assert "['I am Ada', 'Who am I?']" in run_example("openai_agents_chat.py", "Who am I?")


@on_asyncio
async def test_the_first_layout_still_opens():
    async with perdure.open_runtime(sample("adapters-1.json")) as rt:
        session = PerdureSession(rt, "ada")
        await session.add_items([said("again")])
        assert await session.get_items() == [said("hi"), {"output": b"\xff"}, said("again")]
