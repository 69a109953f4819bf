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
from perdure.console.request import ConsoleRequest, Handlers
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


def _show(request: ConsoleRequest, draft: _Draft, status: int = 200, **values: Any) -> Response:
    unset = dict.fromkeys(("problem", "conflict", "theirs", "rows", "typed"))
    return request.show("editor", status, draft=draft, rows_max=DIFF_ROWS, **unset | values)


async def _current(request: ConsoleRequest, draft: _Draft) -> Page | None:
    try:
        return await request.call(Get(draft.project, draft.path))
    except NotFound:
        return None


async def edit(request: ConsoleRequest) -> Response:
    request.require("page_put")
    draft = _Draft(request["project"], paths.page_path(request["path"]))
    return _show(request, draft.of(await _current(request, draft)))


async def new(request: ConsoleRequest) -> Response:
    request.require("page_put")
    directory = paths.normalize(request.get("path") or paths.ROOT)
    return _show(request, _Draft(request.get("project") or "", directory + "/"))


async def _conflict(request: ConsoleRequest, draft: _Draft, theirs: Page | None) -> Response:
    """The form now has their version, so that "Keep mine" replaces that one and no later."""
    seen = draft.of(theirs)
    rows = await offload(diff, seen.content, draft.content)
    mine = replace(seen, content=draft.content)
    return _show(request, mine, 409, conflict=True, theirs=theirs, rows=rows)


async def _write(request: ConsoleRequest, draft: _Draft) -> Response:
    if not draft.content.replace("\ufeff", "").strip():
        raise Invalid("a blank page cannot be saved")
    if not draft.project:
        raise Invalid("a page needs a project")
    page = await _current(request, draft)
    content = await to_thread.run_sync(with_line_ends_of, draft.of(page).content, draft.content)
    address = url("/page", project=draft.project, path=paths.page_path(draft.path))
    if page is not None and page.content == content:
        return request.done("The page has this text already.", address)
    try:
        written = await request.call(Put(draft.project, draft.path, content, if_version=draft.read))
    except Conflict:
        page = await _current(request, draft)
        if draft.of(page).read == draft.read:
            # Not another writer, but a directory or a page in the way of the path.
            raise
        return await _conflict(request, replace(draft, content=content), page)
    return request.done(" ".join(["Saved.", *written.warnings]), address)


async def save(request: ConsoleRequest) -> Response:
    request.require("page_put")
    # A new page's place is typed in. That of any other is in the address, which keeps it exact.
    project, path = (request.get(name) or request.field(name) for name in ("project", "path"))
    draft = _Draft(project, path, request.field("content"), request.field("read"))
    try:
        if "theirs" in request.form:
            return _show(request, draft.of(await _current(request, draft)), typed=draft.content)
        return await _write(request, draft)
    except Error as error:
        return _show(request, draft, STATUS_OF.get(type(error), 500), problem=error)


HANDLERS: Handlers = {
    ("GET", "/page/new"): new,
    ("GET", "/page/edit"): edit,
    ("POST", "/page/edit"): save,
}
