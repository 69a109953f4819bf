"""The stream of one input, as server-sent events.

Each reader fetches its next events from the store once it has taken the last. So it holds one
excerpt at most, and no turn knows of it.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from perdure.actors.streams import StreamEvent
from perdure.actors.turns.streaming import Excerpt, ReadStream
from perdure.api.naming import find_input
from perdure.http.events import EVENT_HEADERS
from perdure.http.guard import is_still_allowed, require
from perdure.http.waiting import call_until_stopped
from perdure.links.link import Link
from perdure.links.wire import API
from perdure.persist.errors import Error, Invalid, OutcomeUnknown, StoreUnavailable
from perdure.persist.values.codec import plain
from perdure.persist.values.records import Encoded

_HEARTBEAT_S = 5
# How long a reader's token counts as checked, and how long to wait for a store that is away.
_RECHECK_S = 1
_HEARTBEAT = b":\n\n"


def _plain_value(event: StreamEvent[Encoded]) -> bytes:
    return plain(event.value)


@dataclass(frozen=True)
class StreamReader:
    link: Link
    stopping: asyncio.Event
    is_allowed: Callable[[], Awaitable[bool]]
    # Gives an event's data, as one line.
    data_of: Callable[[StreamEvent[Encoded]], bytes] = _plain_value

    async def respond(self, request: Request) -> Response:
        to, input_id = await find_input(self.link, *_input_of(request))
        read = ReadStream(to, input_id, _resumes_after(request), timeout=0)
        # Before the reply begins, so that an unknown input gets its status.
        first = await self.link.call(read)
        if first is not None and first.has_ended and not first.events:
            # This is what stops a browser from connecting again.
            return Response(status_code=204)
        texts = self._follow(replace(read, timeout=_HEARTBEAT_S, is_attached=True), first)
        return StreamingResponse(texts, 200, EVENT_HEADERS, "text/event-stream")

    async def _follow(self, read: ReadStream, excerpt: Excerpt | None) -> AsyncIterator[bytes]:
        checked_at = time.monotonic()
        # The client connects again, and is then told what is wrong.
        with suppress(Error):
            while True:
                if excerpt is None:
                    yield _HEARTBEAT
                else:
                    yield b"".join(map(self._frame, excerpt.events))
                    if excerpt.has_ended:
                        return
                    read = replace(read, after=excerpt.events[-1].seq)
                excerpt = await self._next(read)
                if time.monotonic() - checked_at >= _RECHECK_S:
                    if not await self.is_allowed():
                        return
                    checked_at = time.monotonic()

    async def _next(self, read: ReadStream) -> Excerpt | None:
        try:
            return await call_until_stopped(self.link, read, self.stopping)
        except (StoreUnavailable, OutcomeUnknown):
            if self.stopping.is_set():
                raise
        # Another node may be taking the stream over.
        await asyncio.sleep(_RECHECK_S)
        return None

    def _frame(self, event: StreamEvent[Encoded]) -> bytes:
        fields = (event.seq, event.kind.encode(), self.data_of(event))
        return b"id: %d\nevent: %b\ndata: %b\n\n" % fields


def _input_of(request: Request) -> tuple[str, str]:
    given = request.query_params
    if unknown := given.keys() - {"to", "id", "after"}:
        raise Invalid(f"{min(unknown)!r:.60} is no argument; a stream takes to, id and after")
    if "to" not in given or "id" not in given:
        raise Invalid("a stream needs to, an agent or a queue, and id, of a message or a task")
    return given["to"], given["id"]


def _resumes_after(request: Request) -> int:
    """A browser connects again at the same address, so the header comes first."""
    text = request.headers.get("last-event-id") or request.query_params.get("after", "0")
    if not (text.isdecimal() and len(text) < 12):
        raise Invalid(f"Last-Event-ID and after must be the seq of an event, not {text!r:.40}")
    return int(text)


def stream_route(link: Link, stopping: asyncio.Event) -> Route:
    async def stream(request: Request) -> Response:
        require(request, "read-only")
        reader = StreamReader(link, stopping, partial(is_still_allowed, request))
        return await reader.respond(request)

    return Route(API + "/stream", stream)
