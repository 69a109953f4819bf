"""agent-hub's REST routes for pages, as translations onto the operations."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from perdure.actors.core.operation import Operation
from perdure.actors.pages import browsing, purging, surveys, writing
from perdure.actors.pages.paths import ROOT
from perdure.compat.agent_hub import replies as shapes
from perdure.compat.agent_hub.problems import PROJECTS
from perdure.compat.agent_hub.replies import Shape, pick
from perdure.compat.agent_hub.requests import Asked, RawRoute
from perdure.compat.agent_hub.session_store import SessionStore
from perdure.http.access import CallersLink
from perdure.http.exchange import reply
from perdure.http.guard import require
from perdure.links.link import Link
from perdure.persist.errors import Invalid

_Answer = Callable[[Asked], Awaitable[Any]]


@dataclass(kw_only=True)
class _Listing:
    prefix: str = ROOT
    after: str | None = None
    limit: int = browsing.LISTING_MAX
    meta: bool = False


@dataclass(kw_only=True)
class _Reading:
    version: str | None = None


@dataclass(kw_only=True)
class _Guarded:
    if_version: str | None = None


@dataclass(kw_only=True)
class _Putting(_Guarded):
    content: str


@dataclass(kw_only=True)
class _Reverting(_Guarded):
    version: str


@dataclass(kw_only=True)
class _Promoting(_Guarded):
    from_path: str
    to_path: str
    from_session_id: str | None = None
    type: str | None = None
    title: str | None = None
    description: str | None = None
    tags: Sequence[str] = ()


@dataclass(kw_only=True)
class _OfPage:
    path: str


@dataclass(kw_only=True)
class _Rows:
    before: int | None = None
    limit: int = browsing.HISTORY_ROWS


@dataclass(kw_only=True)
class _Versions(_OfPage, _Rows):
    pass


@dataclass(kw_only=True)
class _Log(_Rows):
    path: str | None = None
    prefix: str | None = None
    actor: str | None = None
    op: str | None = None


@dataclass(kw_only=True)
class _Backlinks(_OfPage):
    after: str | None = None


async def _list(asked: Asked) -> Shape:
    given = await asked.arguments(_Listing)
    where = (asked.project, given.prefix, given.after, given.limit)
    if not given.meta:
        return vars(await asked.link.call(browsing.List(*where)))
    tree = await asked.link.call(browsing.ListTree(*where))
    return {"entries": [*map(shapes.entry, tree.entries)], "truncated": tree.truncated}


async def _get(asked: Asked) -> Shape:
    version = (await asked.arguments(_Reading)).version
    page = await asked.link.call(browsing.Get(asked.project, asked.path, version))
    shown = shapes.page(page, by_version=bool(version))
    return shown if version else shown | {"last_write": shapes.writer(page)}


async def _put(asked: Asked) -> Shape:
    given = await asked.arguments(_Putting, text_as="content")
    put = writing.Put(asked.project, asked.path, **vars(given), idempotency_key=asked.key)
    return shapes.written(await asked.link.call(put))


async def _delete(asked: Asked) -> Shape:
    given = await asked.arguments(_Guarded)
    delete = writing.Delete(asked.project, asked.path, **vars(given), idempotency_key=asked.key)
    await asked.link.call(delete)
    return {"ok": True, "path": asked.path}


async def _revert(asked: Asked) -> Shape:
    given = await asked.arguments(_Reverting)
    revert = writing.Revert(asked.project, asked.path, **vars(given), idempotency_key=asked.key)
    done = await asked.link.call(revert)
    return shapes.written(done) | {"changed": done.changed}


async def _review(asked: Asked) -> Shape:
    given = await asked.arguments(_Guarded)
    review = writing.Review(asked.project, asked.path, **vars(given), idempotency_key=asked.key)
    return {"ok": True} | pick(await asked.link.call(review), "path", "version")


async def _promote(asked: Asked) -> Shape:
    given = await asked.arguments(_Promoting)
    if (agent := given.from_session_id or asked.caller.name) is None:
        raise Invalid("from_session_id must name the agent whose memory holds from_path")
    session = SessionStore(asked.link, agent)
    promote = writing.Promote(
        asked.project,
        given.to_path,
        await session.read(given.from_path),
        session.citation(given.from_path),
        **pick(given, "type", "title", "description", "tags", "if_version"),
        idempotency_key=asked.key,
    )
    return shapes.promoted(await asked.link.call(promote))


async def _versions(asked: Asked) -> Shape:
    given = await asked.arguments(_Versions)
    found = await asked.link.call(browsing.GetHistory(asked.project, **vars(given)))
    return shapes.history(shapes.full_path(given.path), found)


async def _purge(asked: Asked) -> Shape:
    path = (await asked.arguments(_OfPage)).path
    purged = await asked.link.call(purging.Purge(asked.project, path, idempotency_key=asked.key))
    counts = pick(purged, "path", "versions_forgotten", "bytes_forgotten")
    # Bytes commit with the row that names them, so none is ever left unreferenced.
    return {"ok": True, **counts, "unreferenced_forgotten": 0}


async def _log(asked: Asked) -> Shape:
    given = await asked.arguments(_Log)
    others = pick(given, "path", "prefix", "op", "before", "limit")
    log = await asked.link.call(surveys.ReadLog(asked.project, by=given.actor, **others))
    return {"rows": [*map(shapes.row, log.rows)]} | shapes.paging(log.total, log.next_before)


async def _backlinks(asked: Asked) -> list[browsing.Backlink]:
    given = await asked.arguments(_Backlinks)
    return await asked.link.call(browsing.ListBacklinks(asked.project, **vars(given)))


async def _lint(asked: Asked) -> Shape:
    """Nothing is cached, so `fresh` makes no difference."""
    findings = await asked.link.call(surveys.Lint(asked.project))
    return {"checked_at": shapes.moment(time.time()), "findings": findings}


async def _stats(asked: Asked) -> Shape:
    stats = await asked.link.call(surveys.GetStats(asked.project))
    at = stats.last_change_at
    return vars(stats) | {"last_change_at": None if at is None else shapes.moment(at)}


# Each needs the role of its operation. Only a POST takes the end of a path for a verb.
_ROUTES: dict[str, dict[str, tuple[type[Operation[Any]], _Answer]]] = {
    "pages": {"GET": (browsing.List, _list)},
    "pages/{path:path}": {
        "GET": (browsing.Get, _get),
        "PUT": (writing.Put, _put),
        "DELETE": (writing.Delete, _delete),
    },
    "pages/{path:path}/revert": {"POST": (writing.Revert, _revert)},
    "pages/{path:path}/review": {"POST": (writing.Review, _review)},
    "promote": {"POST": (writing.Promote, _promote)},
    "versions": {"GET": (browsing.GetHistory, _versions), "DELETE": (purging.Purge, _purge)},
    "history": {"GET": (surveys.ReadLog, _log)},
    "backlinks": {"GET": (browsing.ListBacklinks, _backlinks)},
    "lint": {"GET": (surveys.Lint, _lint)},
    "stats": {"GET": (surveys.GetStats, _stats)},
}


def page_routes(link: Link, *, durable: bool) -> list[Route]:
    def route(path: str) -> Route:
        async def endpoint(request: Request) -> Response:
            declared, answer = _ROUTES[path]["GET" if request.method == "HEAD" else request.method]
            caller = require(request, declared.spec.role)
            shown = await answer(Asked(request, caller, CallersLink(link, caller)))
            if declared.spec.writes and not durable:
                shown |= {"durable": False}
            return reply(shown, headers={"Cache-Control": "no-store"})

        return RawRoute(f"{PROJECTS}{{project}}/kb/{path}", endpoint, methods=[*_ROUTES[path]])

    return [*map(route, _ROUTES)]
