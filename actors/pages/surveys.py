"""What takes a look at a whole project. It reads synced rows only, so writes go on meanwhile."""

import datetime as dt
import time
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.core.operation import Forward, Operation, operation, step
from perdure.actors.core.records import Text
from perdure.actors.pages import paths, reading
from perdure.actors.pages.browsing import HISTORY_ROWS, HISTORY_ROWS_MAX
from perdure.actors.pages.layout import STATES, Layout, State, newest_first
from perdure.actors.pages.links import Places
from perdure.actors.pages.project import AboutLinks, Project, broken_link
from perdure.actors.pages.records import Change, Entry, Finding
from perdure.persist.backend import Backend


async def read_state(backend: Backend, keys: Layout) -> State:
    text = await backend.get(keys.state)
    return (
        read_record(keys.state, text, State) if text else State(origin="", edition=reading.EDITION)
    )


async def read_entries(backend: Backend, keys: Layout) -> list[Entry]:
    return [entry async for _, entry in read_named(backend, keys.page(paths.ROOT) + "/", Entry)]


@dataclass(frozen=True)
class ProjectInfo:
    name: str
    changes: int
    bytes_used: int


@operation("project_list", "read-only", command="pages projects")
class ListProjects(Operation[list[ProjectInfo]]):
    """List the projects, or those of them that are in `projects`."""

    projects: Sequence[str] | None = None

    async def perform(self, system: JobContext) -> list[ProjectInfo]:
        return [
            ProjectInfo(name, state.rows, state.bytes_used)
            async for name, state in read_named(system.backend, STATES, State)
            if self.projects is None or name in self.projects
        ]


@dataclass(frozen=True)
class Log:
    rows: list[Change]
    total: int
    next_before: int | None


@operation("page_log", "read-only")
class ReadLog(Operation[Log]):
    """A project's writes, newest first, 200 at most. With a filter, counting reads them all."""

    project: str
    path: Text | None = None
    prefix: Text | None = None
    by: str | None = None
    op: str | None = None
    before: int | None = None
    limit: int = HISTORY_ROWS

    async def perform(self, system: JobContext) -> Log:
        keys, backend = Layout(self.project), system.backend
        limit = max(1, min(self.limit, HISTORY_ROWS_MAX))
        source = keys.history(paths.page_path(self.path)) if self.path else keys.log
        if not (self.path or self.prefix or self.by or self.op):
            after = None if self.before is None else newest_first(source, self.before)
            rows = [row async for _, row in read_named(backend, source, Change, after, limit + 1)]
            total = (await read_state(backend, keys)).rows
        else:
            under, rows, total = paths.normalize(self.prefix or paths.ROOT) + "/", [], 0
            async for _, row in read_named(backend, source, Change):
                wanted = self.by in (None, row.actor) and self.op in (None, row.op)
                if wanted and (row.path + "/").startswith(under):
                    total += 1
                    if len(rows) <= limit and (self.before is None or row.id < self.before):
                        rows.append(row)
        return Log(rows[:limit], total, rows[limit - 1].id if len(rows) > limit else None)


def is_stale(entry: Entry, now: float) -> bool:
    try:
        moment = dt.datetime.fromisoformat(entry.frontmatter.stale_after or "")
    except ValueError:
        return False
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC) < dt.datetime.fromtimestamp(now, dt.UTC)


@dataclass(frozen=True, kw_only=True)
class Stats:
    """A page needs review if it is stale, or was edited since its last."""

    pages: int
    bytes: int
    unverified: int
    stale: int
    needs_review: int
    last_change_at: float | None
    last_change_by: str | None
    bytes_used: int
    quota: int


@operation("page_stats", "read-only")
class GetStats(Operation[Stats]):
    """Count a project's pages, and the bytes that it uses with its kept versions."""

    project: str

    async def perform(self, system: JobContext) -> Stats:
        keys, now = Layout(self.project), system.node.now() if system.node else time.time()
        entries = await read_entries(system.backend, keys)
        newest = [row async for _, row in read_named(system.backend, keys.log, Change, limit=1)]
        return Stats(
            pages=len(entries),
            bytes=sum(entry.size_bytes for entry in entries),
            unverified=sum(entry.trust == "unverified" for entry in entries),
            stale=sum(is_stale(entry, now) for entry in entries),
            needs_review=sum(e.trust == "edited_since_review" or is_stale(e, now) for e in entries),
            last_change_at=newest[0].at if newest else None,
            last_change_by=newest[0].actor if newest else None,
            bytes_used=(await read_state(system.backend, keys)).bytes_used,
            quota=system.limits.project_quota,
        )


def lint(entries: list[Entry]) -> list[Finding]:
    places = Places(entry.path for entry in entries)
    targets = {entry.path: places.targets(entry.path, entry.links) for entry in entries}
    links = {path: {target.path for target in found} for path, found in targets.items()}
    linked = set().union(*links.values())
    findings = [
        Finding(code, path, f"there is no page {path}")
        for code, path in (("missing_index", paths.INDEX), ("missing_log", paths.LOG))
        if entries and path not in links
    ]
    for entry in entries:
        path = entry.path
        findings += entry.findings
        findings += [broken_link(path, each.path) for each in targets[path] if not each.exists]
        if paths.name_of(path) == "index.md" or path == paths.LOG:
            continue
        if path not in linked:
            findings.append(Finding("orphan_page", path, "no page links to it"))
        index = paths.parent(path) + "/index.md"
        if (index := index if index in links else paths.INDEX) in links and path not in links[
            index
        ]:
            findings.append(Finding("missing_index_entry", path, f"{index} does not link to it"))
    return findings


@operation("page_lint", "read-only")
class Lint(Operation[list[Finding]]):
    """Check a project's pages, each by itself and all together."""

    project: str

    async def perform(self, system: JobContext) -> list[Finding] | Forward:
        keys = Layout(self.project)
        if (await read_state(system.backend, keys)).edition < reading.EDITION:
            return Forward(_LintAfresh(self.project))
        return lint(await read_entries(system.backend, keys))


@step("page_lint")
class _LintAfresh(AboutLinks[list[Finding]]):
    """The entries that were just read again are not synced yet, so only the actor sees them."""

    project: str

    async def answer(self, project: Project) -> list[Finding]:
        rows = await project.rows.scan(project.keys.page(paths.ROOT) + "/")
        return lint([read_record(key, text, Entry) for key, text in rows])
