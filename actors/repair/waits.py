"""Parked turns and signals. A wait that has lost what could end it ends now, as if timed out."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import orjson

from perdure.actors.agents.agent import Agent
from perdure.actors.agents.state import AgentState, Waits
from perdure.actors.core.lines import Ends
from perdure.actors.core.steps import part_key
from perdure.actors.repair.table import Table, last_name, number_of
from perdure.actors.waits.due_index import due_key
from perdure.actors.waits.parked import APPROVALS, PARKED, Parked, approval_key, prefix_in
from perdure.actors.waits.parking import input_key
from perdure.persist import keys
from perdure.persist.values import records

_WITH_OPEN_INPUTS = re.compile("letter/|job/|queue/[^/]*/task/|agent/[^/]*/(inbox|parked-input)/")
_INPUT_ID = re.compile(rb'"(?:msg|task)_(?:[^"\\]|\\.)*"')


def open_inputs(table: Table) -> set[str]:
    """The ids of the messages and tasks that may yet have an outcome, or have one on its way."""
    texts = (text for key, text in table.found.rows.items() if _WITH_OPEN_INPUTS.match(key))
    return {orjson.loads(found) for text in texts for found in _INPUT_ID.findall(text)}


def repair_waits(table: Table, agent: str, state: AgentState, inputs: set[str]) -> None:
    prefix, turns = Agent.prefix_of(agent), table.under(prefix_in(PARKED, agent))
    for key, parked in turns.items():
        is_ending = parked.is_withdrawn or parked.wait.until == parked.wait.since
        if not (is_ending or _can_end(table, agent, parked, inputs)):
            table.found.lose(key, "what the turn waits for is gone, so its wait has timed out")
            parked.wait = replace(parked.wait, until=parked.wait.since)
            parked.due = parked.wait.since
        table.save(key, parked)
    waiting = [parked for parked in turns.values() if not parked.is_withdrawn]
    asked = {approval_key(agent, parked.wait.target or "") for parked in waiting}
    for key in set(table.keys(prefix_in(APPROVALS, agent))) - asked:
        table.remove(key)
    _repair_signals(table, prefix, waiting)

    dues = {
        due_key(prefix, parked.wait.id, parked.due): (parked.wait.id, parked.due)
        for parked in turns.values()
        if parked.due is not None
    }
    table.replace(prefix + "due/", {key: records.dump(due) for key, (_, due) in dues.items()})
    holder = next((parked for parked in turns.values() if parked.wait.hold), None)
    if holder is not None:
        state.waits = Waits(next_turn=holder.wait.id, next_due=holder.due, holding=holder.wait.id)
    elif dues:
        state.waits = Waits(next_turn=dues[min(dues)][0], next_due=dues[min(dues)][1])
    else:
        state.waits = Waits() if turns else None
    if state.waits is not None:
        state.waits.parked = len(turns)


def drop_broken_turns(table: Table, agent: str, state: AgentState) -> None:
    """A task that is let go here is still in its queue, with its finished parts."""
    prefix, owned = Agent.prefix_of(agent), {state.held.row} if state.held else set()
    for key, parked in table.under(prefix_in(PARKED, agent)).items():
        held, turn = parked.held, last_name(key)
        if state.held is not None and state.held.row == held.row:
            table.remove(key)
        elif not (turn == parked.wait.id == held.name and held.row == input_key(prefix, turn)):
            table.lose(key, "the parked turn's id is damaged")
        elif held.row not in table:
            table.lose(key, "the input of the parked turn is gone")
        elif not all(part_key(held.seed, number) in table for number in range(held.part)):
            table.lose(key, "a finished part of the parked turn is gone")
        else:
            owned.add(held.row)
    for key in sorted(set(table.keys(input_key(prefix, ""))) - owned):
        table.lose(key, "how far the turn on this input has come is not known")


def _can_end(table: Table, agent: str, parked: Parked, inputs: set[str]) -> bool:
    wait, prefix = parked.wait, Agent.prefix_of(agent)
    if wait.kind == "approval":
        return approval_key(agent, wait.target or "") in table
    if wait.kind in ("sleep", "signal"):
        return True
    turn = keys.escape(wait.id)
    children = table.under(f"{prefix}child/{turn}/").items()
    pending = sum(c.is_awaited and not c.outcome and last_name(k) in inputs for k, c in children)
    return f"{prefix}awaited-children/{turn}" in table and pending == parked.pending


def _repair_signals(table: Table, prefix: str, waiting: list[Parked]) -> None:
    kept = table.under(prefix + "signals/item/")
    _set_line(table, prefix + "signals/", {number_of(key): kept[key] for key in kept})
    named = defaultdict[str, list[int]](list)
    for key, signal in kept.items():
        named[signal.name].append(number_of(key))
    for name in sorted(table.names(prefix + "signals-named/") | set(named)):
        line = f"{prefix}signals-named/{keys.escape(name)}/"
        stored = {number_of(key): number for key, number in table.under(line + "item/").items()}
        is_sound = list(stored.values()) == named[name]
        _set_line(table, line, stored if is_sound else dict(enumerate(named[name])))

    waiters = defaultdict[str, dict[int, str]](dict)
    for parked in waiting:
        if parked.place is not None:
            waiters[parked.wait.target or ""][parked.place] = parked.wait.id
    for name in sorted(table.names(prefix + "signal-waiters/") | set(waiters)):
        _set_line(table, f"{prefix}signal-waiters/{keys.escape(name)}/", waiters[name])


def _set_line(table: Table, prefix: str, items: Mapping[int, object]) -> None:
    rows = {f"{prefix}item/{keys.counter(n)}": records.dump(item) for n, item in items.items()}
    if items:
        tail = max((table.get(prefix + "ends") or Ends()).tail, max(items) + 1)
        rows[prefix + "ends"] = records.dump(Ends(min(items), tail, len(items)))
    table.replace(prefix, rows)
