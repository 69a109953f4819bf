"""A graph's state between runs. Its lists grow, and so are kept in the log, as each run's changes.

The rest is one key of the memory. A run stores only what it has changed, so that it does not undo
the runs that ended while it was parked.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from perdure.adapters.durable import conversation
from perdure.adapters.durable.langgraph_values import Values, starts_with
from perdure.api.turns.turn import Turn

MESSAGES = "messages"

_FRAMEWORK = "langgraph"
_KEY = "graph_state"
_ABSENT: Any = object()

State = dict[str, Any]


@dataclass(frozen=True)
class Stored:
    state: State
    pending: str


async def read(turn: Turn, values: Values, last: int | None, *, has_lists: bool) -> Stored:
    """Only lists of messages are cut to the `last` runs. Any other needs all of its changes."""
    so_far = await conversation.read(turn, _FRAMEWORK, None if has_lists else last)
    entries = so_far.entries
    first = 0 if last is None else max(0, len(entries) - last)
    while first < len(entries) and entries[first].get("continued"):
        first += 1
    state: State = values.load(await turn.recall(_KEY, {}), {})
    lists: dict[str, list[Any]] = {}
    for entry in entries[:first]:
        for name, change in values.load(entry.get("lists", {}), {}).items():
            lists[name] = _applied(lists.get(name, []), change)
    lists = {name: items for name, items in lists.items() if not _is_chat(name, items)}
    for entry in values.load(entries[first:], {}):
        for name, change in entry.get("lists", {}).items():
            lists[name] = _applied(lists.get(name, []), change)
        if entry[MESSAGES]:
            lists.setdefault(MESSAGES, []).extend(entry[MESSAGES])
    return Stored(lists | state, so_far.pending)


def _is_chat(name: str, items: list[Any]) -> bool:
    return name == MESSAGES or any(isinstance(each, BaseMessage) for each in items)


def changes(before: State, after: State, sums: set[str]) -> dict[str, Any]:
    """`sums` are the channels whose reducer adds numbers."""
    lists, rest = {}, dict[str, Any]()
    for name, new in after.items():
        old = before.get(name, _ABSENT)
        if type(new) is list and (type(old) is list or old is _ABSENT):
            if change := _change_of([] if old is _ABSENT else old, new):
                lists[name] = change
            elif old is _ABSENT:
                lists[name] = {}
        elif name in sums and type(new) is type(old) and isinstance(new, int | float):
            rest[name] = {"plus": new - old}
        elif name in sums and old is _ABSENT and isinstance(new, int | float):
            rest[name] = {"plus": new}
        elif type(new) is dict and (type(old) is dict or old is _ABSENT):
            old = {} if old is _ABSENT else old
            update = {k: v for k, v in new.items() if not _is_same(old.get(k, _ABSENT), v)}
            rest[name] = {"update": update, "drop": [key for key in old if key not in new]}
        elif not _is_same(old, new):
            rest[name] = {"set": new}
    return {"lists": lists, "rest": rest}


async def join(turn: Turn, values: Values, changed: dict[str, Any]) -> None:
    stored = await turn.recall(_KEY, {})
    state, lists = values.load(stored, {}), dict(changed["lists"])
    # Such as a list that was None before. The key would hide what the log has of it.
    for name in lists.keys() & state.keys():
        held = state.pop(name)
        items = _applied(held if type(held) is list else [], lists[name])
        lists[name] = {"clear": True, "add": items}
    lists = values.dump(lists, {})
    said = lists.get(MESSAGES, {}).pop("add", [])
    if said and not lists[MESSAGES]:
        del lists[MESSAGES]
    conversation.join(turn, _FRAMEWORK, said, **({"lists": lists} if lists else {}))
    for name, change in changed["rest"].items():
        if "plus" in change:
            state[name] = (state.get(name) or 0) + change["plus"]
        elif "update" in change:
            kept = {k: v for k, v in (state.get(name) or {}).items() if k not in change["drop"]}
            state[name] = kept | change["update"]
        else:
            state[name] = change["set"]
    if (dumped := values.dump(state, {})) != stored:
        turn.remember(_KEY, dumped)


def _is_same(old: Any, new: Any) -> bool:
    return type(old) is type(new) and starts_with([new], [old])


def _change_of(old: list[Any], new: list[Any]) -> dict[str, Any]:
    if starts_with(new, old):
        return {"add": new[len(old) :]} if len(new) > len(old) else {}
    if all(isinstance(each, BaseMessage) and each.id for each in (*old, *new)):
        was, now = {each.id: each for each in old}, {each.id: each for each in new}
        first = next((n for n, each in enumerate(new) if each.id in was), 0)
        change = {
            "drop": [name for name in was if name not in now],
            "edit": [each for each in new if was.get(each.id, each) != each],
            # As a summary is put before the messages that are kept.
            "lead": new[:first],
            "add": [each for each in new[first:] if each.id not in was],
        }
        with suppress(TypeError, ValueError):
            if _applied([*old], change) == new:
                return {key: items for key, items in change.items() if items}
    return {"clear": True, "add": new}


def _applied(items: list[Any], change: Mapping[str, Any]) -> list[Any]:
    if change.get("clear"):
        items = []
    if change.keys() & {"drop", "edit", "lead"}:
        edited, dropped = {each.id: each for each in change.get("edit", ())}, change.get("drop", ())
        named = [(getattr(each, "id", None), each) for each in items]
        kept = [edited.get(name, each) for name, each in named if name not in dropped]
        items = [*change.get("lead", ()), *kept]
    items += change.get("add", ())
    return items
