"""An agent's logs. An entry keeps its index for good, whatever is trimmed before it."""

from dataclasses import dataclass, replace

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.memory import ALL_LOGS, log_mark
from perdure.actors.core.operation import Continue, letter, operation
from perdure.actors.history import recording
from perdure.actors.indexes.kept import vectors_key
from perdure.persist import keys
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

_TRIMMED_AT_ONCE = 1000


def entry_key(prefix: str, log: str, index: int) -> str:
    return f"{prefix}log/{keys.escape(log)}/{keys.counter(index)}"


def length_key(prefix: str, log: str) -> str:
    return f"{prefix}log-length/{keys.escape(log)}"


def start_key(prefix: str, log: str) -> str:
    return f"{prefix}log-start/{keys.escape(log)}"


async def _length(agent: Agent, log: str) -> int:
    return await agent.rows.load(length_key(agent.prefix, log), int) or 0


async def _start(agent: Agent, log: str) -> int:
    return await agent.rows.load(start_key(agent.prefix, log), int) or 0


async def append(agent: Agent, log: str, value: Encoded) -> None:
    length = await _length(agent, log)
    agent.write(entry_key(agent.prefix, log, length), value, may_have_vectors=False)
    agent.write(length_key(agent.prefix, log), records.dump(length + 1), may_have_vectors=False)
    agent.note_write(log_mark(log), ALL_LOGS)
    agent.rows.tell("log", agent=agent.name, log=log)


async def trim(agent: Agent, log: str, keep: int) -> None:
    start, end = await _start(agent, log), await _length(agent, log) - keep
    if end > start:
        agent.write(start_key(agent.prefix, log), records.dump(end))
        if end - start <= _TRIMMED_AT_ONCE:
            for index in range(start, end):
                agent.write(entry_key(agent.prefix, log, index), None)
        else:
            # Too many for one entry of the history to keep.
            if agent.state.history is not None:
                recording.cut(agent, agent.edit().history or agent.state.history)
            agent.rows.send(DropEntries(agent.name, log, start, end))
        agent.note_write(log_mark(log), ALL_LOGS)
        agent.rows.tell("log", agent=agent.name, log=log)


@letter("drop_entries")
class DropEntries(ForAgent[None]):
    agent: str
    log: str
    start: int
    end: int

    async def apply(self, agent: Agent) -> Continue | None:
        # The agent may have been deleted since, and another spawned under its name.
        end = min(self.end, await _start(agent, self.log))
        reached = min(end, self.start + _TRIMMED_AT_ONCE)
        for index in range(self.start, reached):
            agent.rows.delete(key := entry_key(agent.prefix, self.log, index))
            if agent.state.has_vectors:
                agent.rows.delete(vectors_key(agent.prefix, key))
        return Continue(replace(self, start=reached)) if reached < end else None


@operation("append", "member", tool=True)
class Append(ForAgent[None]):
    """Add an entry to the end of one of an agent's logs."""

    agent: str
    log: str
    value: Encoded
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        agent.require()
        await append(agent, self.log, self.value)


@operation("trim_log", "member", tool=True)
class TrimLog(ForAgent[None]):
    """Drop all but the newest entries of a log."""

    agent: str
    log: str
    keep: int
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        agent.require()
        await trim(agent, self.log, self.keep)


@dataclass(frozen=True)
class Excerpt:
    entries: list[Encoded]
    # The index that the log's next entry will get.
    length: int


@operation("read_excerpt", "read-only", internal=True)
class ReadExcerpt(ForAgent[Excerpt]):
    agent: str
    log: str
    last: int | None = None
    lease: str | None = None
    skip: int = 0
    after: int | None = None

    async def apply(self, agent: Agent) -> Excerpt:
        agent.note_read(self.lease, log_mark(self.log))
        agent.require()
        length = await _length(agent, self.log)
        end = max(0, length - self.skip)
        first = max(
            await _start(agent, self.log),
            0 if self.after is None else self.after + 1,
            0 if self.last is None else end - self.last,
        )
        prefix = f"{agent.prefix}log/{keys.escape(self.log)}/"
        before = entry_key(agent.prefix, self.log, first - 1) if first else None
        found = await agent.rows.scan(prefix, after=before, limit=max(0, end - first))
        return Excerpt([Encoded(text) for _, text in found], length)


@operation("read_log", "read-only", tool=True)
class ReadLog(ForAgent[list[Encoded]]):
    """Read a log, or its last entries, oldest first. `skip` leaves out so many of the newest.

    With `after`, only the entries that follow that index are read. Indexes count from 0.
    """

    agent: str
    log: str
    last: int | None = None
    lease: str | None = None
    skip: int = 0
    after: int | None = None

    async def apply(self, agent: Agent) -> list[Encoded]:
        return (await ReadExcerpt(**vars(self)).apply(agent)).entries


@dataclass(frozen=True)
class Extent:
    """The entries that a log still has run from `start` up to `length`."""

    log: str
    start: int
    length: int


@operation("list_logs", "read-only", internal=True)
class ListLogs(ForAgent[list[Extent]]):
    agent: str
    limit: int
    after: str | None = None

    async def apply(self, agent: Agent) -> list[Extent]:
        agent.require()
        prefix = length_key(agent.prefix, "")
        after = None if self.after is None else length_key(agent.prefix, self.after)
        found = await agent.rows.scan(prefix, after=after, limit=self.limit)
        lengths = {keys.unescape(key.removeprefix(prefix)): int(text) for key, text in found}
        return [Extent(log, await _start(agent, log), length) for log, length in lengths.items()]


@operation("read_log_part", "read-only", internal=True)
class ReadLogPart(ForAgent[tuple[Extent, list[Encoded]]]):
    """The last entries before an index, or before the end."""

    agent: str
    log: str
    last: int
    before: int | None = None

    async def apply(self, agent: Agent) -> tuple[Extent, list[Encoded]]:
        extent = Extent(self.log, await _start(agent, self.log), await _length(agent, self.log))
        skip = 0 if self.before is None else max(0, extent.length - self.before)
        return extent, await ReadLog(agent.name, self.log, self.last, skip=skip).apply(agent)
