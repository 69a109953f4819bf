"""Writing a page. Whatever goes wrong with a save, the reply holds the text that was typed."""

from dataclasses import dataclass, replace
from typing import Any

from anyio import to_thread
from starlette.responses import Response

from perdure.actors.pages import paths
from perdure.actors.pages.browsing import Get
from perdure.actors.pages.records import ABSENT, Page
from perdure.actors.pages.writing import Put
from perdure.console.lines import DIFF_ROWS, diff, with_line_ends_of
from perdure.console.offload import offload
from perdure.console.request import Handlers, Visit
from perdure.console.urls import url
from perdure.links.wire import STATUS_OF
from perdure.persist.errors import Conflict, Error, Invalid, NotFound


@dataclass(frozen=True)
class _Draft:
    project: str
    path: str
    content: str = ""
    # The version that it began from, which guards the save.
    read: str = ABSENT

    def of(self, page: Page | None) -> "_Draft":
        if page is None:
            return _Draft(self.project, self.path)
        return _Draft(self.project, page.path, page.content, page.version)


def _show(visit: Visit, draft: _Draft, status: int = 200, **values: Any) -> Response:
    unset = dict.fromkeys(("problem", "conflict", "theirs", "rows", "typed"))
    return visit.show("editor", status, draft=draft, rows_max=DIFF_ROWS, **unset | values)


async def _current(visit: Visit, draft: _Draft) -> Page | None:
    try:
        return await visit.call(Get(draft.project, draft.path))
    except NotFound:
        return None


async def edit(visit: Visit) -> Response:
    visit.require("page_put")
    draft = _Draft(visit["project"], paths.page_path(visit["path"]))
    return _show(visit, draft.of(await _current(visit, draft)))


async def new(visit: Visit) -> Response:
    visit.require("page_put")
    directory = paths.normalize(visit.get("path") or paths.ROOT)
    return _show(visit, _Draft(visit.get("project") or "", directory + "/"))


async def _conflict(visit: Visit, draft: _Draft, theirs: Page | None) -> Response:
    """The form now has their version, so that "Keep mine" replaces that one and no later."""
    seen = draft.of(theirs)
    rows = await offload(diff, seen.content, draft.content)
    mine = replace(seen, content=draft.content)
    return _show(visit, mine, 409, conflict=True, theirs=theirs, rows=rows)


async def _write(visit: Visit, draft: _Draft) -> Response:
    if not draft.content.replace("\ufeff", "").strip():
        raise Invalid("a blank page cannot be saved")
    if not draft.project:
        raise Invalid("a page needs a project")
    page = await _current(visit, draft)
    content = await to_thread.run_sync(with_line_ends_of, draft.of(page).content, draft.content)
    address = url("/page", project=draft.project, path=paths.page_path(draft.path))
    if page is not None and page.content == content:
        return visit.done("The page has this text already.", address)
    try:
        written = await visit.call(Put(draft.project, draft.path, content, if_version=draft.read))
    except Conflict:
        page = await _current(visit, draft)
        if draft.of(page).read == draft.read:
            # Not another writer, but a directory or a page in the way of the path.
            raise
        return await _conflict(visit, replace(draft, content=content), page)
    return visit.done(" ".join(["Saved.", *written.warnings]), address)


async def save(visit: Visit) -> Response:
    visit.require("page_put")
    # A new page's place is typed in. That of any other is in the address, which keeps it exact.
    project, path = (visit.get(name) or visit.field(name) for name in ("project", "path"))
    draft = _Draft(project, path, visit.field("content"), visit.field("read"))
    try:
        if "theirs" in visit.form:
            return _show(visit, draft.of(await _current(visit, draft)), typed=draft.content)
        return await _write(visit, draft)
    except Error as error:
        return _show(visit, draft, STATUS_OF.get(type(error), 500), problem=error)


HANDLERS: Handlers = {
    ("GET", "/page/new"): new,
    ("GET", "/page/edit"): edit,
    ("POST", "/page/edit"): save,
}
