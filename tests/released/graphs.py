"""The LangGraph program whose threads are in the samples."""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


def _extend(steps, writes):
    return [*steps, *(step for write in writes for step in write)]


class State(TypedDict):
    kept: dict
    steps: Annotated[list, DeltaChannel(_extend)]
    messages: Annotated[list, TranscriptChannel(list)]


def approval(saver):
    """Plans, and then stops to ask."""

    def plan(state):
        return {"steps": ["planned"], "messages": [AIMessage("I have a plan")]}

    def ask(state):
        return {"steps": [interrupt("go on?")]}

    builder = StateGraph(State).add_sequence([plan, ask]).add_edge(START, "plan")
    return builder.compile(checkpointer=saver)


def on(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def embed(texts):
    return [[text.count("tea"), text.count("coffee")] for text in texts]


INDEX = {"dims": 2, "embed": embed, "fields": ["text"]}
