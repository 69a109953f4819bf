"""Searching an agent. Its actor only admits the search, which then goes on as a task of its own."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic

from perdure.actors.agents import logs as agent_logs
from perdure.actors.agents import memory as agent_memory
from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.context import JobContext, running_node
from perdure.actors.core.operation import Forward, Operation, operation, step
from perdure.actors.core.records import Text, V
from perdure.actors.search.index import AgentIndex, Scope
from perdure.actors.search.mirror import Writes
from perdure.actors.turns.effects import NewEntry, NewTrim
from perdure.persist.errors import StoreUnavailable
from perdure.persist.values.records import Encoded

MATCHES = 10


@dataclass(frozen=True)
class Match(Generic[V]):
    """A key of the memory, or else an entry of a log. A score counts only within its search."""

    key: str | None
    log: str | None
    index: int | None
    value: V
    score: float


Matches = list[Match[Encoded]]


def place_of(match: Match[Any]) -> str:
    return f"{match.log}[{match.index}]" if match.key is None else match.key


@operation("search_memory", "read-only", tool=True, command="agent search")
class Search(ForAgent[Matches]):
    """Search an agent's memory and logs by words and by meaning, best first.

    If `logs` names any, only those are searched, and the memory too only with `memory`.
    """

    agent: str
    query: Text
    limit: int = MATCHES
    logs: Sequence[str] | None = None
    memory: bool | None = None

    @property
    def in_memory(self) -> bool:
        return not self.logs if self.memory is None else self.memory

    def scope(self, starts: dict[str, int]) -> Scope:
        return Scope(self.in_memory, None if self.logs is None else set(self.logs), starts)

    async def apply(self, agent: Agent) -> Forward:
        return Forward(_Run(self, agent.require().kind))


@dataclass
class Unsaved:
    """What a turn has written and not yet committed."""

    remember: dict[str, Encoded] = field(default_factory=dict)
    forget: Sequence[str] = ()
    append: Sequence[NewEntry] = ()
    trim: Sequence[NewTrim] = ()

    def as_rows(self, prefix: str, lengths: dict[str, int]) -> tuple[Writes, dict[str, int]]:
        """Given the lengths of its `logs`. With them, the start of each log that it trims."""
        key_of, lengths = partial(agent_memory.memory_key, prefix), dict(lengths)
        writes: Writes = {key_of(key): None for key in self.forget}
        writes |= {key_of(key): text for key, text in self.remember.items()}
        for entry in self.append:
            writes[agent_logs.entry_key(prefix, entry.log, lengths[entry.log])] = entry.value
            lengths[entry.log] += 1
        return writes, {trim.log: lengths[trim.log] - trim.keep for trim in self.trim}

    @property
    def logs(self) -> set[str]:
        return {entry.log for entry in self.append} | {trim.log for trim in self.trim}


@operation("search_in_turn", "read-only", internal=True)
class SearchInTurn(ForAgent[Matches]):
    agent: str
    lease: str
    search: Search
    unsaved: Unsaved

    async def apply(self, agent: Agent) -> Forward:
        search, prefix = self.search, agent.prefix
        marks = [agent_memory.ALL_KEYS] * search.in_memory
        if search.logs is None:
            marks.append(agent_memory.ALL_LOGS)
        for mark in (*marks, *map(agent_memory.log_mark, search.logs or ())):
            agent.note_read(self.lease, mark)
        lengths = {
            log: await agent.rows.load(agent_logs.length_key(prefix, log), int) or 0
            for log in self.unsaved.logs
        }
        run = _Run(replace(search, agent=agent.name), agent.require().kind)
        return Forward(replace(run, unsaved=self.unsaved, lengths=lengths))


@step("search_memory")
class _Run(Operation[Matches]):
    search: Search
    kind: str
    unsaved: Unsaved = field(default_factory=Unsaved)
    lengths: dict[str, int] = field(default_factory=dict)

    async def perform(self, system: JobContext) -> Matches:
        name, make = self.search.agent, partial(AgentIndex, self.search.agent, self.kind)
        async with running_node(system).indexes.using(name, self.kind, make) as index:
            await index.catch_up(system)
            matches = await self.search_in(system, index)
            # Embedding can take minutes, and what was forgotten meanwhile should not come back.
            if index.may_be_outdated(system, _rows_of(index.prefix, matches)):
                with suppress(StoreUnavailable):
                    await index.catch_up(system)
                    return await self.search_in(system, index)
            return matches

    async def search_in(self, system: JobContext, index: AgentIndex) -> Matches:
        writes, starts = self.unsaved.as_rows(index.prefix, self.lengths)
        await index.suppose(writes)
        search, matches = self.search, []
        for id, score, _ in await index.search(
            system, search.query, search.limit, search.scope(starts)
        ):
            found = index.documents[id]
            key, at = (index.key_of(found.row), None) if found.log is None else (None, found.index)
            matches.append(Match(key, found.log, at, index.value_of(id), round(score, 6)))
        return matches


def _rows_of(prefix: str, matches: Matches) -> Iterator[str]:
    for match in matches:
        if match.log is None or match.index is None:
            yield agent_memory.memory_key(prefix, match.key or "")
        else:
            yield agent_logs.entry_key(prefix, match.log, match.index)
            yield agent_logs.start_key(prefix, match.log)


@operation("search_rows", "read-only", internal=True)
class SearchRows(Operation[Matches]):
    """For a replay: a turn's search of the rows that its agent then had, without their prefix."""

    search: Search
    unsaved: Unsaved
    kind: str
    rows: dict[Text, Encoded]

    async def perform(self, system: JobContext) -> Matches:
        index = AgentIndex(self.search.agent, self.kind)
        rows = {index.prefix + row: text for row, text in self.rows.items()}
        await index.suppose({key: text for key, text in rows.items() if index.follows(key)})
        lengths = {
            log: int(self.rows.get(agent_logs.length_key("", log), 0)) for log in self.unsaved.logs
        }
        return await _Run(self.search, self.kind, self.unsaved, lengths).search_in(system, index)
