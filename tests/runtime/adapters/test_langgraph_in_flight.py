"""Deletions that meet a run, and values that could not be read back."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from pydantic import BaseModel, Field

import perdure
import perdure.sync
from perdure.adapters.langgraph import PerdureSaver, PerdureStore

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    said: Annotated[list, operator.add]


class Crossed(BaseModel):
    x: int = Field(alias="y")
    y: int = Field(0, alias="z")


@pytest.fixture
def opened():
    with perdure.sync.open_runtime("memory:") as rt:
        yield rt


def graph_with(saver, meanwhile):
    def first(state):
        for action in meanwhile:
            action()

    inner = StateGraph(State).add_node("idle", lambda state: {}).add_edge(START, "idle")
    steps = [("first", first), ("inner", inner.compile(checkpointer=True))]
    return StateGraph(State).add_sequence(steps).add_edge(START, "first").compile(saver)


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_subgraph_does_not_bring_a_deleted_thread_back(opened, durability):
    graph = graph_with(saver := PerdureSaver(opened), meanwhile := [])
    graph.invoke({"said": ["secret"]}, THREAD)
    meanwhile.append(lambda: saver.delete_thread("t"))
    graph.invoke({"said": ["late"]}, THREAD, durability=durability)
    meanwhile.clear()
    assert set(graph.invoke({"said": ["new"]}, THREAD)["said"]) == {"new"}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_run_outlives_the_expiry_of_its_thread(opened, durability):
    graph = graph_with(PerdureSaver(opened), meanwhile := [])
    graph.invoke({"said": ["old" * 1000]}, THREAD)
    meanwhile.append(PerdureSaver(opened, delete_after=1e-9).expire)
    answer = graph.invoke({"said": ["new"]}, THREAD, durability=durability)
    assert graph.get_state(THREAD).values == answer


def test_a_value_that_could_not_be_rebuilt_is_refused_when_it_is_written(opened):
    graph = StateGraph(State).add_node("n", lambda state: {"said": [{(1, 2)}]})
    graph = graph.add_edge(START, "n").compile(PerdureSaver(opened))
    with pytest.raises(perdure.UnsupportedValue, match="'said' cannot be stored"):
        graph.invoke({"said": ["kept"]}, THREAD, durability="sync")
    assert graph.get_state(THREAD).values == {"said": ["kept"]}


def test_a_model_keeps_its_fields_and_which_were_set(opened):
    store, models = PerdureStore(opened), [Crossed(y=1, z=2), Crossed(y=1)]
    store.put(("n",), "k", {"models": models})
    found = store.get(("n",), "k").value["models"]
    assert [m.model_dump(exclude_unset=True) for m in found] == [{"x": 1, "y": 2}, {"x": 1}]
