"""Links carry an operation to its actor. `System.call` is the direct one; `http` has another."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Generic, Protocol, TypeVar, cast

import anyio
import trio

from perdure.actors.checks import check_fields
from perdure.actors.mail import CLOSED, Call
from perdure.actors.operation import Operation
from perdure.persist.errors import Invalid, StoreUnavailable

R = TypeVar("R")
T = TypeVar("T")


class Link(Protocol):
    async def call(self, op: Operation[R]) -> R: ...


class Target(Protocol):
    """What takes calls inside one trio run: the actors, or a client of a server."""

    token: trio.lowlevel.TrioToken

    def submit(self, call: Call) -> None: ...


class _Ferry(Generic[T]):
    """Takes items to another thread in order, with one wake-up for all that are waiting."""

    def __init__(
        self, wake: Callable[[Callable[[], None]], object], unload: Callable[[T], object]
    ) -> None:
        self._wake = wake
        self._unload = unload
        self._items: deque[T] = deque()
        self._awake = False
        # Without it, a thread could count on a wake-up that another is failing to make.
        self._loading = threading.RLock()

    def put(self, item: T) -> None:
        with self._loading:
            self._items.append(item)
            if not self._awake:
                self._awake = True
                try:
                    self._wake(self._arrive)
                except BaseException:
                    self._awake = False
                    # After a Ctrl-C the wake-up may have been made, and the item taken.
                    with suppress(ValueError):
                        self._items.remove(item)
                    raise

    def _arrive(self) -> None:
        # Cleared first: an item put after this line either is seen below or wakes us again.
        self._awake = False
        while self._items:
            self._unload(self._items.popleft())


class ThreadLink:
    """For callers in any thread, on any asyncio or trio loop or on none."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._pid = os.getpid()
        wake = target.token.run_sync_soon
        self._outward: _Ferry[Callable[[], object]] = _Ferry(wake, lambda do: do())
        self._homeward: dict[asyncio.AbstractEventLoop, _Ferry[asyncio.Future[None]]] = {}

    def _start(self, op: Operation[Any], notify: Callable[[Call], object]) -> Call:
        if not op.vetted:
            check_fields(op)
        if os.getpid() != self._pid:
            raise StoreUnavailable("a runtime cannot be used after a fork; use perdure.connect")
        call = Call(op, notify)
        try:
            self._outward.put(lambda: self._target.submit(call))
        except trio.RunFinishedError:
            raise StoreUnavailable(CLOSED) from None
        return call

    def _abandon(self, call: Call) -> None:
        with suppress(trio.RunFinishedError):
            self._outward.put(call.abandon)

    async def call(self, op: Operation[R]) -> R:
        if trio.lowlevel.in_trio_task():
            return await self._call_from_trio(op)
        loop = asyncio.get_running_loop()
        homeward = self._homeward.get(loop) or self._add_loop(loop)
        answered: asyncio.Future[None] = loop.create_future()

        def notify(_: Call) -> None:
            # The caller's loop may have been closed meanwhile.
            with suppress(RuntimeError):
                homeward.put(answered)

        call = self._start(op, notify)
        try:
            await answered
        except asyncio.CancelledError:
            self._abandon(call)
            raise
        return cast(R, call.result())

    async def _call_from_trio(self, op: Operation[R]) -> R:
        await trio.lowlevel.checkpoint_if_cancelled()
        token, answered = trio.lowlevel.current_trio_token(), trio.Event()

        def notify(_: Call) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(answered.set)

        call = self._start(op, notify)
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
        call = self._start(op, lambda _: answered.release())
        try:
            answered.acquire()
        except BaseException:
            self._abandon(call)
            raise
        return cast(R, call.result())

    def _add_loop(self, loop: asyncio.AbstractEventLoop) -> "_Ferry[asyncio.Future[None]]":
        ferry = _Ferry(loop.call_soon_threadsafe, _resolve)
        self._homeward = {o: f for o, f in self._homeward.items() if not o.is_closed()} | {
            loop: ferry
        }
        return ferry


class BlockingLink:
    """Its calls never suspend, so `finish` can run any handle's coroutine with no event loop."""

    def __init__(self, threads: ThreadLink) -> None:
        self.threads = threads

    async def call(self, op: Operation[R]) -> R:
        return self.threads.call_blocking(op)


def shielded(link: Link) -> AbstractContextManager[object]:
    """Keeps a cancellation from the calls in the block. With no loop there is none to keep."""
    return nullcontext() if isinstance(link, BlockingLink) else anyio.CancelScope(shield=True)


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
