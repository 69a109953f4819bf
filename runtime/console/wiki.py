"""Finding and reading pages."""

import re
import time
import unicodedata
from contextlib import suppress

from starlette.responses import RedirectResponse, Response

from perdure.actors.core.checks import ITEMS_MAX
from perdure.actors.pages import frontmatter, paths
from perdure.actors.pages.browsing import (
    Get,
    GetHistory,
    GetInfo,
    List,
    ListBacklinks,
    ListDeleted,
    Resolve,
)
from perdure.actors.pages.reading import LINKS_MAX
from perdure.actors.pages.records import Child, Entry
from perdure.actors.pages.search import HITS_MAX, Search
from perdure.actors.pages.surveys import GetStats, Lint, ListProjects, ReadLog, is_stale
from perdure.actors.pages.writing import Review
from perdure.console.markup import link_forms, to_html
from perdure.console.offload import offload
from perdure.console.request import ASKED, ConsoleRequest, Handlers
from perdure.console.urls import url
from perdure.persist.errors import Conflict, Invalid, NotFound


def page_of(request: ConsoleRequest) -> tuple[str, str]:
    return request["project"], paths.page_path(request["path"])


async def project_typed(request: ConsoleRequest) -> str:
    """Phones add a space after a word. It counts only if a project has that very name."""
    typed = request.field("project")
    if await request.call(ListProjects([typed])):
        return typed
    if not typed.strip():
        raise Invalid("a page needs a project")
    return typed.strip()


async def projects(request: ConsoleRequest) -> Response:
    return request.show("projects", paged=request.part_of(await request.call(ListProjects())))


async def _entry_of(request: ConsoleRequest, project: str, child: Child) -> Entry | None:
    with suppress(NotFound):
        if child.type == "file":
            return await request.call(GetInfo(project, child.path))
    return None


def _as_people_sort(child: Child) -> tuple[bool, list[str | int]]:
    """Folders first, whatever the case or the accents, and 2 before 10."""
    name = unicodedata.normalize("NFKD", paths.name_of(child.path).casefold()).removesuffix(".md")
    parts = re.split(r"([0-9]+)", "".join(c for c in name if not unicodedata.combining(c)))
    return child.type != "dir", [int(part) if n % 2 else part for n, part in enumerate(parts)]


async def _children(request: ConsoleRequest, project: str, path: str) -> list[Child]:
    found: list[Child] = []
    while True:
        listing = await request.call(List(project, path, found[-1].path if found else None))
        found += listing.entries
        if not listing.truncated:
            return sorted(found, key=_as_people_sort)


async def tree(request: ConsoleRequest) -> Response:
    project, path = request["project"], paths.normalize(request.get("path") or paths.ROOT)
    paged = request.part_of(await _children(request, project, path))
    entries = {child.path: await _entry_of(request, project, child) for child in paged.rows}
    # Counting reads every page's entry, so only the project's first screen does it.
    is_top = path == paths.ROOT and paged.first is None
    stats = await request.call(GetStats(project)) if is_top else None
    return request.show(
        "tree", project=project, path=path, paged=paged, entries=entries, stats=stats
    )


async def changes(request: ConsoleRequest) -> Response:
    log = await request.call(
        ReadLog(request["project"], before=request.number("before"), limit=ASKED)
    )
    paged = request.by_cursor(log.rows, lambda change: change.id, "before")
    return request.show("changes", project=request["project"], paged=paged)


async def lint(request: ConsoleRequest) -> Response:
    findings = await request.call(Lint(request["project"]))
    return request.show("lint", project=request["project"], paged=request.part_of(findings))


async def deleted(request: ConsoleRequest) -> Response:
    found = await request.call(ListDeleted(request["project"], request.get("after"), ASKED))
    paged = request.by_cursor(found, lambda change: change.path)
    return request.show("deleted", project=request["project"], paged=paged)


async def search(request: ConsoleRequest) -> Response:
    project, words = request.get("project"), request.get("q") or ""
    found = await request.call(Search(words, None if project is None else [project], HITS_MAX))
    paged = request.part_of(found.hits)
    return request.show("search", project=project, words=words, found=found, paged=paged)


async def _no_page(request: ConsoleRequest, project: str, path: str) -> Response:
    """A link may lead to a directory, to a deleted page, or to one that is yet to be written."""
    with suppress(NotFound):
        await request.call(List(project, path, limit=1))
        return RedirectResponse(url("/project", project=project, path=path), 303)
    history = await request.call(GetHistory(project, path, limit=1))
    return request.show("no_page", 404, project=project, path=path, has_history=history.total > 0)


async def _html(
    request: ConsoleRequest, project: str, path: str, body: str, *, current: bool
) -> str | None:
    found = await request.call(Resolve(project, path)) if current else None
    # Only the present version's links are stored, and only so many.
    if found is None or len(found) >= LINKS_MAX:
        if (links := await offload(link_forms, path, body)) is None:
            return None
        found = await request.call(Resolve(project, path, links[:ITEMS_MAX]))
    targets = {link: (target.path, target.exists) for link, target in found.items()}
    return await offload(to_html, project, path, body, targets)


async def reader(request: ConsoleRequest) -> Response:
    project, path, version = (
        request["project"],
        paths.normalize(request["path"]),
        request.get("version"),
    )
    if path == paths.ROOT:
        return RedirectResponse(url("/project", project=project), 303)
    try:
        page = await request.call(Get(project, path, version))
    except NotFound:
        if version:
            raise
        return await _no_page(request, project, path)
    entry = await request.call(GetInfo(project, path)) if page.current else None
    backlinks = await request.call(ListBacklinks(project, path, request.get("after"), ASKED))
    [newest] = (await request.call(GetHistory(project, path, limit=1))).versions
    yaml, body = frontmatter.split(page.content)
    return request.show(
        "page",
        project=project,
        path=path,
        page=page,
        entry=entry,
        done=newest.summary if page.current and newest.op == "kb.revert" else "written",
        stale=entry is not None and is_stale(entry, time.time()),
        yaml=yaml,
        body=body,
        html=await _html(request, project, path, body, current=page.current),
        backlinks=request.by_cursor(backlinks, lambda link: link.path),
    )


async def review(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    try:
        await request.call(Review(project, path, if_version=request["read"]))
    except Conflict:
        raise Conflict("the page changed after you opened it; read it again first") from None
    return request.done("Marked as reviewed.", url("/page", project=project, path=path))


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
