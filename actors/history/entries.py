"""Reading an agent's stored entries, and from them its rows as they were."""

from collections.abc import Iterable

import orjson

from perdure.actors.agents.agent import Agent
from perdure.actors.core.machine import read_record
from perdure.actors.core.retention import is_stale
from perdure.actors.history.recording import CHUNK, Extent, entry_key
from perdure.actors.history.records import Stored
from perdure.persist.errors import NotFound
from perdure.persist.values.records import Encoded

# By their keys after the agent's prefix. None stands for a row that was absent.
Rows = dict[str, Encoded | None]

_NO_HISTORY = Extent()


def extent_of(agent: Agent) -> Extent:
    agent.require()
    return agent.state.history or _NO_HISTORY


async def load(
    agent: Agent, first: int, end: int | None = None, *, holding: str | None = None
) -> dict[int, Stored]:
    """From `first` up to `end`, by seq. `holding` spares reading those without that text."""
    extent, limit = extent_of(agent), agent.node.limits.history
    first = max(first, extent.head, extent.tail - limit)
    count = min(extent.tail, extent.tail if end is None else end) - first
    if count <= 0:
        return {}
    after, mark = entry_key(agent.prefix, first - 1), orjson.dumps(holding or "")[1:-1]
    found = await agent.rows.scan(agent.prefix + "history/", after=after, limit=count)
    entries = {
        int(key[-15:]): read_record(key, text, Stored) for key, text in found if mark in text
    }
    return {seq: entry for seq, entry in entries.items() if not is_stale(entry.at, agent)}


async def of_input(agent: Agent, input_id: str) -> dict[int, Stored]:
    """Those of that input, and of the replies to it."""
    if agent.profile is None or (extent := agent.state.history) is None:
        return {}
    mark, entries = orjson.dumps(input_id), dict[int, Stored]()
    indexes = await agent.rows.scan(agent.prefix + "history-index/")
    chunks = [int(key[-15:]) for key, text in indexes if mark in text]
    for chunk in (*chunks, (extent.tail - 1) // CHUNK):
        first = chunk * CHUNK + 1
        entries |= await load(agent, first, first + CHUNK, holding=input_id)
    return {
        seq: entry
        for seq, entry in entries.items()
        if input_id in (entry.input_id, entry.ref, entry.in_reply_to)
    }


async def since(agent: Agent, seq: int) -> dict[int, Stored]:
    """That entry and all later ones. Raises `NotFound` unless every one is there."""
    entries, extent = await load(agent, seq), extent_of(agent)
    if seq not in entries or len(entries) != extent.tail - seq:
        fate = "has expired" if 0 < seq < extent.tail else "does not exist"
        raise NotFound(f"the entry {seq} of the history of {agent.name!r} {fate}")
    return entries


def undo(entries: Iterable[Stored]) -> tuple[Rows, set[str], int | None]:
    """What those entries, oldest first, have replaced: rows, erased rows, and the state version."""
    rows: Rows = {}
    erased, version = set[str](), None
    for entry in entries:
        erased.update(row for row in entry.erased if row not in rows)
        for row, was in entry.was.items():
            if row not in erased:
                rows.setdefault(row, was[0] if was else None)
        version = version or entry.was_version
    return rows, erased, version


async def state_after(agent: Agent, seq: int, *, before: bool = False) -> tuple[Rows, int]:
    """The rows that differed from today's after that entry, or `before` it, and the version."""
    entries = await since(agent, seq)
    rows, erased, version = undo(e for n, e in entries.items() if before or n > seq)
    # A log keeps today's start once its trimmed entries are erased.
    rows |= {row: None for row in erased if not row.startswith("log-start/")}
    return rows, version or agent.require().state_version
