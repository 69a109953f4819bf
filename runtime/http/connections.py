"""Accepts connections within the descriptors that can be spared, and ends those that stall.

asyncio's own server accepts until no descriptor is left, and uvicorn times out only a connection
that has had a reply.
"""

import asyncio
import logging
import math
import resource
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from perdure.http.exchange import ErrorFormats, refuse
from perdure.persist.errors import StoreUnavailable

logger = logging.getLogger("perdure")

CONNECTIONS_MAX = 10_000
HEAD_BYTES_MAX = 1024 * 1024
# How long a client may keep us waiting: for a request's head, and then for its body or to read.
HEAD_PATIENCE_S = 10
PATIENCE_S = 30
_STOPPING_PATIENCE_S = 2
# While others wait for its place.
_CROWDED_PATIENCE_S = 0.5
# A body that comes more slowly uses up the patience, even if it never stops.
_BYTES_PER_S_MIN = 1024

_DESCRIPTORS_WANTED = 16_384
_SWEEP_S = 0.25
_WARNING_S = 60
_ACCEPTS_AT_ONCE = 128


def raise_descriptor_limit() -> None:
    """The usual soft limit, 256 or 1,024, is for programs that use `select`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS_WANTED
    wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def connections_max() -> int:
    """The other descriptors are for the store, Prolog's processes and the behaviors."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return CONNECTIONS_MAX
    return min(CONNECTIONS_MAX, limit - max(limit // 4, min(limit // 2, 128)))


class Admission:
    """Leaves some connections free of long requests, so that a full server can still say so."""

    def __init__(self, app: ASGIApp, formats: ErrorFormats) -> None:
        self._app = app
        self._formats = formats
        self._requests_max = connections_max() * 7 // 8
        self._requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        # A busy server is alive, and must not be restarted for it.
        if self._requests >= self._requests_max and scope["path"] != "/health":
            full = StoreUnavailable(f"the server has {self._requests:,} requests open; ask again")
            app = refuse(self._formats, scope["path"], full)
        self._requests += 1
        try:
            await app(scope, receive, send)
        finally:
            self._requests -= 1


class Connection(HttpToolsProtocol):
    """Knows for how long its client has kept it waiting."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._since = time.monotonic()
        self._head_bytes = 0
        self._unsent_bytes = 0

    @property
    def _is_between_requests(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def data_received(self, data: bytes) -> None:
        self._since = min(time.monotonic(), self._since + len(data) / _BYTES_PER_S_MIN)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > HEAD_BYTES_MAX:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        self._since, self._head_bytes = time.monotonic(), 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._since = time.monotonic()
        super().on_response_complete()

    def end_if_stalled(self, now: float, patience_s: float, *, crowded: bool) -> None:
        unsent_bytes, before = self.transport.get_write_buffer_size(), self._unsent_bytes
        self._unsent_bytes = unsent_bytes
        if unsent_bytes or before:
            is_stalled = unsent_bytes == before
        elif self._is_between_requests:
            is_stalled = True
            patience_s = _CROWDED_PATIENCE_S if crowded else min(patience_s, HEAD_PATIENCE_S)
        else:
            is_held_back = self.flow.read_paused or self.cycle.waiting_for_100_continue
            is_stalled = self.cycle.more_body and not is_held_back
        if not is_stalled:
            self._since = now
        elif now - self._since > patience_s:
            self.transport.abort()


class Acceptor:
    """At the limit, newcomers wait in the kernel's backlog, and idle connections make room."""

    def __init__(
        self, listener: socket.socket, connections: set[Any], connect: Callable[[], Connection]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._listener = listener
        self._connections: set[Connection] = connections
        self._connect = connect
        self._limit = connections_max()
        self._arriving: set[asyncio.Task[None]] = set()
        self._crowded = self._stopped = False
        self._warned_at = -math.inf
        listener.setblocking(False)
        self._loop.add_reader(listener, self._accept)
        self._sweeping = self._loop.call_later(_SWEEP_S, self._sweep)

    def _accept(self) -> None:
        room = self._limit - len(self._connections) - len(self._arriving)
        if room <= 0:
            self._pause(f"all {self._limit:,} connections are in use")
        for _ in range(min(room, _ACCEPTS_AT_ONCE)):
            try:
                accepted, _ = self._listener.accept()
            except (BlockingIOError, ConnectionError):
                return
            except OSError as error:
                self._pause(f"a connection cannot be accepted ({error.strerror})")
                return
            self._arriving.add(task := self._loop.create_task(self._serve(accepted)))
            task.add_done_callback(self._arriving.discard)

    async def _serve(self, accepted: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(self._connect, accepted)
        except OSError:
            accepted.close()

    def _pause(self, reason: str) -> None:
        self._crowded = True
        self._loop.remove_reader(self._listener)
        if time.monotonic() - self._warned_at > _WARNING_S:
            self._warned_at = time.monotonic()
            logger.warning("%s, so new ones wait; see the limit on open files, ulimit -n", reason)

    def _sweep(self) -> None:
        self._sweeping = self._loop.call_later(_SWEEP_S, self._sweep)
        now, patience_s = time.monotonic(), _STOPPING_PATIENCE_S if self._stopped else PATIENCE_S
        for connection in list(self._connections):
            connection.end_if_stalled(now, patience_s, crowded=self._crowded)
        if self._crowded and not self._stopped:
            self._crowded = False
            self._loop.add_reader(self._listener, self._accept)

    def stop(self) -> None:
        """Accept no more, and wait only briefly for a client that stalls."""
        self._stopped = True
        self._loop.remove_reader(self._listener)

    def close(self) -> None:
        self._sweeping.cancel()
