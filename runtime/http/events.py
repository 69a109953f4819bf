"""The committed changes, as server-sent events.

One task reads each commit for all streams, and wakes only those that it concerns.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

import orjson
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from perdure.actors.core.feed import EVENTS_KEPT
from perdure.actors.events import Event, Events, ReadEvents
from perdure.http.access import Caller
from perdure.http.guard import is_still_allowed, require
from perdure.links.link import Link
from perdure.links.wire import API
from perdure.persist.errors import Error

EVENT_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}

# Short, so that a server which stops does not wait long for its streams.
_POLL_S = 1
_HEARTBEAT_S = 15


def _number(cursor: str) -> int:
    return int(cursor.rpartition("-")[2])


@dataclass(frozen=True)
class _Frame:
    number: int
    text: bytes

    @classmethod
    def of(cls, event: Event) -> "_Frame":
        data = orjson.dumps({"type": event.type} | event.about)
        text = b"id: %b\nevent: %b\ndata: %b\n\n" % (
            event.cursor.encode(),
            event.type.encode(),
            data,
        )
        return cls(_number(event.cursor), text)

    @classmethod
    def missed(cls, cursor: str) -> "_Frame":
        return cls.of(Event(cursor, "missed", {}))


def _heartbeat(cursor: str) -> bytes:
    """An id alone is no event, but gives a client that has had none a place to resume from."""
    return b"id: %b\n\n" % cursor.encode()


def _audiences(event: Event) -> set[str | None]:
    """The values of `?agent=` that it matches."""
    return {None, *map(event.about.get, ("agent", "queue", "to"))}


@dataclass(eq=False)
class _Stream:
    request: Request
    caller: Caller
    agent: str | None
    unsent: list[_Frame] = field(default_factory=list)
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    ended: bool = False

    def may_see(self, event: Event) -> bool:
        return self.caller.reaches(event.about.get("project"))

    def end(self) -> None:
        self.ended = True
        self.woken.set()

    def opening(self, first: Events) -> bytes:
        seen = [e for e in first.events if self.agent in _audiences(e) and self.may_see(e)]
        frames = [_Frame.missed(first.cursor)] if first.missed else map(_Frame.of, seen)
        return b"".join(frame.text for frame in frames) or _heartbeat(first.cursor)


class _Streams:
    def __init__(self, link: Link, stopping: asyncio.Event) -> None:
        self._link = link
        self._stopping = stopping
        self._by_agent: dict[str | None, set[_Stream]] = {}
        self._starting = asyncio.Lock()
        self._reader: asyncio.Task[None] | None = None
        # All up to here has been handed to the streams.
        self._cursor = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        stream = _Stream(request, require(request, "read-only"), request.query_params.get("agent"))
        self._by_agent.setdefault(stream.agent, set()).add(stream)
        try:
            await self._start_reader()
            # After the reader's start, so that the two overlap and leave no gap. And before the
            # reply begins, so that a client who has its head misses nothing.
            first = await self._link.call(ReadEvents(request.headers.get("last-event-id") or None))
            texts = self._follow(stream, first)
            response = StreamingResponse(texts, 200, EVENT_HEADERS, "text/event-stream")
            await response(scope, receive, send)
        finally:
            self._by_agent[stream.agent].remove(stream)
            if not self._by_agent[stream.agent]:
                del self._by_agent[stream.agent]

    async def _follow(self, stream: _Stream, first: Events) -> AsyncIterator[bytes]:
        yield stream.opening(first)
        start = _number(first.cursor)
        while not stream.ended:
            await stream.woken.wait()
            stream.woken.clear()
            frames, stream.unsent = stream.unsent, []
            if text := b"".join(frame.text for frame in frames if frame.number > start):
                yield text
            elif not (frames or stream.ended):
                yield _heartbeat(max(first.cursor, self._cursor, key=_number))

    def _all(self) -> list[_Stream]:
        return [stream for streams in self._by_agent.values() for stream in streams]

    async def _start_reader(self) -> None:
        async with self._starting:
            if self._reader is None or self._reader.done():
                self._cursor = (await self._link.call(ReadEvents())).cursor
                self._reader = asyncio.create_task(self._read())

    async def _read(self) -> None:
        checked_at = beat_at = time.monotonic()
        try:
            while self._by_agent and not self._stopping.is_set():
                await self._hand_out(await self._link.call(ReadEvents(self._cursor, _POLL_S)))
                if (now := time.monotonic()) - checked_at >= _POLL_S:
                    checked_at = now
                    await _end_revoked(self._all())
                if now - beat_at >= _HEARTBEAT_S:
                    beat_at = now
                    for stream in self._all():
                        stream.woken.set()
        except Error:
            # Each client reconnects, and is then told what is wrong.
            pass
        finally:
            for stream in self._all():
                stream.end()

    async def _hand_out(self, found: Events) -> None:
        due: dict[_Stream, list[_Frame]] = defaultdict(list)
        missed = _Frame.missed(found.cursor)
        for stream in self._all() if found.missed else ():
            due[stream].append(missed)
        for event in found.events:
            matched = [s for name in _audiences(event) for s in self._by_agent.get(name, ())]
            if streams := [stream for stream in matched if stream.may_see(event)]:
                frame = _Frame.of(event)
                for stream in streams:
                    due[stream].append(frame)
        await _end_revoked(due)
        for stream, frames in due.items():
            if not stream.ended:
                stream.unsent += frames
                if len(stream.unsent) > EVENTS_KEPT:
                    stream.unsent = [missed]
                stream.woken.set()
        self._cursor = found.cursor


async def _end_revoked(streams: Iterable[_Stream]) -> None:
    """Each token is looked up once, however many streams it has."""
    by_token: dict[str, list[_Stream]] = defaultdict(list)
    for stream in streams:
        if token := stream.request.headers.get("authorization"):
            by_token[token].append(stream)
    groups = list(by_token.values())
    verdicts = await asyncio.gather(*(is_still_allowed(group[0].request) for group in groups))
    for group, is_allowed in zip(groups, verdicts, strict=True):
        for stream in () if is_allowed else group:
            stream.end()


def event_route(link: Link, stopping: asyncio.Event) -> Route:
    return Route(API + "/events", _Streams(link, stopping), methods=["GET"])
