"""What a thread takes up: growth, retention and deletion."""

import os
import random
from base64 import b64decode

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command

import perdure
import perdure.sync
from perdure.adapters.langgraph import PerdureSaver
from tests.runtime.adapters.langgraph_graphs import (
    CHANNELS,
    Steps,
    approval,
    chat,
    contents,
    on,
    put,
    say,
    stored_bytes,
    text,
    values_at,
)


@pytest.fixture
def later(held, monkeypatch):
    """Moves the actors' clock ahead."""
    node = held.engine.node

    def jump(seconds):
        now = node.now
        monkeypatch.setattr(node, "now", lambda: now() + seconds)

    return jump


class Scrambler:
    """Like a real cipher, it never gives the same bytes twice."""

    def encrypt(self, plaintext):
        return "scrambled", os.urandom(16) + bytes(byte ^ 0xAA for byte in plaintext)

    def decrypt(self, name, ciphertext):
        return bytes(byte ^ 0xAA for byte in ciphertext[16:])


ITEMS = [text(n) for n in range(300)]
CHANGES = {
    "append": (ITEMS, [*ITEMS, "new"]),
    "edit": (ITEMS, [*ITEMS[:9], "new", *ITEMS[10:]]),
    "removal": (ITEMS, ITEMS[1:]),
    "numbers": (list(range(150_000)), list(range(-1, 150_001))),
    "dict": (dict(enumerate(ITEMS)), dict(enumerate(ITEMS)) | {5: "new"}),
    "nested": ({"a": {"b": ITEMS}}, {"a": {"b": [*ITEMS, "new"]}}),
    "text": ("é".join(ITEMS), "new" + "é".join(ITEMS) + "new"),
    "object": (AIMessage(ITEMS), AIMessage([*ITEMS, "new"])),
}


@pytest.mark.parametrize("serde", [None, EncryptedSerializer(Scrambler())], ids=["plain", "sealed"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_small_change_to_a_large_value_takes_little_space(blocking_rt, change, serde):
    before, after = CHANGES[change]
    first = put(PerdureSaver(blocking_rt, serde=serde), on(), value=before)
    size, restarted = stored_bytes(blocking_rt), PerdureSaver(blocking_rt, serde=serde)
    assert values_at(restarted, first) == {"value": before}
    second = put(restarted, first, value=after)
    assert stored_bytes(blocking_rt) - size < size / 20
    assert values_at(PerdureSaver(blocking_rt, serde=serde), second) == {"value": after}


def test_a_value_reads_back_after_each_of_many_random_changes(blocking_rt):
    saver, config, items, chance = PerdureSaver(blocking_rt), on(), [], random.Random(1)
    for step in range(150):
        start = chance.choice([len(items)] * 3 + [chance.randint(0, len(items))])
        sizes = chance.choices([0, 10, 300, 1500, 12_000], k=chance.randrange(4))
        items[start : start + chance.randrange(3)] = [text(step, size) for size in sizes]
        value = chance.choice([items] * 5 + [dict(enumerate(items))])
        config = put(saver, config, value=value)
        assert values_at(chance.choice([saver, PerdureSaver(blocking_rt)]), on()) == {
            "value": value
        }
        if step % 20 == 0:
            PerdureSaver(blocking_rt).prune(["t"])


def test_an_encrypted_thread_shows_no_plain_text(blocking_rt):
    say(chat(PerdureSaver(blocking_rt, serde=EncryptedSerializer(Scrambler()))), "secret" * 300)
    memory = blocking_rt.agent("langgraph/t").memory()
    pieces = [b64decode(value["base64"]) for key, value in memory.items() if "piece/" in key]
    assert pieces and "secret" not in repr((memory, pieces))
    with pytest.raises(perdure.Invalid, match="encrypted"):
        PerdureSaver(blocking_rt).get_tuple(on())


def test_a_conversation_grows_linearly(blocking_rt):
    graph, sizes = chat(PerdureSaver(blocking_rt)), []
    for turn in range(40):
        say(graph, text(turn))
        sizes += [stored_bytes(blocking_rt)] if turn in (9, 39) else []
    assert sizes[1] < 4.5 * sizes[0]


def test_no_stored_value_nears_the_limit_of_one(blocking_rt):
    values = {"messages": [text(n, 20_000) for n in range(250)], "one": text(0, 5_000_000)}
    config = put(saver := PerdureSaver(blocking_rt), on(), **values)
    saver.put_writes(config, list(values.items()), "task")
    saved = PerdureSaver(blocking_rt).get_tuple(on())
    assert saved.checkpoint["channel_values"] == values
    assert {channel: value for _, channel, value in saved.pending_writes} == values
    assert (
        max(len(repr(value)) for value in blocking_rt.agent("langgraph/t").memory().values())
        < 100_000
    )


def test_an_active_thread_that_trims_its_messages_stops_growing_on_disk(store):
    def size_after(turns):
        with perdure.sync.open_runtime(store) as runtime:
            saver, config = PerdureSaver(runtime, keep_last=3), on()
            for turn in turns:
                config = put(saver, config, window=[text(n) for n in range(turn, turn + 4)])
            assert 3 <= len(list(saver.list(on()))) <= 3 + 16
        return store.stat().st_size

    first = size_after(range(47))
    assert size_after(range(47, 207)) < 1.5 * first


def test_retention_by_age_reaches_idle_threads(held, later):
    saver = PerdureSaver(held.rt, keep_for=100, delete_after=1000)
    newest = put(saver, put(saver, on(), value=text(0, 50_000)), value="small")
    saver.expire()
    assert len(list(saver.list(on()))) == 2
    later(101)
    saver.expire()
    assert [saved.config for saved in saver.list(on())] == [newest]
    assert len(repr(held.portal.call(held.rt.agent("langgraph/t").memory))) < 2000
    later(1000)
    put(PerdureSaver(held.rt, delete_after=1000), on("active"), n=1)
    assert [agent.name for agent in held.portal.call(held.rt.agents)] == ["langgraph/active"]


def test_retention_drops_the_finished_calls_of_a_subgraph_and_keeps_a_paused_one(blocking_rt):
    saver = PerdureSaver(blocking_rt, keep_last=1)
    outer = StateGraph(Steps).add_node("inner", approval(None)).add_edge(START, "inner")
    graph = outer.compile(checkpointer=saver)
    graph.invoke({"steps": []}, on())
    saver.expire()
    assert graph.invoke(Command(resume="yes"), on())["steps"][:2] == ["plan", "ask:yes"]
    saver.expire()
    assert [saved.config["configurable"]["checkpoint_ns"] for saved in saver.list(on())] == [""]


@pytest.mark.parametrize("channel", CHANNELS)
def test_a_pruned_thread_reads_the_same(blocking_rt, channel):
    graph = chat(saver := PerdureSaver(blocking_rt), channel)
    for turn in range(5):
        said = say(graph, text(turn))
    size = stored_bytes(blocking_rt)
    saver.prune(["t"])
    assert stored_bytes(blocking_rt) < size
    assert contents(chat(PerdureSaver(blocking_rt), channel).get_state(on()).values) == said
    assert say(graph, "ab") == [*said, "ab", "ba"]


def test_deleting_a_run_leaves_the_delta_channel_of_later_runs_whole(blocking_rt):
    graph = chat(saver := PerdureSaver(blocking_rt), "delta")
    for run in ("ab", "cd"):
        said = say(graph, run, on() | {"metadata": {"run_id": run}})
    saver.delete_for_runs(["ab"])
    assert {saved.metadata["run_id"] for saved in saver.list(on())} == {"cd"}
    assert contents(graph.get_state(on()).values) == said
    saver.delete_for_runs(["cd"])
    assert list(blocking_rt.agent("langgraph/t").memory()) == ["thread"]


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_a_thread_deleted_during_its_run_stays_deleted_and_its_id_can_be_used_again(
    blocking_rt, durability
):
    saver = PerdureSaver(blocking_rt)
    graph = approval(saver, midway=lambda: PerdureSaver(blocking_rt).delete_thread("t"))
    graph.invoke({"steps": []}, on())
    graph.invoke(Command(resume="yes"), on(), durability=durability)
    assert list(saver.list(None)) == []
    assert blocking_rt.agents() == []
    assert say(chat(saver), "ab") == ["ab", "ba"]
    assert say(chat(saver), "cd") == ["ab", "ba", "cd", "dc"]


def test_a_late_run_does_not_reach_the_new_thread_of_its_name(blocking_rt):
    old = put(saver := PerdureSaver(blocking_rt), on(), n="old")
    saver.delete_thread("t")
    new = put(saver, on(), n="new")
    memory = blocking_rt.agent("langgraph/t").memory()
    saver.put_writes(old, [("n", "late")], "task")
    late = put(saver, put(saver, old, n="late"), n="later")
    saver.put_writes(late, [("n", "late")], "task")
    put(saver, on(checkpoint_ns="sub:1"), {"parents": {"": late["configurable"]["checkpoint_id"]}})
    assert saver.get_tuple(on()).config == new
    assert blocking_rt.agent("langgraph/t").memory() == memory


@pytest.mark.parametrize(
    "options", [{"keep_last": 0}, {"keep_for": -1}, {"delete_after": "1d"}, {"version": 0}]
)
def test_a_setting_that_makes_no_sense_is_refused(blocking_rt, options):
    with pytest.raises(perdure.Invalid, match=next(iter(options))):
        PerdureSaver(blocking_rt, **options)
