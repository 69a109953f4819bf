"""Conversations of pydantic-ai."""

import asyncio
import dataclasses
import datetime as dt
import random
import sys
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationRecord,
    InMemoryConversationStore,
)
from pydantic_ai.messages import (
    BinaryImage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.test import TestModel

import perdure
from perdure.actors.registry.kinds import DeclareKind
from perdure.adapters.bridge import link_of
from perdure.adapters.pydantic_ai import KIND, PerdureConversationStore
from tests.runtime.adapters.conftest import cancel_during_its_commit, on_asyncio
from tests.support import output_until_killed, sample

NOON = dt.datetime(2026, 1, 1, 12, tzinfo=dt.UTC)


@dataclasses.dataclass
class Receipt:
    total: Decimal


@pytest.fixture
def chats(blocking_rt):
    return PerdureConversationStore(blocking_rt)


def said(text):
    return ModelRequest(parts=[UserPromptPart(text, timestamp=NOON)])


def chat(name, *messages):
    return Conversation(conversation_id=name, messages=list(messages))


def returned(content):
    return ModelRequest(parts=[ToolReturnPart("tool", content, "call")])


async def extend(chats, name, *messages):
    conversation = await chats.load(name) or chat(name)
    conversation.messages += messages
    await chats.save(conversation)


@on_asyncio
async def test_every_flavour_of_runtime_keeps_a_run_with_a_tool(any_rt):
    chats, agent = PerdureConversationStore(any_rt), Agent(TestModel(custom_output_text="ok"))

    @agent.tool_plain
    def read() -> bytes:
        return b"\xff\xfe\0"

    assert await chats.load("a/b") is None and await chats.list_conversations() == []
    result = await agent.run("nul \0", conversation=chat("a/b"))
    entries = await chats.save(result, scope="ada")
    loaded = await chats.load("a/b")
    assert (loaded.messages, loaded.usage) == (result.all_messages(), result.conversation.usage)
    assert loaded.messages[2].parts[0].content == b"\xff\xfe\0"
    assert await chats.load_entries("a/b", limit=2) == entries[-2:]
    assert await chats.read_entry(entries[1].id) == entries[1]
    await chats.update("a/b", title="Bytes", expected_title=None)
    await chats.fork("a/b", at=1, new_conversation_id="fork")
    await chats.delete("a/b")
    assert (await chats.load("fork")).messages == loaded.messages[:1]
    with pytest.raises(LookupError):
        await chats.read_entry(entries[1].id)


@pytest.mark.parametrize(
    "content",
    [
        b"text too",
        {"deep": [b"\xff", (1, 2), {3}], "on": NOON, "big": 2**80},
        {1: "one"},
        float("inf"),
        Receipt(Decimal("1.10")),
        [BinaryImage(b"\x89PNG", media_type="image/png"), b"\xff"],
        {"$class": "x"},
    ],
    ids=repr,
)
@on_asyncio
async def test_what_a_tool_returned_comes_back_as_it_was(chats, content):
    await chats.save(chat("c", returned(content)))
    back = (await chats.load("c")).messages[0].parts[0].content
    assert back == content and type(back) is type(content)


@on_asyncio
async def test_a_type_that_only_the_host_knows_comes_back_as_the_model_saw_it(chats):
    await chats.save(chat("c", returned({"path": Path("a/b"), "raw": b"\xff"})))
    assert (await chats.load("c")).messages[0].parts[0].content == {"path": "a/b", "raw": b"\xff"}


@on_asyncio
async def test_a_message_that_cannot_be_stored_keeps_out_the_whole_save(chats):
    with pytest.raises(perdure.UnsupportedValue, match="a message of 'c'"):
        await chats.save(chat("c", said("fine"), returned(object())))
    with pytest.raises(perdure.TooLarge):
        await chats.save(chat("c", said("fine"), said("x" * 5_000_000)))
    assert await chats.load("c") is None


@on_asyncio
async def test_a_missing_class_is_an_error_that_names_it(blocking_rt, chats, monkeypatch):
    [entry] = await chats.save(chat("c", returned(Receipt(Decimal(3)))))
    name, bill = f"{__name__}.Receipt", dataclasses.make_dataclass("Bill", ["total"])
    monkeypatch.delattr(sys.modules[__name__], "Receipt")
    with pytest.raises(perdure.UnsupportedValue, match=f"{entry.id} holds a {name}"):
        await chats.load("c")
    loaded = await PerdureConversationStore(blocking_rt, classes={name: bill}).load("c")
    assert loaded.messages[0].parts[0].content == bill(3)


@on_asyncio
async def test_a_part_that_the_host_no_longer_has_is_an_error_that_names_it(blocking_rt, chats):
    [entry] = await chats.save(chat("c", said("hi")))
    node = blocking_rt.agent(KIND).recall(f"nodes/{entry.id}")
    node["value"]["json"]["parts"][0]["part_kind"] = "telegram"
    blocking_rt.agent(KIND).remember(f"nodes/{entry.id}", node)
    with pytest.raises(perdure.UnsupportedValue, match=f"(?s){entry.id} .*ModelMessage.*telegram"):
        await chats.load("c")


@on_asyncio
async def test_the_layout_of_a_later_release_is_refused(blocking_rt, chats):
    await link_of(blocking_rt).call(DeclareKind(KIND, 2))
    blocking_rt.spawn(KIND, kind=KIND)
    with pytest.raises(perdure.StoreTooNew):
        await chats.load("c")


@on_asyncio
async def test_details_outlast_a_save_and_listings_come_newest_first(chats):
    for name, scope in [("a", "ada"), ("b", "bo"), ("c", "ada")]:
        await chats.save(chat(name, said(name)), scope=scope)
    stale = await chats.read_record("a")
    await chats.update("a", title="Tea", metadata={"raw": b"\xff"})
    saved = dataclasses.replace(stale, revision="2", updated_at=dt.datetime.now(dt.UTC))
    await chats.write_record(saved, expected_revision=stale.revision)
    first, second = await chats.list_conversations(scope="ada")
    assert (first.title, first.metadata, second.conversation_id) == ("Tea", {"raw": b"\xff"}, "c")
    assert await chats.list_conversations(limit=1) == [first]
    for refused in (
        chats.write_details("a", {"title": "x"}, expected_revision=stale.revision),
        chats.write_details("a", {"title": "x"}, expected_revision="2", expected={"title": None}),
        chats.write_details("absent", {"title": "x"}, expected_revision="2"),
        chats.delete_record("a", expected_revision=stale.revision),
        chats.write_record(stale, expected_revision=None),
        chats.write_record(
            ConversationRecord(conversation_id="d", head_id="gone"), expected_revision=None
        ),
    ):
        with pytest.raises(ConversationConflict):
            await refused
    assert await chats.read_record("a") == first and await chats.load("d") is None


@on_asyncio
async def test_forks_branches_and_deletes_keep_just_what_the_hosts_own_store_keeps(blocking_rt):
    ours, theirs = PerdureConversationStore(blocking_rt), InMemoryConversationStore()
    dice = random.Random(1)
    for step in range(150):
        name, other, action, share = *dice.sample("abcd", 2), dice.randrange(6), dice.random()
        for chats in (ours, theirs):
            loaded = await chats.load(name)
            at = loaded and round(share * len(loaded.messages))
            if not loaded or action < 2:
                await extend(chats, name, said(f"{step}a"), said(f"{step}b"))
            elif action < 4:
                with suppress(ConversationConflict):
                    await chats.fork(name, at=at, new_conversation_id=other)
            elif action == 4:
                await chats.branch(name, at=at, expected_revision=loaded.revision)
            else:
                await chats.delete(name)
        memory = blocking_rt.agent(KIND).memory()
        nodes = [node for key, node in memory.items() if key.startswith("nodes/")]
        kept = sorted(node["value"]["json"]["parts"][0]["content"] for node in nodes)
        assert kept == sorted(e.message.parts[0].content for e in theirs._entries.values())
    for name in "abcd":
        await ours.delete(name)
    assert blocking_rt.agent(KIND).memory() == {}


@on_asyncio
async def test_idle_conversations_are_deleted_with_their_messages(blocking_rt, chats):
    for name in ("idle", "busy"):
        await chats.save(chat(name, said(name)))
    record = await chats.read_record("idle")
    aged = dataclasses.replace(record, updated_at=record.updated_at - dt.timedelta(days=31))
    await chats.write_record(aged, expected_revision=record.revision)
    assert await chats.delete_idle(dt.timedelta(days=30)) == 1
    memory = str(blocking_rt.agent(KIND).memory())
    assert "busy" in memory and "idle" not in memory


@on_asyncio
async def test_of_fifty_writers_in_two_clients_one_wins_each_conversation(two_clients):
    stores = [PerdureConversationStore(rt) for rt in two_clients]
    saves = (stores[n % 2].save(chat(str(n // 2), said(str(n)))) for n in range(50))
    outcomes = await asyncio.gather(*saves, return_exceptions=True)
    won = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, ConversationConflict)]
    assert [n // 2 for n in won] == list(range(25))
    for n in won:
        assert (await stores[0].load(str(n // 2))).messages == [said(str(n))]
    assert sum(key.startswith("nodes/") for key in two_clients[0].agent(KIND).memory()) == 25


@on_asyncio
async def test_what_a_turn_writes_does_not_grow_with_the_conversation(held):
    chats, conversation, totals = PerdureConversationStore(held.rt), chat("c"), []
    for _ in range(100):
        conversation.messages += [said("q" * 2000), ModelResponse(parts=[TextPart("a" * 2000)])]
        await chats.save(conversation)
        totals.append(held.bytes_written)
    assert totals[99] < 2.05 * totals[49] and totals[99] < 100 * 8000


@on_asyncio
async def test_a_cancelled_save_has_settled_with_its_partial_answer_as_it_was(held):
    chats = PerdureConversationStore(held.rt)
    partial = ModelResponse(parts=[TextPart("Once upon")], state="interrupted")

    async def change_it_once_handed_over():
        while held.engine.node.store.newest.synced:
            await asyncio.sleep(0)
        partial.parts.clear()

    _, waited = await asyncio.gather(
        change_it_once_handed_over(),
        cancel_during_its_commit(held, chats.save(chat("c", said("hi"), partial))),
    )
    last = (await chats.load("c")).messages[-1]
    assert waited and (last.text, last.state) == ("Once upon", "interrupted")


@on_asyncio
async def test_a_call_that_waits_for_approval_stays_open(chats):
    agent = Agent(TestModel(), output_type=[str, DeferredToolRequests])

    @agent.tool_plain(requires_approval=True)
    def pay() -> str:
        return "paid"

    paused = await agent.run("pay", conversation=chat("c"))
    await chats.save(paused)
    loaded = await chats.load("c")
    assert (
        loaded.deferred_tool_requests == paused.output and loaded.messages[-1].state == "complete"
    )
    approvals = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    assert "paid" in (await agent.run(conversation=loaded, deferred_tool_results=approvals)).output


KILLED_IN_A_TOOL = """
import asyncio, perdure
from pydantic_ai import Agent, RunContext
from pydantic_ai.conversation import Conversation
from pydantic_ai.models.test import TestModel
from perdure.adapters.pydantic_ai import PerdureConversationStore

agent = Agent(TestModel())

@agent.tool
async def wait(context: RunContext) -> str:
    await context.deps.save(Conversation(conversation_id="c", messages=context.messages))
    print("in the tool", flush=True)
    await asyncio.Event().wait()

async def main():
    async with perdure.open_runtime("state.db") as rt:
        await agent.run("first", deps=PerdureConversationStore(rt))

asyncio.run(main())
"""


@on_asyncio
async def test_the_turns_after_a_kill_between_a_call_and_its_result_work():
    output_until_killed("-c", KILLED_IN_A_TOOL, lines=1)
    agent = Agent(TestModel(custom_output_text="ok"))
    async with perdure.open_runtime("state.db") as rt:
        chats = PerdureConversationStore(rt)
        for prompt in ("second", "third"):
            await chats.save(await agent.run(prompt, conversation=await chats.load("c")))
        parts = [part for message in (await chats.load("c")).messages for part in message.parts]
    prompts = [part.content for part in parts if part.part_kind == "user-prompt"]
    assert prompts == ["first", "second", "third"] and parts[1].tool_name == "wait"


def test_the_example_remembers_its_last_run(run_example):
    run_example("pydantic_ai_chat.py", "I am Ada")
    assert "['I am Ada', 'Who am I?']" in run_example("pydantic_ai_chat.py", "Who am I?")


@on_asyncio
async def test_the_first_layout_still_opens():
    async with perdure.open_runtime(sample("adapters-1.json")) as rt:
        chats = PerdureConversationStore(rt, classes={"shop.Receipt": Receipt})
        fork, source = await chats.list_conversations(scope="ada")
        assert (source.title, source.metadata, fork.forked_from) == ("Tea", {"pinned": True}, "c")
        content = (await chats.load("c")).messages[1].parts[0].content
        assert content == [b"\xff", Receipt(Decimal("1.10"))]
        await chats.delete("c")
        await extend(chats, "fork", said("again"))
        assert (await chats.load("fork")).messages == [said("hi"), said("again")]
