"""Entries in an agent's memory that keep their times, and can expire.

An entry is `entries/<key>`, with `indexes/<key>` if it has an index and `expiry/<time>/<key>` if
it expires. Nothing expires before `next-expiry`, which spares most writes a scan.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from perdure.actors.agents import memory
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import operation
from perdure.actors.structures.batches import RecallMany, load, open_for_writing, scan
from perdure.persist import keys
from perdure.persist.values.records import NULL, Encoded, dump

# More than one, so that a backlog of expired entries shrinks as new ones come.
SWEPT_PER_WRITE = 16


@dataclass(frozen=True)
class NewEntry:
    key: str
    value: Encoded
    # In seconds.
    ttl: float | None = None
    # What a search needs besides the value, such as vectors. Other reads leave it on the disk.
    index: Encoded = NULL


@dataclass(frozen=True)
class Entry:
    value: Encoded
    created_at: float
    updated_at: float
    ttl: float | None
    expires_at: float | None

    def lives_at(self, now: float) -> bool:
        return self.expires_at is None or now < self.expires_at


@dataclass(frozen=True)
class Found:
    key: str
    entry: Entry
    index: Encoded


def _expiry_key(key: str, at: float) -> str:
    return f"expiry/{keys.counter(int(at * 100))}/{key}"


async def _remove_entry(agent: Agent, key: str, *, keep_index: bool = False) -> Entry | None:
    if (old := await load(agent, "entries/" + key, Entry)) is not None:
        memory.write(agent, "entries/" + key, None)
        if not keep_index:
            memory.write(agent, "indexes/" + key, None)
        if old.expires_at is not None:
            memory.write(agent, _expiry_key(key, old.expires_at), None)
    return old


async def _add_entry(agent: Agent, key: str, entry: Entry, now: float) -> None:
    if entry.ttl is not None:
        entry = replace(entry, expires_at=(at := now + entry.ttl))
        memory.write(agent, _expiry_key(key, at), dump(at))
        if (first := await load(agent, "next-expiry", float)) is None or at < first:
            memory.write(agent, "next-expiry", dump(at))
    memory.write(agent, "entries/" + key, dump(entry))


async def _sweep(agent: Agent, now: float, count_max: int) -> int:
    if (first := await load(agent, "next-expiry", float)) is None or now < first:
        return 0
    marks = await scan(agent, "expiry/", limit=count_max + 1)
    for count, (mark, at) in enumerate(marks.items()):
        if count == count_max or now < read_record(mark, at, float):
            memory.write(agent, "next-expiry", at)
            return count
        memory.write(agent, mark, None)
        await _remove_entry(agent, mark.split("/", 2)[2])
    memory.write(agent, "next-expiry", None)
    return len(marks)


@operation("edit_entries", "member")
class EditEntries(ForAgent[int]):
    """Change entries of an agent's memory that keep their times and can expire, as one change.

    It also removes expired ones, `sweep` and a few for each that it puts, and returns how many.
    """

    agent: str
    put: Sequence[NewEntry] = ()
    forget: Sequence[str] = ()
    refresh: Sequence[str] = ()
    sweep: int = SWEPT_PER_WRITE
    kind: str | None = None
    version: int | None = None
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> int:
        await open_for_writing(agent, self.kind, self.version)
        now = agent.node.now()
        swept = await _sweep(agent, now, self.sweep + SWEPT_PER_WRITE * len(self.put))
        for key in self.refresh:
            if (old := await load(agent, "entries/" + key, Entry)) and old.lives_at(now):
                await _remove_entry(agent, key, keep_index=True)
                await _add_entry(agent, key, old, now)
        for key in self.forget:
            await _remove_entry(agent, key)
        for new in self.put:
            old = await _remove_entry(agent, new.key)
            created_at = old.created_at if old and old.lives_at(now) else now
            await _add_entry(agent, new.key, Entry(new.value, created_at, now, new.ttl, None), now)
            if new.index != NULL:
                memory.write(agent, "indexes/" + new.key, new.index)
        return swept


@operation("read_entries", "read-only")
class ReadEntries(ForAgent[list[Found]]):
    """Read the unexpired entries among `keys` or under `prefix`, the last updated first."""

    agent: str
    keys: Sequence[str] = ()
    prefix: str | None = None
    limit: int | None = None
    values: bool = True
    indexes: bool = False
    version: int | None = None

    async def apply(self, agent: Agent) -> list[Found]:
        wanted, indexes = ["entries/" + key for key in self.keys], {}
        texts = await RecallMany(agent.name, wanted, self.version).apply(agent)
        if self.prefix is not None:
            texts |= await scan(agent, "entries/" + self.prefix)
            indexes = await scan(agent, "indexes/" + self.prefix) if self.indexes else {}
        now, found = agent.node.now(), []
        for row, text in texts.items():
            if (entry := read_record(row, text, Entry)).lives_at(now):
                key = row.removeprefix("entries/")
                entry = entry if self.values else replace(entry, value=NULL)
                found.append(Found(key, entry, indexes.get("indexes/" + key, NULL)))
        return sorted(found, key=lambda each: -each.entry.updated_at)[: self.limit]
