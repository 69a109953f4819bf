"""The committed changes, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator

import orjson
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from perdure.actors.events import Events, ReadEvents
from perdure.http.access import CallersLink
from perdure.http.guard import is_still_allowed, require
from perdure.links.link import Link
from perdure.links.wire import API

# Short, so that a server which stops does not wait long for its streams.
_POLL_S = 1
_POLLS_PER_HEARTBEAT = 15


def _text(found: Events, agent: str | None) -> bytes:
    frames = [b'id: %b\nevent: missed\ndata: {"type":"missed"}\n\n' % found.cursor.encode()]
    return b"".join(frames * found.missed) + b"".join(
        b"id: %b\nevent: %b\ndata: %b\n\n"
        % (e.cursor.encode(), e.type.encode(), orjson.dumps({"type": e.type} | e.about))
        for e in found.events
        if agent is None or agent in map(e.about.get, ("agent", "queue", "to"))
    )


def _heartbeat(found: Events) -> bytes:
    """An id alone is no event, but gives a client that has had none a place to resume from."""
    return b"id: %b\n\n" % found.cursor.encode()


def event_route(link: Link, stopping: asyncio.Event) -> Route:
    async def follow(theirs: Link, found: Events, request: Request) -> AsyncIterator[bytes]:
        agent, silent_polls = request.query_params.get("agent"), 0
        yield _text(found, agent) or _heartbeat(found)
        while not stopping.is_set():
            found = await theirs.call(ReadEvents(found.cursor, _POLL_S))
            if not await is_still_allowed(request):
                return
            text = _text(found, agent)
            silent_polls = 0 if text else (silent_polls + 1) % _POLLS_PER_HEARTBEAT
            if not silent_polls:
                yield text or _heartbeat(found)

    async def stream(request: Request) -> Response:
        theirs = CallersLink(link, require(request, "read-only"))
        # Read before the reply begins, so that a client who has its head misses nothing.
        first = await theirs.call(ReadEvents(request.headers.get("last-event-id") or None))
        return StreamingResponse(
            follow(theirs, first, request),
            headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
            media_type="text/event-stream",
        )

    return Route(API + "/events", stream)
