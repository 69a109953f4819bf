"""Reading pages, their lists and their history. An unknown project reads as an empty one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import operation
from perdure.actors.core.records import Text
from perdure.actors.pages.layout import newest_first
from perdure.actors.pages.links import Target, stem
from perdure.actors.pages.paths import ROOT, normalize, page_path
from perdure.actors.pages.project import AboutLinks, ForProject, Project
from perdure.actors.pages.records import ABSENT, Change, Child, Entry, History, Page, Version
from perdure.persist.errors import NotFound

T = TypeVar("T")

LISTING_MAX = 500
HISTORY_ROWS = 50
HISTORY_ROWS_MAX = 200


async def some(
    project: Project, prefix: str, as_type: type[T], after: str | None, limit: int, most: int
) -> tuple[list[T], bool]:
    """Up to `limit` records, within 1 to `most`, and whether there are more."""
    limit = max(1, min(limit, most))
    found = await project.rows.scan(prefix, after=after, limit=limit + 1)
    return [read_record(key, text, as_type) for key, text in found[:limit]], len(found) > limit


async def with_status(project: Project, change: Change) -> Version:
    key = project.keys.kept(change.path, change.version or ABSENT)
    kept = await project.rows.load(key, int)
    current = kept == change.id == (await project.track(change.path)).newest
    return Version(**vars(change), kept=bool(kept), current=current)


@operation("page_get", "read-only")
class Get(ForProject[Page]):
    """Read a page, or one of its own earlier versions."""

    project: str
    path: Text
    version: str | None = None

    async def apply(self, project: Project) -> Page:
        path = page_path(self.path)
        entry = await (project.entry if self.version else project.require)(path)
        version = self.version or (entry.version if entry else "")
        write = await project.kept_write(path, version)
        return Page(
            path=path,
            content=await project.content(version),
            version=version,
            size_bytes=write.size_bytes or 0,
            actor=write.actor,
            at=write.at,
            current=entry is not None and entry.version == version,
        )


@operation("page_info", "read-only")
class GetInfo(AboutLinks[Entry]):
    """A page's title, frontmatter, trust and links."""

    project: str
    path: Text

    async def answer(self, project: Project) -> Entry:
        return await project.resolved(await project.require(page_path(self.path)))


@dataclass(frozen=True)
class Listing:
    entries: list[Child]
    truncated: bool


@operation("page_list", "read-only")
class List(ForProject[Listing]):
    """What one directory holds, by name. If it is `truncated`, go on `after` the last path."""

    project: str
    path: Text = ROOT
    after: Text | None = None
    limit: int = LISTING_MAX

    async def apply(self, project: Project) -> Listing:
        if (path := normalize(self.path)) != ROOT:
            if (child := await project.rows.load(project.keys.child(path), Child)) is None:
                raise NotFound(f"the project {project.name!r} has no directory {path}")
            if child.type == "file":
                return Listing([child], False)
        after = self.after and project.keys.child(page_path(self.after))
        prefix = project.keys.children(path)
        return Listing(*await some(project, prefix, Child, after, self.limit, LISTING_MAX))


@dataclass(frozen=True)
class Tree:
    entries: list[Entry]
    truncated: bool


@operation("page_tree", "read-only")
class ListTree(AboutLinks[Tree]):
    """Every page under a directory. If it is `truncated`, go on `after` the last path."""

    project: str
    path: Text = ROOT
    after: Text | None = None
    limit: int = LISTING_MAX

    async def answer(self, project: Project) -> Tree:
        if (path := normalize(self.path)) != ROOT and (entry := await project.entry(path)):
            return Tree([await project.resolved(entry)], False)
        after = self.after and project.keys.page(page_path(self.after))
        prefix = project.keys.page(path) + "/"
        entries, more = await some(project, prefix, Entry, after, self.limit, LISTING_MAX)
        return Tree([await project.resolved(entry) for entry in entries], more)


@operation("page_deleted", "read-only")
class ListDeleted(ForProject[list[Change]]):
    """The deleted pages that can be restored, by path, each with the version that it last had."""

    project: str
    after: Text | None = None
    limit: int = LISTING_MAX

    async def apply(self, project: Project) -> list[Change]:
        after = self.after and project.keys.deleted(page_path(self.after))
        return (
            await some(project, project.keys.deleted(), Change, after, self.limit, LISTING_MAX)
        )[0]


@operation("page_history", "read-only")
class GetHistory(ForProject[History]):
    """The writes to one path, newest first, 200 at most. `before` is a row's id."""

    project: str
    path: Text
    before: int | None = None
    limit: int = HISTORY_ROWS

    async def apply(self, project: Project) -> History:
        prefix = project.keys.history(path := page_path(self.path))
        after = None if self.before is None else newest_first(prefix, self.before)
        rows, more = await some(project, prefix, Change, after, self.limit, HISTORY_ROWS_MAX)
        entry = await project.entry(path)
        return History(
            current_version=entry.version if entry else None,
            versions=[await with_status(project, row) for row in rows],
            total=(await project.track(path)).rows,
            next_before=rows[-1].id if more else None,
        )


@dataclass(frozen=True)
class Backlink:
    path: str
    title: str


@operation("page_backlinks", "read-only")
class ListBacklinks(AboutLinks[list[Backlink]]):
    """The pages that link to a path. If there are `limit`, go on `after` the last."""

    project: str
    path: Text
    after: Text | None = None
    limit: int = LISTING_MAX

    async def answer(self, project: Project) -> list[Backlink]:
        path, last = page_path(self.path), self.after and page_path(self.after)
        name, limit = stem(path), max(1, min(self.limit, LISTING_MAX))
        found, more = list[Backlink](), True
        while more:
            after = last and project.keys.link(name, last)
            sources, more = await some(
                project, project.keys.link(name), str, after, LISTING_MAX, LISTING_MAX
            )
            for last in sources:
                entry = await project.require(last)
                alike = [link for link in entry.links if stem(link) == name]
                if any(t.path == path for t in (await project.places()).targets(last, alike)):
                    found.append(Backlink(last, entry.title))
                if len(found) == limit:
                    return found
        return found


@operation("page_resolve", "read-only", internal=True)
class Resolve(AboutLinks[dict[str, Target]]):
    """Where some links of a page lead, or else all that are stored for it, by their forms."""

    project: str
    path: Text
    links: Sequence[Text] | None = None

    async def answer(self, project: Project) -> dict[str, Target]:
        path, places = page_path(self.path), await project.places()
        links = (await project.require(path)).links if self.links is None else self.links
        return {link: places.resolve(path, link) for link in links}
