"""The committed changes, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator

import orjson
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from perdure.http.guard import require
from perdure.http.wire import API
from perdure.links import Link
from perdure.watching import Events, ReadEvents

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


def event_route(link: Link, stopping: asyncio.Event) -> Route:
    async def follow(found: Events, agent: str | None) -> AsyncIterator[bytes]:
        yield b": from %b\n\n" % found.cursor.encode()
        silent_polls = 0
        while not stopping.is_set():
            text = _text(found, agent)
            silent_polls = 0 if text else (silent_polls + 1) % _POLLS_PER_HEARTBEAT
            if not silent_polls:
                yield text or b":\n\n"
            found = await link.call(ReadEvents(found.cursor, _POLL_S))

    async def stream(request: Request) -> Response:
        require(request, "read-only")
        # Read before the reply begins, so that a client who has its head misses nothing.
        first = await link.call(ReadEvents(request.headers.get("last-event-id")))
        return StreamingResponse(
            follow(first, request.query_params.get("agent")),
            headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
            media_type="text/event-stream",
        )

    return Route(API + "/events", stream)
