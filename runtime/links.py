"""Links carry an operation to its actor. `System.call` is the direct one; `http` has another."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar, cast

import trio

from perdure.actors.checks import check_fields
from perdure.actors.mail import CLOSED, Call
from perdure.actors.operation import Operation
from perdure.actors.system import System
from perdure.persist.errors import StoreUnavailable

R = TypeVar("R")
T = TypeVar("T")


class Link(Protocol):
    async def call(self, op: Operation[R]) -> R: ...


class _Ferry(Generic[T]):
    """Takes items to another thread in order, with one wake-up for all that are waiting."""

    def __init__(
        self, wake: Callable[[Callable[[], None]], object], unload: Callable[[T], object]
    ) -> None:
        self._wake = wake
        self._unload = unload
        self._items: deque[T] = deque()
        self._awake = False

    def put(self, item: T) -> None:
        self._items.append(item)
        if not self._awake:
            self._awake = True
            try:
                self._wake(self._arrive)
            except BaseException:
                self._awake = False
                self._items.clear()
                raise

    def _arrive(self) -> None:
        # Cleared first: an item put after this line either is seen below or wakes us again.
        self._awake = False
        while self._items:
            self._unload(self._items.popleft())


class AsyncioLink:
    """For callers on asyncio loops, while the system runs in a trio thread."""

    def __init__(self, system: System, token: trio.lowlevel.TrioToken) -> None:
        self._system = system
        self._outward: _Ferry[Callable[[], object]] = _Ferry(token.run_sync_soon, lambda do: do())
        self._homeward: dict[asyncio.AbstractEventLoop, _Ferry[asyncio.Future[None]]] = {}

    async def call(self, op: Operation[R]) -> R:
        if not op.vetted:
            check_fields(op)
        loop = asyncio.get_running_loop()
        homeward = self._homeward.get(loop) or self._add_loop(loop)
        answered: asyncio.Future[None] = loop.create_future()

        def notify(_: Call) -> None:
            # The caller's loop may have been closed meanwhile.
            with suppress(RuntimeError):
                homeward.put(answered)

        call = Call(op, notify)
        try:
            self._outward.put(lambda: self._system.submit(call))
        except trio.RunFinishedError:
            raise StoreUnavailable(CLOSED) from None
        try:
            await answered
        except asyncio.CancelledError:
            with suppress(trio.RunFinishedError):
                self._outward.put(call.abandon)
            raise
        return cast(R, call.result())

    def _add_loop(self, loop: asyncio.AbstractEventLoop) -> "_Ferry[asyncio.Future[None]]":
        ferry = _Ferry(loop.call_soon_threadsafe, _resolve)
        self._homeward = {o: f for o, f in self._homeward.items() if not o.is_closed()} | {
            loop: ferry
        }
        return ferry


def _resolve(future: "asyncio.Future[Any]") -> None:
    if not future.done():
        future.set_result(None)
