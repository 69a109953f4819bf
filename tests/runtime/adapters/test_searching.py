"""Searching what the adapters store."""

from langgraph.graph import START, MessagesState, StateGraph

import perdure
from perdure.actors.search.mirror import Mirror
from perdure.adapters.langgraph import PerdureSaver, PerdureStore
from perdure.adapters.openai_agents import PerdureSession
from perdure.adapters.pydantic_ai import PerdureConversationStore
from tests.actors.search.support import Embed, places
from tests.runtime.adapters.conftest import on_asyncio


@on_asyncio
async def test_a_threads_message_is_found_once():
    builder = StateGraph(MessagesState).add_edge(START, "note")
    builder.add_node("note", lambda state: {"messages": [("ai", "Noted")]})
    async with perdure.open_runtime("memory:") as rt:
        graph = builder.compile(checkpointer=PerdureSaver(rt))
        for text in ("I keep bees", "filler " * 3000 + "kiln", *map(str, range(8))):
            await graph.ainvoke({"messages": [text]}, {"configurable": {"thread_id": "t"}})
        thread = rt.agent("langgraph/t")
        for word, text in (("bees", "I keep bees"), ("kiln", "filler " * 3000 + "kiln")):
            assert [match.value for match in await thread.search(word)] == [text]
        assert await thread.search("langchain HumanMessage msgpack metadata pregel") == []


@on_asyncio
async def test_sessions_and_conversations_are_searched_by_what_was_said():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a":"caf\\u00e9"}'}
    async with perdure.open_runtime("memory:") as rt:
        await PerdureSession(rt, "s").add_items([{"role": "user", "content": "bees"}, call])
        session = rt.agent("openai-session:s")
        assert await places(session, "bee") == [f"items/{0:015}"]
        assert await places(session, "café") == [f"items/{1:015}"]
        assert await places(session, "length items function") == []

        result = await Agent(TestModel(), instructions="Be brief").run("I keep bees")
        await PerdureConversationStore(rt, name="chats").save(result.conversation)
        [match] = await rt.agent("chats").search("bees")
        assert "I keep bees" in str(match.value)
        assert await rt.agent("chats").search("brief timestamp request revision") == []


@on_asyncio
async def test_a_store_reads_its_prefix_once_and_then_only_what_has_changed(store, monkeypatch):
    async def keys(*prefix, **options):
        return [item.key for item in await items.asearch(prefix, **options)]

    async with perdure.open_runtime(store) as rt:
        items = PerdureStore(rt, index={"dims": 256, "embed": Embed(), "fields": ["text"]})
        for n in range(40):
            await items.aput(("u", "ada"), f"k{n}", {"text": f"dog {n}", "n": n})
        assert await keys("u", query="puppy 7", limit=1) == ["k7"]
        assert await keys("u", limit=1) == ["k39"]
        monkeypatch.setattr(Mirror, "_read_all", None)
        await items.aput(("u", "bo"), "car", {"text": "car", "n": 3})
        await items.adelete(("u", "ada"), "k7")
        assert await keys("u", query="vehicle", limit=1) == ["car"]
        assert await keys("u", query="puppy 7", filter={"n": 7}) == []
        assert await keys("u", filter={"n": 3}) == ["car", "k3"]
        assert await keys("u", filter={"n": {"$lt": 2}}, limit=1, offset=1) == ["k0"]
        monkeypatch.undo()
        assert await places(rt.agent("langgraph-store"), "car") == ["entries/u.bo..car"]
