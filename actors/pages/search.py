"""Searching pages. Before each search, the index catches up with the projects' logs."""

from collections.abc import Sequence
from dataclasses import dataclass

import trio

from perdure.actors.core.context import JobContext, running_node
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.core.operation import Operation, operation, step
from perdure.actors.core.records import Text
from perdure.actors.indexes.corpus import Corpus, Question, Source
from perdure.actors.indexes.kept import KeptVectors
from perdure.actors.pages.index import Hit, PageWords
from perdure.actors.pages.layout import STATES, Layout, State, newest_first
from perdure.actors.pages.project import ForProject, Project
from perdure.actors.pages.records import Change, Entry
from perdure.actors.pages.surveys import read_entries, read_state
from perdure.persist.backend import Backend
from perdure.persist.threads import in_thread

HITS = 50
HITS_MAX = 100

_BATCH_CHARS = 4 * 1024 * 1024
# Fifty hits have room for many that are hardly related.
_STRICTNESS = 1.6


class _PageIndex(Corpus):
    def __init__(self) -> None:
        super().__init__()
        self._words = PageWords()
        self._seen: dict[str, State] = {}

    @property
    def size_bytes(self) -> int:
        return self.vector_bytes

    async def catch_up(self, backend: Backend, project: str, state: State) -> None:
        keys, seen = Layout(project), self._seen.get(project)
        if seen is None or seen.origin != state.origin:
            self._seen.pop(project, None)
            changed = {entry.path for entry in await read_entries(backend, keys)}
            changed.update(await in_thread(self._words.paths_in, project))
        else:
            after, count = newest_first(keys.log, state.rows + 1), max(0, state.rows - seen.rows)
            changed = {r.path async for _, r in read_named(backend, keys.log, Change, after, count)}
        pages: dict[str, tuple[Entry, str] | None] = {}
        size = 0
        while changed:
            path = changed.pop()
            pages[path] = page = await _read(backend, keys, path)
            size += len(page[1]) if page else 0
            if size > _BATCH_CHARS or not changed:
                await in_thread(self._update, project, pages)
                await trio.lowlevel.checkpoint()
                pages, size = {}, 0
        if state.rows:
            self._seen[project] = state

    def _update(self, project: str, pages: dict[str, tuple[Entry, str] | None]) -> None:
        gone, added = self._words.update(project, pages)
        for id in gone:
            self.note_removed(id)
        for id in added:
            self.note_written(id)

    def text_of(self, id: int) -> str:
        title, body = self._words.texts_of(id)
        return body if title in body[: 2 * len(title) + 10] else f"{title}\n{body}"

    def source_of(self, id: int) -> Source:
        page = self._words.pages[id]
        return Source(Layout(page.project).vectors(page.path), page.version)

    async def keep(self, system: JobContext, vectors: dict[int, KeptVectors]) -> None:
        by_project: dict[str, dict[str, KeptVectors]] = {}
        for id, kept in vectors.items():
            page = self._words.pages[id]
            by_project.setdefault(page.project, {})[page.path] = kept
        for project, by_path in by_project.items():
            await system.call(_KeepVectors(project, by_path))

    async def search(
        self, system: JobContext, query: str, projects: set[str], limit: int, *, uses_meaning: bool
    ) -> list[Hit]:
        words = self._words

        def is_in_projects(id: int) -> bool:
            return words.pages[id].project in projects

        found = await in_thread(words.search, query, is_in_projects, limit)
        is_wanted = found.scores.__contains__ if found.scores else is_in_projects
        uses_meaning &= len(found.scores) != 1
        asked = Question(query, limit, is_wanted, lambda: found, uses_meaning, _STRICTNESS)
        best = (await self.rank(system, asked))[:limit]
        if found.scores:
            return await in_thread(words.hits_of, query, found, [each.id for each in best])
        return await in_thread(lambda: [words.hit_at(r.id, self.passage_of(r)) for r in best])


async def _read(backend: Backend, keys: Layout, path: str) -> tuple[Entry, str] | None:
    """If it changes meanwhile, the log says so at the next search."""
    if (text := await backend.get(keys.page(path))) is None:
        return None
    entry = read_record(keys.page(path), text, Entry)
    content = await backend.get(key := keys.content(entry.version))
    return None if content is None else (entry, read_record(key, content, str))


@step("page_search", writes=True)
class _KeepVectors(ForProject[None]):
    vetted = True

    project: str
    vectors: dict[str, KeptVectors]

    async def apply(self, project: Project) -> None:
        for path, kept in self.vectors.items():
            if (entry := await project.entry(path)) and entry.version == kept.source:
                project.rows.save(project.keys.vectors(path), kept)


@dataclass(frozen=True)
class Hits:
    hits: list[Hit]
    truncated: bool


@operation("page_search", "read-only")
class Search(Operation[Hits]):
    """The pages that have all of the words or their starts, best first, in `projects` or all.

    A model helps to rank them, and if there are none it gives those that are near in meaning. Not
    so with `words_only`, or a quoted phrase.
    """

    query: Text
    projects: Sequence[str] | None = None
    limit: int = HITS
    words_only: bool = False

    async def perform(self, system: JobContext) -> Hits:
        backend, limit = system.backend, max(1, min(self.limit, HITS_MAX))
        is_plain = '"' not in self.query and any(map(str.isalnum, self.query))
        async with running_node(system).indexes.using(None, "pages", _PageIndex) as index:
            if self.projects is None:
                states = {name: state async for name, state in read_named(backend, STATES, State)}
            else:
                states = {name: await read_state(backend, Layout(name)) for name in self.projects}
            for name, state in states.items():
                await index.catch_up(backend, name, state)
            present = {name for name, state in states.items() if state.rows}
            uses_meaning = bool(present) and is_plain and not self.words_only
            hits = await index.search(
                system, self.query, present, limit + 1, uses_meaning=uses_meaning
            )
        return Hits(hits[:limit], len(hits) > limit)
