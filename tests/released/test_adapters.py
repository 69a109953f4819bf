import asyncio

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command

import perdure
from perdure.adapters.langgraph import PerdureSaver, PerdureStore
from perdure.adapters.openai_agents import PerdureSession
from perdure.adapters.pydantic_ai import PerdureConversationStore
from tests.released.contents import RECORDS, TYPED
from tests.released.graphs import INDEX, approval, on


@pytest.fixture
def rt(location):
    with perdure.sync.open_runtime(location) as rt:
        yield rt


@pytest.mark.parametrize("allowed", [True, None], ids=["any class", "strict"])
def test_a_graph_goes_on_from_its_interrupt(rt, allowed):
    serde = JsonPlusSerializer(allowed_msgpack_modules=allowed)
    graph = approval(PerdureSaver(rt, serde=serde))
    state = graph.invoke(Command(resume="yes"), on("ada"))
    assert state["steps"] == ["planned", "yes"]
    assert [message.content for message in state["messages"]] == ["Make tea", "I have a plan"]
    # LangGraph's serializer turns tuples into lists.
    plain = JsonPlusSerializer(allowed_msgpack_modules=True)
    assert state["kept"] == plain.loads_typed(plain.dumps_typed(RECORDS))
    assert [*map(type, state["kept"].values())] == [*map(type, RECORDS.values())]
    assert graph.get_state(on("deleted")).values.get("kept") is None


def test_the_long_term_store(rt):
    store = PerdureStore(rt, index=INDEX)
    assert store.get(("kept",), "all").value == RECORDS | TYPED
    found = store.search(("users",), query="tea")
    assert [item.value["text"] for item in found] == ["green tea", "black coffee"]


def test_chats(rt):
    items = asyncio.run(PerdureSession(rt, "ada").get_items())
    assert items == [
        {"role": "user", "content": "Make tea"},
        {"call_id": "c1", "output": RECORDS | TYPED},
    ]
    for name in ("ada", "fork"):
        asked, told = asyncio.run(PerdureConversationStore(rt).load(name)).messages
        assert asked.parts[0].content == "Make tea"
        assert told.parts[0].content.keys() == RECORDS.keys()
