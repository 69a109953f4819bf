"""A page's versions: listing and comparing them, going back to one, and forgetting them.

An action is guarded by `read`, the version that the page had on the screen which offered it.
Forgetting is guarded by the `newest` row, since a page may have changed and changed back.
"""

from starlette.responses import Response

from perdure.actors.pages.browsing import Get, GetHistory
from perdure.actors.pages.purging import Purge
from perdure.actors.pages.records import ABSENT
from perdure.actors.pages.writing import Delete, Revert
from perdure.console.lines import DIFF_ROWS, diff
from perdure.console.offload import offload
from perdure.console.request import ASKED, ConsoleRequest, Handlers
from perdure.console.templating import counted
from perdure.console.urls import url
from perdure.console.wiki import page_of
from perdure.persist.errors import Conflict, NotFound

_CHANGED = "the page changed meanwhile, so nothing was done; look at its history again"


def _history_url(project: str, path: str) -> str:
    return url("/page/history", project=project, path=path)


async def _newest(request: ConsoleRequest, project: str, path: str) -> int:
    rows = (await request.call(GetHistory(project, path, limit=1))).versions
    return rows[0].id if rows else 0


async def history(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    found = await request.call(GetHistory(project, path, request.number("before"), ASKED))
    paged = request.by_cursor(found.versions, lambda version: version.id, "before")
    read = found.current_version or ABSENT
    newest = await _newest(request, project, path)
    return request.show(
        "history", project=project, path=path, newest=newest, read=read, paged=paged
    )


async def compare(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    old = await request.call(Get(project, path, request["version"]))
    try:
        page = await request.call(Get(project, path))
        content, read = page.content, page.version
    except NotFound:
        content, read = "", ABSENT
    rows = await offload(diff, old.content, content, request.offset)
    paged = None if rows is None else request.by_offset(rows, DIFF_ROWS)
    return request.show("diff", project=project, path=path, old=old, read=read, paged=paged)


async def ask_to_revert(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    old = await request.call(Get(project, path, request["version"]))
    verb = "Restore" if request["read"] == ABSENT else "Revert"
    short = old.version.removeprefix("sha256:")[:8]
    effect = f"Version {short}, by {old.actor}, becomes the page. Every other version is kept."
    back = _history_url(project, path)
    return request.confirm("page_revert", f"{verb} {path}?", effect, verb, back)


async def revert(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    try:
        await request.call(Revert(project, path, request["version"], if_version=request["read"]))
    except Conflict as error:
        raise Conflict(_CHANGED if "current_version=" in str(error) else error) from None
    notice = "Restored." if request["read"] == ABSENT else "Reverted."
    return request.done(notice, url("/page", project=project, path=path))


async def ask_to_delete(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    effect = "Its history is kept, and the page can be restored from there."
    back = url("/page", project=project, path=path)
    return request.confirm("page_delete", f"Delete {path}?", effect, "Delete", back)


async def delete(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    try:
        await request.call(Delete(project, path, if_version=request["read"]))
    except Conflict:
        raise Conflict(_CHANGED) from None
    return request.done("Deleted.", _history_url(project, path))


async def ask_to_forget(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    effect = (
        f"Every earlier version of this page in the project {project} is removed for good. "
        "Its present text stays, if it has one; a deleted page can no longer be restored. "
        "The text remains in backups, and in the store's files until they are compacted."
    )
    question, back = f"Forget the history of {path}?", _history_url(project, path)
    newest = request.number("newest") or await _newest(request, project, path)
    return request.confirm("page_purge", question, effect, "Forget history", back, newest=newest)


async def forget(request: ConsoleRequest) -> Response:
    project, path = page_of(request)
    try:
        purged = await request.call(Purge(project, path, if_newest=request.number("newest")))
    except Conflict:
        raise Conflict(_CHANGED) from None
    versions = counted(purged.versions_forgotten + purged.versions_shared, "version")
    size = counted(purged.bytes_forgotten, "byte")
    notice = f"Forgot the history, which freed {versions} ({size})."
    if shared := purged.versions_shared:
        notice = (
            f"Forgot {versions}, which freed {size}. "
            f"The text of {shared:,} is still in another page's history."
        )
    return request.done(notice, _history_url(project, path))


HANDLERS: Handlers = {
    ("GET", "/page/history"): history,
    ("GET", "/page/diff"): compare,
    ("GET", "/page/revert"): ask_to_revert,
    ("POST", "/page/revert"): revert,
    ("GET", "/page/delete"): ask_to_delete,
    ("POST", "/page/delete"): delete,
    ("GET", "/page/forget"): ask_to_forget,
    ("POST", "/page/forget"): forget,
}
