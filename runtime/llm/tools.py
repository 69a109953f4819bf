"""The model's tools. Each acts through the turn, so its effect commits with the rest."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from perdure.actors.checks import check_name
from perdure.llm.prompt import cut, text_of
from perdure.llm.steps import Call
from perdure.persist.errors import Invalid, PrologError, TooLarge, UnsupportedValue
from perdure.turn import Turn

# Models that answer a message by sending another would otherwise run up a bill for ever.
HOPS_MAX = 8

_RESULT_CHARS_MAX = 16_000
_ABSENT = object()


@dataclass(frozen=True)
class Tool:
    description: str
    parameters: Mapping[str, str]
    run: Callable[..., Awaitable[str]]

    def schema(self) -> dict[str, Any]:
        properties = {
            name: {"type": "string", "description": text} for name, text in self.parameters.items()
        }
        return {"type": "object", "properties": properties, "required": [*properties]}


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
}


async def run_tool(turn: Turn, call: Call) -> str:
    """A faulty call is explained to the model. Failing the turn would only replay it."""
    tool = TOOLS.get(call["tool"])
    if tool is None:
        return f"Error: there is no such tool. The tools are {', '.join(TOOLS)}."
    if not tool.parameters.keys() <= call["arguments"].keys():
        return f"Error: the arguments must be a JSON object with {' and '.join(tool.parameters)}."
    try:
        result = await tool.run(turn, *(call["arguments"][name] for name in tool.parameters))
    except (Invalid, PrologError, TooLarge, UnsupportedValue) as error:
        result = f"Error: {error}."
    return cut(result, _RESULT_CHARS_MAX)
