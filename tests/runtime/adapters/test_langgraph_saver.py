"""Real graphs on the saver, over every kind of runtime."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.base import TranscriptConflictError
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptRef, _TranscriptWrite
from langgraph.types import Command

import perdure
import perdure.sync
from perdure.adapters.langgraph import PerdureSaver
from tests.runtime.adapters.langgraph_graphs import (
    CHANNELS,
    approval,
    chat,
    contents,
    on,
    put,
    say,
    text,
    values_at,
)
from tests.support import ROOT, cli, output_until_killed, sample


def test_the_conformance_suite_passes_81_of_81():
    numbers = itertools.count()

    @checkpointer_test(name="perdure")
    async def saver():
        async with perdure.open_runtime(f"{next(numbers)}.db") as runtime:
            yield PerdureSaver(runtime)

    results = asyncio.run(validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


def test_a_graph_with_an_interrupt_a_subgraph_and_a_fork_resumes_after_a_kill():
    program = ROOT / "tests" / "runtime" / "adapters" / "langgraph_graphs.py"
    assert output_until_killed(program, "state.db", lines=1) == "midway\n"
    with perdure.sync.open_runtime("state.db") as runtime:
        graph = approval(PerdureSaver(runtime))
        assert graph.invoke(None, on())["steps"] == ["plan", "forked", "ask:yes", "first", "second"]
        assert Path("ran.txt").read_text().split() == ["plan", "ask", "first", "second"]
        [before] = [s for s in graph.get_state_history(on()) if s.values.get("steps") == ["plan"]]
        assert before.interrupts[0].value == "go on?"


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("channel", CHANNELS)
def test_edits_removals_and_forks_read_as_on_langgraphs_own_saver(blocking_rt, channel, durability):
    def talk(saver):
        graph = chat(saver, channel)
        for turn in range(5):
            say(graph, text(turn), durability=durability)
        earlier = graph.get_state(on())
        first, second = earlier.values["messages"][:2]
        graph.update_state(on(), {"messages": [HumanMessage("edited", id=first.id)]})
        graph.update_state(on(), {"messages": [RemoveMessage(second.id)]})
        say(graph, "on the fork", earlier.config, durability=durability)
        graph.update_state(earlier.config, None, "__copy__")

    def history(saver, thread_id):
        states = chat(saver, channel).get_state_history(on(thread_id))
        return [(s.metadata["step"], s.next, contents({"messages": []} | s.values)) for s in states]

    talk(theirs := InMemorySaver())
    talk(ours := PerdureSaver(blocking_rt))
    ours.copy_thread("t", "copy")
    assert history(ours, "t") == history(PerdureSaver(blocking_rt), "copy") == history(theirs, "t")


def test_sync_and_async_calls_work_on_every_flavour_of_runtime(any_rt):
    graph = chat(saver := PerdureSaver(any_rt))
    asyncio.run(graph.ainvoke({"messages": [HumanMessage("ab")]}, on()))
    assert say(graph, "cd") == ["ab", "ba", "cd", "dc"]
    trio.run(saver.aput_writes, saver.get_tuple(on()).config, [("a", 1)], "task")
    assert trio.run(saver.aget_tuple, on()).pending_writes == [("task", "a", 1)]


def test_two_clients_of_a_server_share_a_thread(two_clients):
    ours, theirs = map(PerdureSaver, two_clients)
    for channel in CHANNELS:
        graphs, config = [chat(ours, channel), chat(theirs, channel)], on(channel)
        say(graphs[0], text(0), config)
        assert len(say(graphs[1], text(1), config)) == 4
        base = graphs[0].get_state(config).config
        with ThreadPoolExecutor() as pool:
            forks = list(pool.map(say, graphs, ("left", "right"), (base, base)))
        assert [fork[4:] for fork in forks] == [["left", "tfel"], ["right", "thgir"]]
        theirs.prune([channel])
        assert contents(graphs[0].get_state(config).values)[:4] == forks[0][:4]

    # One client removes pieces that the other believes to be stored.
    items = [text(n) for n in range(100)]
    first = put(ours, on(), items=items)
    put(theirs, first, items=[])
    theirs.prune(["t"])
    second = put(ours, first, items=[*items, "more"])
    assert values_at(theirs, second) == {"items": [*items, "more"]}

    # More than one request holds, let alone one value.
    large = {"blob": bytes.fromhex(text(0, 52_000_000))}
    assert values_at(theirs, put(ours, on("large"), **large)) == large
    ours.copy_thread("t", "copy")
    theirs.delete_thread("t")
    put(ours, second, items=items)
    assert ours.get_tuple(on()) is None
    assert values_at(ours, on("copy")) == {"items": [*items, "more"]}


def test_a_transcript_refuses_what_breaks_its_rules_and_stores_none_of_it(blocking_rt):
    def write(base, *ids, name="a", **fork):
        entries = [_TranscriptEntry(seq, id, id.upper()) for seq, id in enumerate(ids, base + 1)]
        return _TranscriptWrite(name, base, base + len(ids), entries, **fork)

    saver = PerdureSaver(blocking_rt)
    first = put(saver, on(), log=write(0, "x"))
    second = put(saver, first, log=write(1, "y"))
    with pytest.raises(TranscriptConflictError):
        put(saver, first, log=write(1, "z"))
    for wrong in (
        write(0, "z"),
        write(2, ""),
        write(2, "z")._replace(head=4),
        write(3, "z", name="b", parent_transcript_id="a", fork_seq=3),
        write(1, "z", name="b", parent_transcript_id="a"),
    ):
        with pytest.raises(ValueError, match="transcript"):
            put(saver, second, log=wrong)
    saved = saver.get_tuple(on())
    assert saved.config == second
    again = saved.checkpoint | {"channel_values": {"log": write(1, "y")}}
    assert saver.put(first, again, {}, {"log": 1}) == second
    put(saver, second, log=write(1, "z", name="b", parent_transcript_id="a", fork_seq=1))
    assert saver.get_transcript(config=on(), ref=_TranscriptRef("a", 1)).has_later_entries
    saver.prune(["t"])
    fork = saver.get_transcript(config=on(), ref=_TranscriptRef("b", 2))
    assert [entry.value for entry in fork.entries] == ["X", "Z"]
    with pytest.raises(ValueError, match="2 entries"):
        saver.get_transcript(config=on(), ref=_TranscriptRef("a", 2))


def test_a_copy_does_not_replace_another_thread(blocking_rt):
    saver = PerdureSaver(blocking_rt)
    put(saver, on("a"), n=1)
    put(saver, on("b"), n=2)
    with pytest.raises(perdure.Conflict, match="checkpoints of its own"):
        saver.copy_thread("a", "b")
    assert values_at(saver, on("b")) == {"n": 2}


def test_a_thread_is_readable_from_the_command_line():
    with perdure.sync.open_runtime("state.json") as runtime:
        say(chat(PerdureSaver(runtime), reply=lambda _: {"messages": [AIMessage("Ahoy")]}), "Hi")
    assert "langgraph/t" in cli("agent", "list", "--store", "state.json").stdout
    shown = cli("agent", "memory", "langgraph/t", "--store", "state.json", "--json").stdout
    assert '"content": "Ahoy"' in shown


def test_the_sample_store_of_format_1_opens_and_goes_on():
    with perdure.sync.open_runtime(sample("langgraph-1/threads.json")) as runtime:
        saver = PerdureSaver(runtime)
        for channel in CHANNELS:
            said = say(chat(saver, channel), "ab", on(channel))
            assert said == [text(0, 1200), text(0, 1200)[::-1], "ab", "ba"]
        assert values_at(saver, on("values")) == {
            "numbers": list(range(500)),
            "bytes": bytes(range(256)) * 5,
            "texts": [text(n, 1100) for n in range(10)],
        }
        resumed = approval(saver).invoke(Command(resume="yes"), on("paused"))
        assert resumed["steps"] == ["plan", "ask:yes", "first", "second"]
        put(saver, on("deleted", checkpoint_id="0"), n=1)
        assert saver.get_tuple(on("deleted")) is None


def test_a_thread_of_a_later_format_is_refused(blocking_rt):
    put(saver := PerdureSaver(blocking_rt), on(), n=1)
    blocking_rt.agent("langgraph/t").remember("thread", {"format": 2})
    with pytest.raises(perdure.StoreTooNew, match="format 2"):
        saver.get_tuple(on())


def test_the_example_remembers_across_runs(run_example):
    run_example("langgraph_chat.py", "one")
    assert run_example("langgraph_chat.py", "two") == "So far you have said: one, two\n"
