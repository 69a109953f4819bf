"""A copy of some of an agent's rows, which catches up before each search.

The agent notes the keys that it writes, in memory, while it has a mirror. Whatever could lose a
note, such as a restart, a move to another node or a deletion, loses their epoch too. The mirror
then reads all rows again. It moves its bookmark last, so a search may be cancelled at any point.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import trio

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.context import JobContext
from perdure.actors.core.operation import step
from perdure.actors.indexes.reading import read_rows
from perdure.persist.backend import Backend
from perdure.persist.store import PAGE_BYTES
from perdure.persist.threads import in_thread

_ROWS_AT_ONCE = 1000
_ROW_OVERHEAD_BYTES = 500

Writes = dict[str, bytes | None]


@dataclass(frozen=True)
class News:
    epoch: str
    count: int
    # None if anything may have changed.
    keys: list[str] | None


@step("search_memory")
class _ReadNews(ForAgent[News]):
    """Like any reply, this one leaves once the writes that it tells of are synced."""

    vetted = True

    agent: str
    epoch: str
    count: int

    async def apply(self, agent: Agent) -> News:
        agent.require()
        changes = agent.node.indexes.follow(agent.name)
        keys = changes.since(self.epoch, self.count)
        return News(changes.epoch, changes.count, None if keys is None else list(keys))


class Mirror:
    def __init__(self, agent: str, *tables: str) -> None:
        """Each of `tables` is the start of some rows' keys, after the agent's prefix."""
        super().__init__()
        self.agent = agent
        self.prefix = Agent.prefix_of(agent)
        self.rows: dict[str, bytes] = {}
        self.row_bytes = 0
        self._tables = tuple(sorted(self.prefix + table for table in tables))
        self.bookmark = "", 0
        self.supposed: set[str] = set()

    def follows(self, key: str) -> bool:
        return key.startswith(self._tables)

    def take_in(self, writes: Writes) -> None:
        """Blocks. `rows` has them already. Some may have the text that they had."""
        raise NotImplementedError

    def apply(self, writes: Writes) -> None:
        """Blocks."""
        for key, text in writes.items():
            self.set_row(key, text)
        self.take_in(writes)

    def set_row(self, key: str, text: bytes | None) -> None:
        if (old := self.rows.pop(key, None)) is not None:
            self.row_bytes -= len(old) + _ROW_OVERHEAD_BYTES
        if text is not None:
            self.rows[key] = text
            self.row_bytes += len(text) + _ROW_OVERHEAD_BYTES

    async def suppose(self, writes: Writes) -> None:
        """Take in rows that are not stored, until it next catches up."""
        if writes:
            self.supposed.update(writes)
            await in_thread(self.apply, writes)

    async def catch_up(self, system: JobContext) -> None:
        news = await system.call(_ReadNews(self.agent, *self.bookmark))
        if news.keys is None:
            await self._read_all(system.backend)
        else:
            keys = sorted(filter(self.follows, {*news.keys, *self.supposed}))
            for start in range(0, len(keys), _ROWS_AT_ONCE):
                writes = await read_rows(system.backend, keys[start : start + _ROWS_AT_ONCE])
                await in_thread(self.apply, writes)
                await trio.lowlevel.checkpoint()
        self.bookmark, self.supposed = (news.epoch, news.count), set()

    def may_be_outdated(self, system: JobContext, keys: Iterable[str]) -> bool:
        """Whether any of these rows may have been written since it caught up."""
        node = system.node
        written = node.indexes.written_since(self.agent, *self.bookmark) if node else None
        return written is None or not written.isdisjoint(keys)

    async def _read_all(self, backend: Backend) -> None:
        """Table by table, so that each finds those before it as they are."""
        for table in self._tables:
            seen, after = set[str](), None
            while rows := await backend.scan(
                table, after=after, limit=_ROWS_AT_ONCE, bytes_max=PAGE_BYTES
            ):
                seen.update(key for key, _ in rows)
                after = rows[-1][0]
                changed: Writes = {key: text for key, text in rows if self.rows.get(key) != text}
                if changed:
                    await in_thread(self.apply, changed)
                await trio.lowlevel.checkpoint()
            await in_thread(self._drop_unseen, table, seen)

    def _drop_unseen(self, table: str, seen: set[str]) -> None:
        if gone := [key for key in self.rows.keys() - seen if key.startswith(table)]:
            self.apply(dict.fromkeys(gone))
