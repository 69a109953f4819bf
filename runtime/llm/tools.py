"""The model's tools. All but those for pages act through the turn, and commit with the rest."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from perdure.actors.core.checks import check_name
from perdure.adapters.durable.run import text_of
from perdure.adapters.durable.searching import matches_as_text
from perdure.api.turns.turn import Turn
from perdure.llm import pages
from perdure.llm.prompt import cut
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

RESULT_CHARS_MAX = 16_000
_ABSENT = object()
_REFUSALS = (Invalid, NotAllowed, NotFound, PrologError, TooLarge, UnsupportedValue)
_PROJECT = {"project": 'The project, if not "default"'}


@dataclass(frozen=True)
class Tool:
    description: str
    parameters: Mapping[str, str]
    run: Callable[..., Awaitable[str]]
    optional: Mapping[str, str] = field(default_factory=dict)
    # It acts outside the turn, and takes `call_key` for an attempt that ends before that is saved.
    keyed: bool = False

    def schema(self) -> dict[str, Any]:
        properties = {
            name: {"type": "string", "description": text}
            for name, text in {**self.parameters, **self.optional}.items()
        }
        return {"type": "object", "properties": properties, "required": [*self.parameters]}


async def _remember(turn: Turn, key: Any, value: Any) -> str:
    check_name(key, "key")
    # It is meant to replace what is there, even if another turn has written that during a wait.
    await turn.recall(key)
    turn.remember(key, value)
    return "Remembered."


async def _recall(turn: Turn, key: Any) -> str:
    check_name(key, "key")
    value = await turn.recall(key, _ABSENT)
    return "Nothing is remembered under that key." if value is _ABSENT else text_of(value)


def next_hop(turn: Turn) -> dict[str, int]:
    """The metadata of a message that passes the turn's input on."""
    before = turn.metadata.get("model_hops") if isinstance(turn.metadata, dict) else None
    hops = before + 1 if isinstance(before, int) else 1
    if hops > HOPS_MAX:
        raise Invalid(f"this request has been passed on {HOPS_MAX} times; answer it yourself")
    return {"model_hops": hops}


async def _send(turn: Turn, to: Any, body: Any) -> str:
    check_name(to, "to")
    turn.send(to, body, metadata=next_hop(turn))
    return "It will be sent with your answer. Any reply will appear in a later conversation."


async def _assert(turn: Turn, clause: Any, *, base: str) -> str:
    await turn.kb(base).add(clause, source=turn.agent_name)
    return "It will be added with your answer, so queries do not see it yet."


async def _query(turn: Turn, goal: Any, *, base: str) -> str:
    answers = await turn.kb(base).query(goal)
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
    "search_memory": Tool(
        "Search your long-term memory and all your earlier conversations, best match first.",
        {"query": "A question, or some keywords"},
        matches_as_text,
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
    ),
    "write_page": Tool(
        "Create or replace a shared page. Its earlier versions are kept.",
        {"path": "Such as notes/plan.md", "content": "The whole page, in Markdown"},
        pages.write_page,
        {"if_version": "The version that you read, or absent for a new page"} | _PROJECT,
        keyed=True,
    ),
    "search_pages": Tool(
        "Find shared pages, best first.",
        {"query": "Words that must all occur"},
        pages.search_pages,
        _PROJECT,
    ),
}


async def result_of(tool: Tool, turn: Turn, given: Mapping[str, Any], call_key: str) -> str:
    """A faulty call is explained to the model. Failing the turn would only replay it."""
    if not tool.parameters.keys() <= given.keys():
        return f"Error: the arguments must be a JSON object with {' and '.join(tool.parameters)}."
    arguments = {name: given[name] for name in tool.parameters}
    arguments |= {name: given[name] for name in tool.optional if given.get(name) not in (None, "")}
    if tool.keyed:
        arguments["call_key"] = call_key
    try:
        result = await tool.run(turn, **arguments)
    except _REFUSALS as error:
        result = f"Error: {error}."
    return cut(result, RESULT_CHARS_MAX)
