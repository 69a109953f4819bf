"""The model's tools. All but those for pages act through the turn, and commit with the rest."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from perdure.actors.core.checks import check_name
from perdure.api.turns.turn import Turn
from perdure.llm import pages
from perdure.llm.prompt import cut, text_of
from perdure.llm.steps import Call
from perdure.persist.errors import (
    Invalid,
    NotAllowed,
    NotFound,
    PrologError,
    TooLarge,
    UnsupportedValue,
)

# Models that answer a message by sending another would otherwise run up a bill for ever.
HOPS_MAX = 8

_RESULT_CHARS_MAX = 16_000
_ABSENT = object()
_REFUSALS = (Invalid, NotAllowed, NotFound, PrologError, TooLarge, UnsupportedValue)
_PROJECT = {"project": 'The project, if not "default"'}


@dataclass(frozen=True)
class Tool:
    description: str
    parameters: Mapping[str, str]
    run: Callable[..., Awaitable[str]]
    optional: Mapping[str, str] = field(default_factory=dict)
    # It acts outside the turn, so its result is saved for a later attempt.
    immediate: bool = False
    # It takes `call_key`, for an attempt that ends between the act and that saving.
    keyed: bool = False

    def schema(self) -> dict[str, Any]:
        properties = {
            name: {"type": "string", "description": text}
            for name, text in {**self.parameters, **self.optional}.items()
        }
        return {"type": "object", "properties": properties, "required": [*self.parameters]}


async def _remember(turn: Turn, key: Any, value: Any) -> str:
    check_name(key, "key")
    turn.remember(key, value)
    return "Remembered."


async def _recall(turn: Turn, key: Any) -> str:
    check_name(key, "key")
    value = await turn.recall(key, _ABSENT)
    return "Nothing is remembered under that key." if value is _ABSENT else text_of(value)


async def _send(turn: Turn, to: Any, body: Any) -> str:
    check_name(to, "to")
    before = turn.metadata.get("model_hops") if isinstance(turn.metadata, dict) else None
    hops = before + 1 if isinstance(before, int) else 1
    if hops > HOPS_MAX:
        raise Invalid(f"this request has been passed on {HOPS_MAX} times; answer it yourself")
    turn.send(to, body, metadata={"model_hops": hops})
    return "It will be sent with your answer. Any reply will appear in a later conversation."


async def _assert(turn: Turn, clause: Any) -> str:
    await turn.kb().add(clause, source=turn.agent_name)
    return "It will be added with your answer, so queries do not see it yet."


async def _query(turn: Turn, goal: Any) -> str:
    answers = await turn.kb().query(goal)
    return "\n".join(str(answer or "true") for answer in answers) or "false"


TOOLS = {
    "remember": Tool(
        "Keep a fact in your long-term memory, in place of any under the same key.",
        {"key": "A short name for the fact", "value": "The fact"},
        _remember,
    ),
    "recall": Tool(
        "Read a fact from your long-term memory.", {"key": "The name of the fact"}, _recall
    ),
    "send": Tool(
        "Send a message to another agent. Do not use it to answer the present message.",
        {"to": "The agent's name", "body": "The message"},
        _send,
    ),
    "assert": Tool(
        "Add Prolog facts or rules to the knowledge base that all agents share.",
        {"clause": "Prolog text, such as parent(ann, bob)."},
        _assert,
    ),
    "query": Tool(
        "Run a Prolog goal on the knowledge base, and get its answers.",
        {"goal": "A goal, such as parent(X, bob)"},
        _query,
    ),
    "read_page": Tool(
        "Read one of the Markdown pages that all agents share, with its version.",
        {"path": "Such as notes/plan.md"},
        pages.read_page,
        {"offset": "Where to read on in a long page"} | _PROJECT,
        immediate=True,
    ),
    "write_page": Tool(
        "Create or replace a shared page. Its earlier versions are kept.",
        {"path": "Such as notes/plan.md", "content": "The whole page, in Markdown"},
        pages.write_page,
        {"if_version": "The version that you read, or absent for a new page"} | _PROJECT,
        immediate=True,
        keyed=True,
    ),
    "search_pages": Tool(
        "Find shared pages, best first.",
        {"query": "Words that must all occur"},
        pages.search_pages,
        _PROJECT,
        immediate=True,
    ),
}


async def run_tool(turn: Turn, call: Call, place: str) -> str:
    """A faulty call is explained to the model. Failing the turn would only replay it.

    `place` tells the call from the turn's others, and is the same on every attempt.
    """
    tool, given = TOOLS.get(call["tool"]), call["arguments"]
    if tool is None:
        return f"Error: there is no such tool. The tools are {', '.join(TOOLS)}."
    if not tool.parameters.keys() <= given.keys():
        return f"Error: the arguments must be a JSON object with {' and '.join(tool.parameters)}."
    arguments = {name: given[name] for name in tool.parameters}
    arguments |= {name: given[name] for name in tool.optional if given.get(name) not in (None, "")}
    if tool.keyed:
        # A topic's subscribers all see one id, and a sender can give two tasks the same.
        identity = ascii((turn.agent_name, turn.id, place, call["id"], arguments))
        arguments["call_key"] = hashlib.sha256(identity.encode()).hexdigest()
    run = partial(_result, tool, turn, arguments)
    result: str = await (turn.once(f"tool-{place}", run) if tool.immediate else run())
    return result


async def _result(tool: Tool, turn: Turn, arguments: dict[str, Any]) -> str:
    try:
        result = await tool.run(turn, **arguments)
    except _REFUSALS as error:
        result = f"Error: {error}."
    return cut(result, _RESULT_CHARS_MAX)
