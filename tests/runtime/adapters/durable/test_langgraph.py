import asyncio
import json
import operator
import random
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

import perdure
from perdure.adapters.langgraph import durable
from tests.runtime.adapters.conftest import on_asyncio
from tests.runtime.adapters.durable.conftest import next_approval, opened
from tests.runtime.adapters.durable.scripted import graph, in_turn, langchain_model, standing


@dataclass
class Order:
    item: str


class Shop(TypedDict):
    order: Order
    price: int
    total: Annotated[int, operator.add]
    notes: Annotated[list, operator.add]


def chain(state, *nodes, **compiling):
    builder = StateGraph(state).add_sequence(nodes)
    first = nodes[0][0] if isinstance(nodes[0], tuple) else nodes[0].__name__
    return builder.add_edge(START, first).compile(**compiling)


async def decided(rt, body, *values, approved=True):
    sent = await rt.send("c1", body, kind="ai")
    for value in values:
        await rt.decide((await next_approval(rt)).id, approved, value=value)
    return await rt.result(sent, to="c1")


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()], ids=["none", "its own"])
@on_asyncio
async def test_state_lasts_and_a_parked_run_undoes_no_other(checkpointer):
    calls = []

    def price(state):
        calls.append(state["price"])
        return {"total": state["price"], "order": Order("hat")}

    def confirm(state):
        note = interrupt({"pay": state["price"]}) if state["price"] > 10 else "small"
        assert state["order"] == Order("hat")
        return {"notes": [note]}

    async with opened(durable(chain(Shop, price, confirm, checkpointer=checkpointer))) as rt:
        await decided(rt, {"price": 1})
        sent = await rt.send("c1", {"price": 20})
        approval = await next_approval(rt)
        assert approval.request == {"pay": 20}
        await rt.ask("c1", {"price": 3})
        await rt.decide(approval.id, True, value="large")
        assert (await rt.result(sent, to="c1"))["notes"] == ["small", "large"]
        output = await rt.ask("c1", {"price": 4})
        with pytest.raises(perdure.TaskFailed, match="send it its input as a dict"):
            await rt.ask("c1", "Hello")
    assert (output["total"], output["notes"]) == (28, ["small", "small", "large", "small"])
    assert calls == [1, 20, 3, 4]


@on_asyncio
async def test_a_node_may_ask_twice_and_parallel_nodes_each_get_their_answer():
    class Poll(BaseModel):
        voter: str = ""
        votes: Annotated[list, operator.add] = []

    def vote(state):
        return {"votes": [[state["voter"], interrupt("first"), interrupt("second")]]}

    builder = StateGraph(Poll).add_node(vote, input_schema=dict)
    builder.add_conditional_edges(START, lambda _: [Send("vote", {"voter": v}) for v in "ab"])
    async with opened(durable(builder.compile())) as rt:
        output = await decided(rt, {"voter": "-"}, 1, 2, 3, 4)
    assert [row[0] for row in output["votes"]] == ["a", "b"]
    assert sorted(n for row in output["votes"] for n in row[1:]) == [1, 2, 3, 4]


@on_asyncio
async def test_a_router_and_a_subgraph_are_not_run_again_after_a_wait():
    calls = []

    def pick(state):
        calls.append("route")
        return random.choice(["left", "right"])

    def inner(state):
        calls.append("inner")
        return {"messages": [("ai", "Inside")]}

    async def leave(state):
        await perdure.current_turn().approval("leave")
        gone = RemoveMessage(state["messages"][-1].id)
        return Command(goto="last", update={"messages": [gone]}, graph=Command.PARENT)

    def last(state):
        return {"messages": [AIMessage(f"{interrupt('end')} after {len(state['messages'])}")]}

    side = chain(MessagesState, inner, ("stay", lambda state: None))
    builder = StateGraph(MessagesState).add_node("left", side).add_node("right", side)
    builder.add_node("door", chain(MessagesState, leave)).add_node(last)
    builder.add_edge("left", "door").add_edge("right", "door").add_conditional_edges(START, pick)
    async with opened(durable(builder.compile())) as rt:
        assert await decided(rt, "Go", None, "Done") == "Done after 1"
    assert calls == ["route", "inner"]


@on_asyncio
async def test_a_subgraph_keeps_its_own_state_if_it_asks_to():
    class Tally(TypedDict):
        seen: Annotated[list, operator.add]

    own = chain(Tally, ("note", lambda state: {"seen": ["x"]}), checkpointer=True)

    async def count(state):
        return {"messages": [AIMessage(str(len((await own.ainvoke({"seen": []}))["seen"])))]}

    async with opened(durable(chain(MessagesState, count))) as rt:
        assert [await decided(rt, "Go") for _ in range(3)] == ["1", "2", "3"]


@on_asyncio
async def test_the_tasks_of_an_entrypoint_are_not_repeated_after_an_interrupt():
    calls = []

    @task
    def double(n):
        calls.append(n)
        return n * 2

    @entrypoint()
    def add_up(n, *, previous=None):
        return double(n).result() + interrupt("more?") + (previous or 0)

    async with opened(durable(add_up)) as rt:
        assert [await decided(rt, n, 100) for n in (1, 2)] == [102, 206]
    assert calls == [1, 2]


@on_asyncio
async def test_a_breakpoint_is_an_approval_and_a_refusal_answers_the_open_calls():
    seen = []

    async def pay() -> str:
        return "paid"

    def script(asked):
        seen.append(asked)
        return in_turn([("pay", {})])(asked)

    async with opened(durable(graph(script, [pay], interrupt_before=["tools"]))) as rt:
        assert "denied" in await decided(rt, "Pay", None, approved=False)
        assert await decided(rt, "Pay", None) == "paid"
    assert seen[-1].call_ids == seen[-1].result_ids == ["call_0", "call_1"]


@pytest.mark.filterwarnings("ignore:create_react_agent")
@on_asyncio
async def test_the_prebuilt_agent_works():
    async def look(item: str) -> str:
        """Find an item."""
        return f"{item}-{interrupt(item)}"

    model = langchain_model(in_turn([("look", {"item": "a"}), ("look", {"item": "b"})]))
    type(model).bind_tools = lambda self, *_, **more: self
    async with opened(durable(create_react_agent(model, [look]))) as rt:
        assert await decided(rt, "Go", "ok", "ok") == "a-ok b-ok"


def extend(old, writes):
    return [*old, *(item for write in writes for item in write)]


@pytest.mark.parametrize(
    "channel", [TranscriptChannel(list), DeltaChannel(extend)], ids=["transcript", "delta"]
)
@on_asyncio
async def test_channels_that_store_themselves_in_pieces(channel):
    state = TypedDict("State", {"messages": Annotated[list, channel]})  # noqa: UP013

    def think(state):
        return {"messages": [AIMessage("Hm")]}

    def answer(state):
        return {"messages": [AIMessage(f"{interrupt('?')} {len(state['messages'])}")]}

    async with opened(durable(chain(state, think, answer))) as rt:
        assert [await decided(rt, "Go", "at") for _ in range(2)] == ["at 2", "at 5"]


@on_asyncio
async def test_a_node_that_returns_or_trims_the_whole_conversation_stores_only_what_is_new():
    def echo(state):
        state["messages"].append(AIMessage(f"Heard {len(state['messages'])}"))
        return state

    def trim(state):
        return {"messages": [RemoveMessage(each.id) for each in state["messages"][:-6]]}

    async with opened(durable(chain(MessagesState, echo, trim))) as rt:
        answers = [await decided(rt, f"Prompt {n}") for n in range(6)]
        assert answers == [f"Heard {n}" for n in (1, 3, 5, 7, 7, 7)]
        agent = rt.agent("c1")
        assert json.dumps(await agent.log("conversation")).count("Prompt 2") == 1
        assert "Prompt 2" not in str([entry.steps for entry in await agent.history()])
        sent = await rt.send("c1", {"messages": [{"role": "user", "content": "Last"}]})
        assert await standing(rt, "c1", sent) == ["Heard 7"]
        said = (await rt.result(sent, to="c1"))["messages"]
        assert [message["content"] for message in said] == ["Last", "Heard 7"]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@on_asyncio
async def test_langchains_agent_has_a_step_and_an_approval_for_each_call(mode):
    calls = []

    async def look(item: str) -> str:
        """Fails once for b, when the other call is over."""
        calls.append(item)
        if calls == ["a", "b"]:
            await asyncio.sleep(0.1)
            raise OSError("down")
        return item

    def pay(amount: int) -> str:
        """Pays."""
        calls.append(amount)
        return "paid"

    payments = [("pay", {"amount": amount}) for amount in (1, 2, 3)]
    model = langchain_model(in_turn([("look", {"item": item}) for item in "ab"], payments))
    type(model).bind_tools = lambda self, *_, **more: self
    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 30}}}
    async with opened(durable(create_agent(model, [look, pay], middleware=[review]))) as rt:
        sent = await rt.send("c1", "Go", kind="ai")
        for _ in payments:
            approval = await next_approval(rt)
            amount = approval.request["arguments"]["amount"]
            assert approval.request == {"tool": "pay", "arguments": {"amount": amount}}
            await rt.decide(
                approval.id, amount != 2, note="Dear.", value=edit if amount == 3 else None
            )
        assert "denied. Dear." in await rt.result(sent, to="c1")
    assert (calls[:3], sorted(calls[3:])) == (["a", "b", "b"], [1, 30])


class Cart(MessagesState):
    items: list | None


@pytest.mark.parametrize("max_exchanges", [None, 1])
@on_asyncio
async def test_a_list_lasts_whole_though_it_was_none_or_its_runs_are_not_shown(max_exchanges):
    def add(state):
        item = state["messages"][-1].content
        items = None if item == "-" else [*(state.get("items") or ()), item]
        said = f"{''.join(items or ())} {len(state['messages'])}"
        return {"items": items, "messages": [AIMessage(said)]}

    async with opened(durable(chain(Cart, add), max_exchanges=max_exchanges)) as rt:
        answers = [(await decided(rt, item)).split(" ") for item in "ab-cdef"]
    assert [items for items, _ in answers] == ["a", "ab", "", "c", "cd", "cde", "cdef"]
    assert answers[-1][1] == ("3" if max_exchanges else "13")


@on_asyncio
async def test_what_a_node_has_edited_in_place_and_returned_outlives_a_failure():
    failures = [OSError("down")]

    def redact(state):
        state["messages"][-1].content = "***"
        state["items"][0]["seen"] = True
        return state

    def answer(state):
        if failures:
            raise failures.pop()
        return {"messages": [AIMessage(state["messages"][-1].content)]}

    async with opened(durable(chain(Cart, redact, answer))) as rt:
        output = await decided(rt, {"messages": ["secret"], "items": [{"seen": False}]})
    assert [message["content"] for message in output["messages"]] == ["***", "***"]
    assert output["items"] == [{"seen": True}]


@on_asyncio
async def test_a_structured_response_answers_only_the_run_that_gave_it():
    class State(MessagesState):
        structured_response: dict

    def answer(state):
        if state["messages"][-1].content == "Quote":
            return {"structured_response": {"price": 1}}
        return {"messages": [AIMessage("Sorry")]}

    async with opened(durable(chain(State, answer))) as rt:
        answers = [await decided(rt, prompt) for prompt in ("Quote", "Quote", "Sing")]
    assert answers == [{"price": 1}, {"price": 1}, "Sorry"]


@on_asyncio
async def test_a_number_may_have_a_reducer_that_takes_no_number():
    class State(TypedDict):
        text: str
        letters: Annotated[int, lambda count, text: count + len(text)]

    async with opened(durable(chain(State, ("count", lambda s: {"letters": s["text"]})))) as rt:
        assert [(await decided(rt, {"text": t}))["letters"] for t in ("ab", "c")] == [2, 3]
