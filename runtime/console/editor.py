"""Writing a page. Whatever goes wrong with a save, the reply holds the text that was typed.

Going Back, a browser fetches a form anew and puts the typed text into it. So the version that
guards a save comes from the address or from what was posted, and is never the one of the moment.
"""

from dataclasses import dataclass, replace
from typing import Any

from anyio import to_thread
from starlette.responses import RedirectResponse, Response

from perdure.actors.pages import paths
from perdure.actors.pages.browsing import Get
from perdure.actors.pages.records import ABSENT, Page
from perdure.actors.pages.writing import Put
from perdure.console.lines import DIFF_ROWS, diff, with_line_ends_of
from perdure.console.offload import offload
from perdure.console.request import ConsoleRequest, Handlers
from perdure.console.urls import url
from perdure.console.wiki import page_of, project_typed
from perdure.links.wire import STATUS_OF
from perdure.persist.errors import Conflict, Error, Invalid, NotFound

_BETWEEN_TEXTS = "\n\n* * *\n\n"


@dataclass(frozen=True)
class _Draft:
    project: str
    path: str
    content: str = ""
    # The version that it began from, which guards the save.
    read: str = ABSENT
    # What was typed before each "Reload theirs". It stays with the form until a save succeeds.
    aside: str = ""

    def of(self, page: Page | None) -> "_Draft":
        if page is None:
            return replace(self, content="", read=ABSENT)
        return replace(self, path=page.path, content=page.content, read=page.version)


def _show(request: ConsoleRequest, draft: _Draft, status: int = 200, **values: Any) -> Response:
    values = dict.fromkeys(("problem", "conflict", "theirs", "rows", "taken", "stale")) | values
    posted = bool(request.form)
    return request.show("editor", status, draft=draft, rows_max=DIFF_ROWS, posted=posted, **values)


async def _page(request: ConsoleRequest, draft: _Draft, version: str | None = None) -> Page | None:
    try:
        return await request.call(Get(draft.project, draft.path, version))
    except NotFound:
        return None


async def _as_read(request: ConsoleRequest, draft: _Draft) -> Response:
    """The editor on the version that was read. If that is forgotten, it still guards the save."""
    if draft.read == ABSENT:
        return _show(request, draft.of(None))
    page = await _page(request, draft, draft.read) or await _page(request, draft)
    stale = page is None or not page.current or page.version != draft.read
    return _show(request, replace(draft.of(page), read=draft.read), stale=stale)


async def edit(request: ConsoleRequest) -> Response:
    request.require("page_put")
    draft = _Draft(*page_of(request))
    if read := request.get("read"):
        return await _as_read(request, replace(draft, read=read))
    read = draft.of(await _page(request, draft)).read
    address = url("/page/edit", project=draft.project, path=draft.path, read=read)
    return RedirectResponse(address, 303)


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
    page = await _page(request, draft)
    content = await to_thread.run_sync(with_line_ends_of, draft.of(page).content, draft.content)
    address = url("/page", project=draft.project, path=paths.page_path(draft.path))
    if page is not None and page.content == content:
        return request.done("The page has this text already.", address)
    try:
        written = await request.call(Put(draft.project, draft.path, content, if_version=draft.read))
    except Conflict:
        page = await _page(request, draft)
        if draft.of(page).read == draft.read:
            # Not another writer, but a directory or a page in the way of the path.
            raise
        if page is not None and "path" in request.form:
            return _show(request, draft, 409, taken=page)
        return await _conflict(request, replace(draft, content=content), page)
    return request.done(" ".join(["Saved.", *written.warnings]), address)


async def save(request: ConsoleRequest) -> Response:
    request.require("page_put")
    # A new page's place is typed in. That of any other is in the address, which keeps it exact.
    project, path = (request.get(name) or request.field(name) for name in ("project", "path"))
    texts = request.field("content"), request.field("read"), request.form.get("aside", "")
    draft = _Draft(project, path, *texts)
    try:
        if request.get("project") is None:
            draft = replace(draft, project=await project_typed(request), path=path.strip())
        if "theirs" in request.form:
            aside = _BETWEEN_TEXTS.join(filter(None, (draft.content, draft.aside)))
            return await _as_read(request, replace(draft, aside=aside))
        return await _write(request, draft)
    except Error as error:
        return _show(request, draft, STATUS_OF.get(type(error), 500), problem=error)


HANDLERS: Handlers = {
    ("GET", "/page/new"): new,
    ("GET", "/page/edit"): edit,
    ("POST", "/page/edit"): save,
}
