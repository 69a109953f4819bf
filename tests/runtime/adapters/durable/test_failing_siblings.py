"""A tool fails while the one beside it is about to wait."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.callbacks import AsyncCallbackHandler
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed

import perdure
from perdure.adapters import langgraph, pydantic_ai
from tests.runtime.adapters.conftest import on_asyncio
from tests.runtime.adapters.durable.conftest import opened
from tests.runtime.adapters.durable.scripted import in_turn, langchain_model, pydantic_agent

SCRIPT = in_turn([("flaky", {}), ("consult", {})])
REPORTING_S = 0.25


@pytest.fixture(autouse=True)
def no_doubt_expires(monkeypatch):
    monkeypatch.setattr("perdure.api.turns.line._DOUBT_S", 3600)


async def flaky() -> str:
    """Fails once."""
    perdure.current_turn().append("acts", "flaky")
    if not perdure.current_turn().deps:
        perdure.current_turn().deps.append("has failed")
        raise OSError("down")
    return "up"


async def consult() -> str:
    """Waits."""
    return await perdure.current_turn().ask("echo", "asked", kind="echo")


async def outcome(behavior, body="Go"):
    """The answer, and the errors of the failed attempts."""

    async def echo(turn):
        turn.append("heard", turn.body)
        return turn.body

    async with opened(behavior, {"echo": echo}, deps=[]) as rt:
        answer = await rt.ask("c1", body, kind="ai")
        errors = [each.error.splitlines()[0] for each in await rt.failures()]
        assert await rt.agent("echo").log("heard") == ["asked"]
        assert not errors or await rt.agent("c1").log("acts") == ["flaky"]
        return answer, errors


@pytest.mark.parametrize("verdict", ["lets out", "answers", "tells the model"])
@on_asyncio
async def test_a_wait_stays_behind_a_slow_hook(verdict):
    class Reporting(AbstractCapability):
        async def on_tool_execute_error(self, ctx, *, error, **_):
            await asyncio.sleep(REPORTING_S)
            if verdict == "answers":
                return "down"
            raise error if verdict == "lets out" else ToolFailed("down")

    agent = pydantic_agent(SCRIPT, [flaky, consult], capabilities=[Reporting()])
    expected = ("up asked", ["OSError: down"]) if verdict == "lets out" else ("down asked", [])
    assert await outcome(pydantic_ai.durable(agent)) == expected


class SlowTracer(AsyncCallbackHandler):
    async def on_chain_error(self, error, **_):
        await asyncio.sleep(REPORTING_S * isinstance(error, OSError))


@pytest.mark.parametrize("handles", [False, "down"])
@on_asyncio
async def test_the_calls_of_a_tool_node(handles):
    model = langchain_model(SCRIPT)

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(think).add_edge(START, "think")
    builder.add_node("tools", ToolNode([flaky, consult], handle_tool_errors=handles))
    graph = builder.add_edge("tools", "think").add_conditional_edges("think", tools_condition)
    expected = ("down asked", []) if handles else ("up asked", ["OSError: down"])
    assert await outcome(langgraph.durable(graph.compile())) == expected


class Said(TypedDict):
    said: Annotated[list[str], operator.add]


async def instead(state):
    return {"said": ["down"]}


@pytest.mark.parametrize("is_subgraph", [False, True])
@pytest.mark.parametrize(
    ("options", "said", "errors"),
    [
        ({}, "up", ["OSError: down"]),
        ({"retry_policy": RetryPolicy(0.01, jitter=False, retry_on=OSError)}, "up", []),
        ({"retry_policy": RetryPolicy(retry_on=KeyError)}, "up", ["OSError: down"]),
        ({"error_handler": instead}, "down", []),
    ],
    ids=["plain", "retried", "not retried", "handled"],
)
@on_asyncio
async def test_parallel_nodes(is_subgraph, options, said, errors):
    async def first(state):
        return {"said": [await flaky()]}

    async def second(state):
        return {"said": [await consult()]}

    if is_subgraph:
        first = StateGraph(Said).add_node(first).add_edge(START, "first").compile()
    builder = StateGraph(Said).add_node("first", first, **options).add_node(second)
    graph = builder.add_edge(START, "first").add_edge(START, "second").compile()
    behavior = langgraph.durable(graph, config={"callbacks": [SlowTracer()]})
    answer, failures = await outcome(behavior, {"said": []})
    assert (sorted(answer["said"]), failures) == (["asked", said], errors)
