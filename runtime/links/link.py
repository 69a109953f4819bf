"""Links carry an operation to its actor. `System.call` is the direct one; `http` has another."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, cast

import anyio
import trio

from perdure.actors.core.checks import check_fields
from perdure.actors.core.mail import CLOSED, Call
from perdure.actors.core.operation import Operation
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


class _Dock:
    """An asyncio loop's side of a link. The calls of one round of the loop leave together.

    Sent one by one, each would take the GIL to the other thread and back, and get its own sync.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, send: Callable[[list[Call]], None]) -> None:
        self._loop = loop
        self._send = send
        self._leaving: list[Call] = []
        self._homeward = _Ferry(loop.call_soon_threadsafe, _resolve)

    def add(self, call: Call) -> None:
        if not self._leaving:
            self._loop.call_soon(self.cast_off)
        self._leaving.append(call)

    def cast_off(self) -> None:
        calls, self._leaving = self._leaving, []
        if calls:
            self._send(calls)

    def bring_home(self, answered: asyncio.Future[None], _: Call) -> None:
        # The caller's loop may have been closed meanwhile.
        with suppress(RuntimeError):
            self._homeward.put(answered)


class ThreadLink:
    """For callers in any thread, on any asyncio or trio loop or on none."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._pid = os.getpid()
        wake = target.token.run_sync_soon
        self._outward: _Ferry[Callable[[], object]] = _Ferry(wake, lambda do: do())
        self._docks: dict[asyncio.AbstractEventLoop, _Dock] = {}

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
            self._outward.put(submit)
        except trio.RunFinishedError:
            for call in calls:
                call.fail(StoreUnavailable(CLOSED))

    def _abandon(self, call: Call) -> None:
        with suppress(trio.RunFinishedError):
            self._outward.put(call.abandon)

    async def call(self, op: Operation[R]) -> R:
        if trio.lowlevel.in_trio_task():
            return await self._call_from_trio(op)
        loop = asyncio.get_running_loop()
        dock = self._docks.get(loop) or self._add_dock(loop)
        answered: asyncio.Future[None] = loop.create_future()
        dock.add(call := self._prepare(op, partial(dock.bring_home, answered)))
        try:
            await answered
        except asyncio.CancelledError:
            dock.cast_off()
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

    def _add_dock(self, loop: asyncio.AbstractEventLoop) -> _Dock:
        dock = _Dock(loop, self._send)
        self._docks = {o: d for o, d in self._docks.items() if not o.is_closed()} | {loop: dock}
        return dock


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
