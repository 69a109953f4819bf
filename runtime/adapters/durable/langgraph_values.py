"""A graph's values in a form that a step or a log can hold, with their text readable.

A node often returns all the messages that it was given, and more. So a list that begins with one
that the reader has too is stored as the name of that one, and the rest.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from langchain_core import messages
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Command, Send
from pydantic import BaseModel

from perdure.api.turns.failures import final
from perdure.persist.errors import UnsupportedValue

Known = Mapping[str, list[Any]]

_MARK = "$"
_SCALARS = (str, int, float, bool, bytes, type(None))
_MESSAGES: dict[str, type[messages.BaseMessage]] = {
    "ai": messages.AIMessage,
    "chat": messages.ChatMessage,
    "human": messages.HumanMessage,
    "remove": messages.RemoveMessage,
    "system": messages.SystemMessage,
    "tool": messages.ToolMessage,
}
_MESSAGE_CLASSES = frozenset(_MESSAGES.values())


def fields_of(state: Any) -> Mapping[Any, Any]:
    if isinstance(state, BaseModel) or (is_dataclass(state) and not isinstance(state, type)):
        names = type(state).model_fields if isinstance(state, BaseModel) else _names(state)
        return {name: getattr(state, name, None) for name in names}
    return state if isinstance(state, dict) else {"": state}


def _names(state: Any) -> list[str]:
    return [field.name for field in fields(state)]


def lists_in(state: Any) -> dict[str, list[Any]]:
    """Copies, since a node may append to the lists themselves."""
    return {str(k): [*v] for k, v in fields_of(state).items() if type(v) is list and v}


def outline(value: Any, depth: int = 8) -> Any:
    """Differs from an earlier one if anything inside the value was changed in place meanwhile."""
    if type(value) in _SCALARS or not depth:
        return value
    if isinstance(value, dict):
        return {k: v if type(v) in _SCALARS else outline(v, depth - 1) for k, v in value.items()}
    if isinstance(value, list | tuple | set):
        return [outline(item, depth - 1) for item in value]
    if isinstance(value, BaseModel):
        return outline(vars(value), depth)
    is_record = is_dataclass(value) and not isinstance(value, type)
    return outline(fields_of(value), depth) if is_record else value


def starts_with(whole: list[Any], start: list[Any]) -> bool:
    try:
        return whole[: len(start)] == start
    except (TypeError, ValueError):
        # Arrays have no one answer to that.
        return False


def message_fields(message: messages.BaseMessage) -> dict[str, Any]:
    given = {name: value for name, value in message if value is not None}
    return {"content": "", **{k: v for k, v in given.items() if v not in ([], {})}}


class Values:
    def __init__(self, serde: SerializerProtocol) -> None:
        self.serde = serde

    def dump(self, value: Any, known: Known) -> Any:
        cls = type(value)
        if cls in _SCALARS:
            return value
        if cls is list:
            return self._dump_list(value, known)
        if cls is dict and _MARK not in value and all(type(key) is str for key in value):
            return {key: self.dump(item, known) for key, item in value.items()}
        if cls in _MESSAGE_CLASSES:
            return {_MARK: "message", **self.dump(message_fields(value), {})}
        if cls is tuple:
            return {_MARK: "tuple", "items": self._dump_list([*value], known)}
        if cls is Command:
            return {_MARK: "command", **self.dump(dict(fields_of(value)), known)}
        if cls is Send and value.timeout is None:
            return {_MARK: "send", "node": value.node, "arg": self.dump(value.arg, known)}
        try:
            form, data = self.serde.dumps_typed(value)
        except TypeError as error:
            raise final(UnsupportedValue(f"a {cls.__name__} cannot be stored: {error}")) from None
        return {_MARK: "object", "form": form, "data": data}

    def _dump_list(self, items: list[Any], known: Known) -> Any:
        for name, start in known.items():
            if start and starts_with(items, start):
                return {_MARK: "after", "list": name, "items": self.dump(items[len(start) :], {})}
        return [self.dump(item, known) for item in items]

    def load(self, stored: Any, known: Known) -> Any:
        if type(stored) is list:
            return [self.load(item, known) for item in stored]
        if type(stored) is not dict:
            return stored
        loaded = {key: self.load(item, known) for key, item in stored.items()}
        match loaded.pop(_MARK, None):
            case "message":
                if loaded["type"] == "remove":
                    return messages.RemoveMessage(id=loaded["id"])
                return _MESSAGES[loaded["type"]].model_construct(**loaded)
            case "after":
                return [*known.get(loaded["list"], ()), *loaded["items"]]
            case "tuple":
                return tuple(loaded["items"])
            case "command":
                return Command(**loaded)
            case "send":
                return Send(loaded["node"], loaded["arg"])
            case "object":
                return self.serde.loads_typed((loaded["form"], loaded["data"]))
        return loaded
