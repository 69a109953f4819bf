"""Keyword search. Before each, the index catches up with the projects' logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import trio

from perdure.actors.core.context import ActorContext, JobContext
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Text
from perdure.actors.pages.index import Hit, Index
from perdure.actors.pages.layout import STATES, Layout, State, newest_first
from perdure.actors.pages.records import Change, Entry
from perdure.actors.pages.surveys import read_entries, read_state
from perdure.persist.backend import Backend
from perdure.persist.errors import StoreUnavailable

HITS = 50
HITS_MAX = 100

_BATCH_CHARS = 4 * 1024 * 1024


class _Searcher:
    def __init__(self, backend: Backend) -> None:
        self.lock = trio.Lock()
        self.index = Index()
        self._backend = backend
        self._seen: dict[str, State] = {}

    async def catch_up(self, project: str, state: State) -> None:
        keys, seen = Layout(project), self._seen.get(project)
        if seen is None or seen.origin != state.origin:
            await trio.to_thread.run_sync(self.index.drop, project)
            self._seen.pop(project, None)
            changed = {entry.path for entry in await read_entries(self._backend, keys)}
        else:
            after, count = newest_first(keys.log, state.rows + 1), max(0, state.rows - seen.rows)
            rows = read_named(self._backend, keys.log, Change, after, count)
            changed = {row.path async for _, row in rows}
        pages: dict[str, tuple[Entry, str] | None] = {}
        size = 0
        while changed:
            path = changed.pop()
            pages[path] = page = await self._read(keys, path)
            size += len(page[1]) if page else 0
            if size > _BATCH_CHARS or not changed:
                await trio.to_thread.run_sync(self.index.update, project, pages)
                pages, size = {}, 0
        self._seen[project] = state

    async def _read(self, keys: Layout, path: str) -> tuple[Entry, str] | None:
        """If it changes meanwhile, the log says so at the next search."""
        if (text := await self._backend.get(keys.page(path))) is None:
            return None
        entry = read_record(keys.page(path), text, Entry)
        content = await self._backend.get(key := keys.content(entry.version))
        return None if content is None else (entry, read_record(key, content, str))


# A restore starts a new node, and so a new index.
_searchers: WeakKeyDictionary[ActorContext, _Searcher] = WeakKeyDictionary()


@dataclass(frozen=True)
class Hits:
    hits: list[Hit]
    truncated: bool


@operation("page_search", "read-only")
class Search(Operation[Hits]):
    """The pages that have all of the words or their starts, best first, in `projects` or all."""

    query: Text
    projects: Sequence[str] | None = None
    limit: int = HITS

    async def perform(self, system: JobContext) -> Hits:
        if (node := system.node) is None:
            raise StoreUnavailable(system.outage)
        backend, limit = system.backend, max(1, min(self.limit, HITS_MAX))
        searcher = _searchers.get(node) or _searchers.setdefault(node, _Searcher(backend))
        async with searcher.lock:
            if self.projects is None:
                states = {name: state async for name, state in read_named(backend, STATES, State)}
            else:
                states = {name: await read_state(backend, Layout(name)) for name in self.projects}
            present = [name for name, state in states.items() if state.rows]
            for name in present:
                await searcher.catch_up(name, states[name])
            hits = await trio.to_thread.run_sync(
                searcher.index.search, self.query, present, limit + 1
            )
        return Hits(hits[:limit], len(hits) > limit)
