"""Finding and reading pages."""

import time
from contextlib import suppress

from starlette.responses import RedirectResponse, Response

from perdure.actors.pages import frontmatter, paths
from perdure.actors.pages.browsing import Get, GetHistory, GetInfo, List, ListBacklinks, ListDeleted
from perdure.actors.pages.records import Child, Entry
from perdure.actors.pages.search import HITS_MAX, Search
from perdure.actors.pages.surveys import GetStats, Lint, ListProjects, ReadLog, is_stale
from perdure.actors.pages.writing import Review
from perdure.console.markup import to_html
from perdure.console.offload import offload
from perdure.console.request import ASKED, Handlers, Visit
from perdure.console.urls import url
from perdure.persist.errors import Conflict, NotFound


def page_of(visit: Visit) -> tuple[str, str]:
    return visit["project"], paths.page_path(visit["path"])


async def projects(visit: Visit) -> Response:
    return visit.show("projects", paged=visit.part_of(await visit.call(ListProjects())))


async def _entry_of(visit: Visit, project: str, child: Child) -> Entry | None:
    with suppress(NotFound):
        if child.type == "file":
            return await visit.call(GetInfo(project, child.path))
    return None


async def tree(visit: Visit) -> Response:
    project, path = visit["project"], paths.normalize(visit.get("path") or paths.ROOT)
    listing = await visit.call(List(project, path, visit.get("after"), ASKED))
    paged = visit.by_cursor(listing.entries, lambda child: child.path)
    entries = {child.path: await _entry_of(visit, project, child) for child in paged.rows}
    # Counting reads every page's entry, so only the project's first screen does it.
    is_top = path == paths.ROOT and paged.first is None
    stats = await visit.call(GetStats(project)) if is_top else None
    return visit.show("tree", project=project, path=path, paged=paged, entries=entries, stats=stats)


async def changes(visit: Visit) -> Response:
    log = await visit.call(ReadLog(visit["project"], before=visit.number("before"), limit=ASKED))
    paged = visit.by_cursor(log.rows, lambda change: change.id, "before")
    return visit.show("changes", project=visit["project"], paged=paged)


async def lint(visit: Visit) -> Response:
    findings = await visit.call(Lint(visit["project"]))
    return visit.show("lint", project=visit["project"], paged=visit.part_of(findings))


async def deleted(visit: Visit) -> Response:
    found = await visit.call(ListDeleted(visit["project"], visit.get("after"), ASKED))
    paged = visit.by_cursor(found, lambda change: change.path)
    return visit.show("deleted", project=visit["project"], paged=paged)


async def search(visit: Visit) -> Response:
    project, words = visit.get("project"), visit.get("q") or ""
    found = await visit.call(Search(words, None if project is None else [project], HITS_MAX))
    paged = visit.part_of(found.hits)
    return visit.show("search", project=project, words=words, found=found, paged=paged)


async def _no_page(visit: Visit, project: str, path: str) -> Response:
    """A link may lead to a directory, to a deleted page, or to one that is yet to be written."""
    with suppress(NotFound):
        await visit.call(List(project, path, limit=1))
        return RedirectResponse(url("/project", project=project, path=path), 303)
    history = await visit.call(GetHistory(project, path, limit=1))
    return visit.show("no_page", 404, project=project, path=path, has_history=history.total > 0)


async def reader(visit: Visit) -> Response:
    project, path, version = visit["project"], paths.normalize(visit["path"]), visit.get("version")
    if path == paths.ROOT:
        return RedirectResponse(url("/project", project=project), 303)
    try:
        page = await visit.call(Get(project, path, version))
    except NotFound:
        if version:
            raise
        return await _no_page(visit, project, path)
    entry = await visit.call(GetInfo(project, path)) if page.current else None
    backlinks = await visit.call(ListBacklinks(project, path, visit.get("after"), ASKED))
    yaml, body = frontmatter.split(page.content)
    return visit.show(
        "page",
        project=project,
        path=path,
        page=page,
        entry=entry,
        stale=entry is not None and is_stale(entry, time.time()),
        yaml=yaml,
        body=body,
        html=await offload(to_html, project, path, body),
        backlinks=visit.by_cursor(backlinks, lambda link: link.path),
    )


async def review(visit: Visit) -> Response:
    project, path = page_of(visit)
    try:
        await visit.call(Review(project, path, if_version=visit["read"]))
    except Conflict:
        raise Conflict("the page changed after you opened it; read it again first") from None
    return visit.done("Marked as reviewed.", url("/page", project=project, path=path))


HANDLERS: Handlers = {
    ("GET", "/projects"): projects,
    ("GET", "/project"): tree,
    ("GET", "/project/changes"): changes,
    ("GET", "/project/lint"): lint,
    ("GET", "/project/deleted"): deleted,
    ("GET", "/search"): search,
    ("GET", "/page"): reader,
    ("POST", "/page/review"): review,
}
