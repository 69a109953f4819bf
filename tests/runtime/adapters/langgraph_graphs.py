"""The graphs that the saver's tests run. As a program, it runs one until it is killed."""

import operator
import random
import sys
import threading
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, interrupt

import perdure.sync
from perdure.adapters.langgraph import PerdureSaver


def on(thread_id="t", **more):
    return {"configurable": {"thread_id": thread_id, **more}}


def text(seed, size=2000):
    return random.Random(seed).randbytes(size // 2).hex()


def put(saver, config, metadata=None, **values):
    """A checkpoint in which every channel is new."""
    versions = dict.fromkeys(values, 1)
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    return saver.put(config, checkpoint, metadata or {}, versions)


def values_at(saver, config):
    return saver.get_tuple(config).checkpoint["channel_values"]


def stored_bytes(rt, thread_id="t"):
    return len(repr(rt.agent(f"langgraph/{thread_id}").memory()))


def _add_all(messages, writes):
    return add_messages(messages, [message for write in writes for message in write])


CHANNELS = {
    "plain": add_messages,
    "delta": DeltaChannel(_add_all, snapshot_frequency=7),
    "transcript": TranscriptChannel(list),
}


def chat(saver, channel="plain", reply=None):
    class State(TypedDict):
        messages: Annotated[list, CHANNELS[channel]]

    def echo(state):
        return {"messages": [AIMessage(state["messages"][-1].content[::-1])]}

    builder = StateGraph(State).add_node("reply", reply or echo).add_edge(START, "reply")
    return builder.compile(checkpointer=saver)


def say(graph, content, config=None, **options):
    return contents(graph.invoke({"messages": [HumanMessage(content)]}, config or on(), **options))


def contents(state):
    return [message.content for message in state["messages"]]


class Steps(TypedDict):
    steps: Annotated[list, operator.add]


class Work(TypedDict):
    steps: list
    parts: Annotated[list, operator.add]


def approval(saver, midway=lambda: None):
    """Plans, asks, and then works in a subgraph. Each node notes in a file that it ran."""

    def node(name, channel, work=lambda: ""):
        def run(state):
            result = work()
            with Path("ran.txt").open("a") as ran:
                print(name, file=ran)
            return {channel: [name + (result or "")]}

        return run

    inner = StateGraph(Work).add_edge(START, "first")
    inner.add_sequence(
        [("first", node("first", "parts")), ("second", node("second", "parts", midway))]
    )
    subgraph = inner.compile()
    outer = StateGraph(Steps).add_edge(START, "plan")
    outer.add_sequence(
        [
            ("plan", node("plan", "steps")),
            ("ask", node("ask", "steps", lambda: ":" + interrupt("go on?"))),
            ("work", lambda state: {"steps": subgraph.invoke(state)["parts"]}),
        ]
    )
    return outer.compile(checkpointer=saver)


def _hang():
    print("midway", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    with perdure.sync.open_runtime(sys.argv[1]) as runtime:
        graph = approval(PerdureSaver(runtime), _hang)
        graph.invoke({"steps": []}, on())
        fork = graph.update_state(graph.get_state(on()).config, {"steps": ["forked"]}, "plan")
        graph.invoke(None, fork)
        graph.invoke(Command(resume="yes"), on(), durability="sync")
