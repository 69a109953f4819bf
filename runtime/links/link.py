"""Links carry an operation to its actor. `System.call` is the direct one; `http` has another."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, cast

import anyio
import trio

from perdure.actors.core.checks import check_fields
from perdure.actors.core.mail import CLOSED, Call
from perdure.actors.core.operation import Operation
from perdure.engine import Engine
from perdure.persist.errors import Invalid, StoreUnavailable
from perdure.settings import Settings

R = TypeVar("R")
T = TypeVar("T")


class Link(Protocol):
    async def call(self, op: Operation[R]) -> R: ...


class StoreLink(Link, Protocol):
    @property
    def durable(self) -> bool:
        """Whether the latest change was saved, and not just kept in memory."""


# Opens the store that the settings name, or finds the process that holds it.
OpenLink = Callable[[Settings], AbstractAsyncContextManager[StoreLink]]


class Target(Protocol):
    """What takes calls inside one trio run: the actors, or a client of a server."""

    token: trio.lowlevel.TrioToken

    def submit(self, call: Call) -> None: ...


class _ThreadQueue(Generic[T]):
    """Takes items to another thread in order, with one wake-up for all that are waiting."""

    def __init__(
        self, wake: Callable[[Callable[[], None]], object], handle: Callable[[T], object]
    ) -> None:
        self._wake = wake
        self._handle = handle
        self._items: deque[T] = deque()
        self._awake = False
        # Without it, a thread could count on a wake-up that another is failing to make.
        self._lock = threading.RLock()

    def put(self, item: T) -> None:
        with self._lock:
            self._items.append(item)
            if not self._awake:
                self._awake = True
                try:
                    self._wake(self._drain)
                except BaseException:
                    self._awake = False
                    # After a Ctrl-C the wake-up may have been made, and the item taken.
                    with suppress(ValueError):
                        self._items.remove(item)
                    raise

    def _drain(self) -> None:
        # Cleared first: an item put after this line either is seen below or wakes us again.
        self._awake = False
        while self._items:
            self._handle(self._items.popleft())


class _LoopBatcher:
    """An asyncio loop's side of a link. The calls of one round of the loop leave together.

    Sent one by one, each would take the GIL to the other thread and back, and get its own sync.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, send: Callable[[list[Call]], None]) -> None:
        self._loop = loop
        self._send = send
        self._unsent: list[Call] = []
        self._replies = _ThreadQueue(loop.call_soon_threadsafe, _resolve)

    def add(self, call: Call) -> None:
        if not self._unsent:
            self._loop.call_soon(self.flush)
        self._unsent.append(call)

    def flush(self) -> None:
        calls, self._unsent = self._unsent, []
        if calls:
            self._send(calls)

    def deliver_reply(self, answered: asyncio.Future[None], _: Call) -> None:
        # The caller's loop may have been closed meanwhile.
        with suppress(RuntimeError):
            self._replies.put(answered)


class ThreadLink:
    """For callers in any thread, on any asyncio or trio loop or on none."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._pid = os.getpid()
        wake = target.token.run_sync_soon
        self._requests: _ThreadQueue[Callable[[], object]] = _ThreadQueue(wake, lambda do: do())
        self._batchers: dict[asyncio.AbstractEventLoop, _LoopBatcher] = {}

    def _prepare(self, op: Operation[Any], notify: Callable[[Call], object]) -> Call:
        if not op.vetted:
            check_fields(op)
        if os.getpid() != self._pid:
            raise StoreUnavailable("a runtime cannot be used after a fork; use perdure.connect")
        return Call(op, notify)

    def _send(self, calls: list[Call]) -> None:
        def submit() -> None:
            for call in calls:
                self._target.submit(call)

        try:
            self._requests.put(submit)
        except trio.RunFinishedError:
            for call in calls:
                call.fail(StoreUnavailable(CLOSED))

    def _abandon(self, call: Call) -> None:
        with suppress(trio.RunFinishedError):
            self._requests.put(call.abandon)

    async def call(self, op: Operation[R]) -> R:
        if trio.lowlevel.in_trio_task():
            return await self._call_from_trio(op)
        if (loop := asyncio._get_running_loop()) is None:
            return self.call_blocking(op)
        batcher = self._batchers.get(loop) or self._add_batcher(loop)
        answered: asyncio.Future[None] = loop.create_future()
        batcher.add(call := self._prepare(op, partial(batcher.deliver_reply, answered)))
        try:
            await answered
        except asyncio.CancelledError:
            batcher.flush()
            self._abandon(call)
            raise
        return cast(R, call.result())

    async def _call_from_trio(self, op: Operation[R]) -> R:
        await trio.lowlevel.checkpoint_if_cancelled()
        token, answered = trio.lowlevel.current_trio_token(), trio.Event()

        def notify(_: Call) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(answered.set)

        self._send([call := self._prepare(op, notify)])
        try:
            await answered.wait()
        except BaseException:
            self._abandon(call)
            raise
        return cast(R, call.result())

    def call_blocking(self, op: Operation[R]) -> R:
        if trio.lowlevel.in_trio_run() and trio.lowlevel.current_trio_token() is self._target.token:
            raise Invalid("a blocking call would stop the trio loop that must answer it; await it")
        (answered := threading.Lock()).acquire()
        self._send([call := self._prepare(op, lambda _: answered.release())])
        try:
            answered.acquire()
        except BaseException:
            self._abandon(call)
            raise
        return cast(R, call.result())

    def _add_batcher(self, loop: asyncio.AbstractEventLoop) -> _LoopBatcher:
        batcher = _LoopBatcher(loop, self._send)
        self._batchers = {o: d for o, d in self._batchers.items() if not o.is_closed()} | {
            loop: batcher
        }
        return batcher


class BlockingLink:
    """Its calls never suspend, so `finish` can run any handle's coroutine with no event loop."""

    def __init__(self, threads: ThreadLink) -> None:
        self.threads = threads

    async def call(self, op: Operation[R]) -> R:
        return self.threads.call_blocking(op)


def blocks(link: Link) -> bool:
    """Whether the caller waits by blocking its thread, as a tool in a thread of its own must."""
    if isinstance(link, ThreadLink):
        return asyncio._get_running_loop() is None and not trio.lowlevel.in_trio_task()
    return isinstance(link, BlockingLink)


def shielded(link: Link) -> AbstractContextManager[object]:
    """Keeps a cancellation from the calls in the block. With no loop there is none to keep."""
    return nullcontext() if blocks(link) else anyio.CancelScope(shield=True)


def finish(awaitable: Awaitable[T]) -> T:
    """Run a coroutine that awaits nothing but a `BlockingLink`."""
    coroutine = awaitable.__await__()
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    coroutine.close()
    raise RuntimeError("a blocking call tried to wait on an event loop")


def for_any_thread(link: Link) -> ThreadLink:
    """From the link of any handle that a user can have."""
    if isinstance(link, BlockingLink):
        return link.threads
    return link if isinstance(link, ThreadLink) else ThreadLink(cast(Target, link))


def _resolve(future: "asyncio.Future[Any]") -> None:
    if not future.done():
        future.set_result(None)


@dataclass(frozen=True)
class Running:
    """An engine, and the link to it from where it was started."""

    engine: Engine
    link: Link
