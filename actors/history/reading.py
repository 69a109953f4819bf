"""An agent's history, and its memory as it was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from perdure.actors.agents import memory
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import operation
from perdure.actors.core.records import Ref
from perdure.actors.history import entries
from perdure.actors.history.recording import CHUNK
from perdure.actors.history.records import HistoryEntry, Stored
from perdure.actors.history.views import MEMORY, large_rows, view
from perdure.actors.waits import parked as parking
from perdure.persist import keys
from perdure.persist.errors import NotFound
from perdure.persist.values.records import Encoded


@dataclass(frozen=True)
class _Body:
    body: Encoded


async def _live_body(agent: Agent, turn: str) -> Encoded | None:
    parked = await parking.load(agent, turn)
    for held in (agent.state.held, parked and parked.held):
        if held and (held.name == turn or held.source == "timer"):
            return (await agent.rows.require(held.row, _Body)).body
    return None


async def large_values(agent: Agent, wanted: dict[int, Stored]) -> dict[int, dict[str, Encoded]]:
    """Each is what a later entry replaced, or else is still in its row."""
    lacking = [seq for seq, e in wanted.items() if e.body_in == "" or large_rows(e)]
    if not lacking:
        return {}
    later = await entries.load(agent, min(lacking))
    rows: entries.Rows = {}
    bodies: dict[str | None, Encoded | None] = {}
    found: dict[int, dict[str, Encoded]] = {}
    for seq in sorted(later, reverse=True):
        entry, texts = later[seq], entries.Rows()
        for row in large_rows(entry) if seq in wanted or entry.body_in else ():
            stored = rows[row] if row in rows else await agent.rows.get(agent.prefix + row)
            texts[row] = None if stored is None else Encoded(stored)
        if entry.body_in != "":
            bodies[entry.input_id] = texts.get(entry.body_in or "", entry.body)
        elif entry.input_id not in bodies:
            bodies[entry.input_id] = await _live_body(agent, entry.ref or entry.input_id or "")
        texts[""] = bodies[entry.input_id]
        found[seq] = {row: text for row, text in texts.items() if text is not None}
        rows |= {row: was[0] if was else None for row, was in entry.was.items()}
        rows |= dict.fromkeys(entry.erased)
    return found


async def views(agent: Agent, wanted: dict[int, Stored]) -> list[HistoryEntry[Encoded]]:
    large = await large_values(agent, wanted)
    return [view(agent.name, seq, wanted[seq], large.get(seq, {})) for seq in sorted(wanted)]


@operation("read_history", "read-only", tool=True, command="agent history")
class ReadHistory(ForAgent[list[HistoryEntry[Encoded]]]):
    """Read an agent's history, oldest first: the `last` entries, of those `before` a seq.

    With a `key`, only the entries that changed or forgot it count.
    """

    agent: str
    last: int | None = None
    before: int | None = None
    key: str | None = None

    async def apply(self, agent: Agent) -> list[HistoryEntry[Encoded]]:
        extent = entries.extent_of(agent)
        end = extent.tail if self.before is None else min(extent.tail, self.before)
        if self.key is None:
            first = 0 if self.last is None else end - self.last
            return await views(agent, await entries.load(agent, first, end))
        row, found = MEMORY + keys.escape(self.key), dict[int, Stored]()
        # From the newest back, so that a page of a key that changes often reads no others.
        while end > extent.head and (self.last is None or len(found) < self.last):
            some = await entries.load(agent, end - CHUNK, end, holding=row)
            found |= {n: e for n, e in some.items() if row in (*e.was, *e.same, *e.erased)}
            end -= CHUNK
        seqs = sorted(found)
        kept = seqs if self.last is None else seqs[max(0, len(seqs) - self.last) :]
        return await views(agent, {seq: found[seq] for seq in kept})


@operation("read_input_history", "read-only", internal=True)
class ReadInputHistory(ForAgent[list[HistoryEntry[Encoded]]]):
    """The entries of one input, and of the replies to it. An unknown agent has none."""

    agent: str
    id: Ref

    async def apply(self, agent: Agent) -> list[HistoryEntry[Encoded]]:
        found = await entries.of_input(agent, self.id)
        return await views(agent, found) if found else []


@operation("recall_at", "read-only", tool=True)
class RecallAt(ForAgent[dict[str, Encoded]]):
    """Read an agent's memory as it was after an entry of its history: one `key`, or all."""

    agent: str
    seq: int
    key: str | None = None

    async def apply(self, agent: Agent) -> dict[str, Encoded]:
        later = await entries.since(agent, self.seq)
        rows, erased, _ = entries.undo(entry for seq, entry in later.items() if seq > self.seq)
        if self.key is None:
            present: entries.Rows = {**await memory.ReadMemory(agent.name).apply(agent)}
        elif MEMORY + keys.escape(self.key) in erased:
            raise NotFound(f"the earlier values of {self.key!r} were erased")
        else:
            present = {**await memory.Recall(agent.name, self.key).apply(agent)}
        for row, text in (rows | dict.fromkeys(erased)).items():
            key = keys.unescape(row.removeprefix(MEMORY))
            if row.startswith(MEMORY) and self.key in (None, key):
                present[key] = text
        return {key: text for key, text in sorted(present.items()) if text is not None}


@dataclass(frozen=True)
class Scene:
    """All that a part of a turn began with."""

    seq: int
    entry: Stored
    rows: dict[str, Encoded]


@operation("read_scenes", "read-only", internal=True)
class ReadScenes(ForAgent[list[Scene]]):
    """For a replay: of each part of a turn, up to that of an entry."""

    agent: str
    seq: int

    async def apply(self, agent: Agent) -> list[Scene]:
        last = (await entries.since(agent, self.seq))[self.seq]
        if last.input_id is None or last.is_scrubbed:
            fault = "was erased" if last.is_scrubbed else "is a write from outside, and no turn"
            raise NotFound(f"the entry {self.seq} of {agent.name!r} {fault}")
        found = await entries.of_input(agent, last.input_id)
        own = {seq: entry for seq, entry in found.items() if entry.seed == last.seed}
        parts = {e.part: n for n, e in own.items() if n < self.seq and e.outcome == "waiting"}
        parts = {part: seq for part, seq in parts.items() if part < last.part}
        if len(parts) < last.part:
            raise NotFound(f"the first parts of the turn of entry {self.seq} have expired")
        # A failed attempt's large steps are with the last attempt at its part.
        steps = {k: v for e in own.values() if e.part == last.part for k, v in e.steps.items()}
        resumed = last.resumed or next(
            (e.resumed for e in own.values() if e.part == last.part and e.resumed), None
        )
        body = (await views(agent, {self.seq: last}))[0].body
        own[self.seq] = replace(last, steps=steps, resumed=resumed)
        present = await present_rows(agent)
        scenes = []
        for seq in (*(parts[part] for part in sorted(parts)), self.seq):
            then = present | (await entries.state_after(agent, seq, before=True))[0]
            rows = {row: text for row, text in then.items() if text is not None}
            scenes.append(Scene(seq, replace(own[seq], body=body, was={}, now={}), rows))
        return scenes


# What a fork copies and a rewind sets back.
TABLES: Sequence[str] = ("evolution", "log-length/", "log-start/", "log/", "memory/")


async def present_rows(agent: Agent) -> entries.Rows:
    found = [row for table in TABLES for row in await agent.rows.scan(agent.prefix + table)]
    return {key.removeprefix(agent.prefix): Encoded(text) for key, text in found}
