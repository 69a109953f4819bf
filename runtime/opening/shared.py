"""One store for several long-lived processes, none of which has to outlive the others.

Whoever gets the store's lock runs the actors, and the rest call it through its socket. When the
holder goes, the next call of each competes for the lock again, and is then repeated. A server
must hold the store itself, so for one the holder steps aside, and becomes its caller.
"""

import math
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

import anyio
import trio
from anyio.abc import TaskGroup

from perdure.actors.core.mail import CLOSED
from perdure.actors.core.operation import Operation
from perdure.admin.handover import AskForStore
from perdure.admin.progress import GetProgress
from perdure.engine import Engine
from perdure.links.link import Link, Running
from perdure.links.wire import STOPPING
from perdure.opening.engine import start_engine
from perdure.persist.errors import Error, NotFound, OutcomeUnknown, StoreLocked, StoreUnavailable
from perdure.persist.postgres.address import is_postgres
from perdure.server.control_socket import socket_path
from perdure.settings import Settings
from perdure.task_group import open_task_group

R = TypeVar("R")
T = TypeVar("T")

# A holder that is starting or exiting has the lock and no socket.
PATIENCE_S = 15
# So that a call which kills every holder does not go on for ever.
_HANDOVERS_MAX = 50
# How long one who has stepped aside leaves the lock to the server.
_ASIDE_S = 5
# How long a server waits for a holder that does not answer, and for one that has agreed to go.
_SILENCE_S = 2
_LEAVING_S = 60


class SharedLink:
    def __init__(self, settings: Settings, group: TaskGroup) -> None:
        self._settings = settings
        self._group = group
        self._choosing = trio.Lock()
        self._engine: Engine | None = None
        # It outlasts a holder, since each one listens at the same path.
        self._socket: Link | None = None
        self._connected = False
        self._aside_until = -math.inf
        # Those on our own engine. They have no idempotency key, and so must not be cut short.
        self._open_writes = 0

    @property
    def durable(self) -> bool:
        """Whether the latest change was saved, and not just kept in memory."""
        return bool(getattr(self._engine or self._socket, "durable", True))

    async def call(self, op: Operation[R]) -> R:
        in_doubt = False
        try:
            for _ in range(_HANDOVERS_MAX):
                link = await self.connect()
                if link is self._engine:
                    self._open_writes += op.spec.writes
                    try:
                        return await link.call(op)
                    except StoreUnavailable:
                        if link is self._engine:
                            raise
                        continue
                    finally:
                        self._open_writes -= op.spec.writes
                op = _repeatable(op)
                try:
                    return await link.call(op)
                except (StoreUnavailable, OutcomeUnknown) as error:
                    if not _means_gone(error):
                        raise
                    in_doubt = in_doubt or isinstance(error, OutcomeUnknown)
                    self._connected = False
            raise StoreUnavailable("each process that held the store exited before it answered")
        except (StoreUnavailable, StoreLocked) as error:
            if in_doubt:
                raise OutcomeUnknown(f"the holder's answer was lost, and then: {error}") from error
            raise

    async def connect(self) -> Link:
        """Take the store, or else find the process that has it."""
        async with self._choosing:
            deadline = trio.current_time() + PATIENCE_S
            while not (self._engine or self._connected):
                try:
                    if trio.current_time() < self._aside_until:
                        raise StoreLocked("the store was given up to a server")
                    await self._group.start(self._hold)
                except StoreLocked as locked:
                    if await self._holder_answers():
                        self._connected = True
                    elif trio.current_time() > deadline:
                        raise StoreLocked(f"{locked}. It does not answer on its socket.") from None
                    else:
                        await trio.sleep(0.02)
            return cast(Link, self._engine or self._socket)

    async def _hold(self, task_status: trio.TaskStatus[None]) -> None:
        wanted = trio.Event()
        async with AsyncExitStack() as holding:
            starting = start_engine(self._settings, degrade=not self._settings.strict)
            self._engine = (await holding.enter_async_context(starting)).engine
            self._engine.step_aside = wanted.set
            task_status.started()
            await wanted.wait()
            async with self._choosing:
                while self._open_writes:
                    await trio.sleep(0.005)
                self._engine = None
                await holding.aclose()
                self._aside_until = trio.current_time() + _ASIDE_S

    async def _holder_answers(self) -> bool:
        with trio.move_on_after(PATIENCE_S):
            try:
                if self._socket is None:
                    self._socket = await self._keep_open(_holder_link(self._settings))
                await self._socket.call(GetProgress())
            except (OSError, StoreUnavailable):
                return False
            return True
        return False

    async def _keep_open(self, resource: AbstractAsyncContextManager[T]) -> T:
        """In a task of its own, since it must outlive the call that needed it."""

        async def keep(task_status: trio.TaskStatus[T]) -> None:
            async with resource as entered:
                task_status.started(entered)
                await trio.sleep_forever()

        return cast(T, await self._group.start(keep))


def _holder_link(settings: Settings) -> AbstractAsyncContextManager[Link]:
    # Imported here, so that a process which is alone does not wait for the client to load.
    from perdure.links.http import open_socket_link

    return open_socket_link(socket_path(Path(os.path.realpath(settings.location))))


def _repeatable(op: Operation[R]) -> Operation[R]:
    """An operation that has no field for a key is safe to repeat as it is."""
    if "idempotency_key" in vars(op) and op.idempotency_key is None:
        return replace(op, idempotency_key=secrets.token_urlsafe(16))  # type: ignore[type-var]
    return op


def _means_gone(error: Error) -> bool:
    """An error that the holder sent has no cause here, unlike one from a broken connection."""
    return error.__cause__ is not None or str(error) in (CLOSED, STOPPING)


@asynccontextmanager
async def shared_link(settings: Settings) -> AsyncIterator[SharedLink]:
    """For trio. Unless `settings.strict`, a store that cannot be used is served from memory."""
    settings = replace(
        settings, on_damage="raise" if settings.strict else "set_aside", take_shards=False
    )
    async with open_task_group() as group:
        link = SharedLink(settings, group)
        await link.connect()
        yield link
        group.cancel_scope.cancel()


@asynccontextmanager
async def take_engine(settings: Settings, *, degrade: bool) -> AsyncIterator[Running]:
    """`start_engine` for a server. Raises `StoreLocked` unless the holder is a `SharedLink`."""
    async with AsyncExitStack() as stack:
        running, deadline, agreed = None, None, False
        while running is None:
            try:
                running = await stack.enter_async_context(start_engine(settings, degrade=degrade))
            except StoreLocked:
                answer = False if is_postgres(settings.location) else await _ask_holder(settings)
                if answer and not agreed:
                    agreed, deadline = True, anyio.current_time() + _LEAVING_S
                deadline = deadline or anyio.current_time() + _SILENCE_S
                if answer is False or anyio.current_time() > deadline:
                    raise
                await anyio.sleep(0.02)
        yield running


async def _ask_holder(settings: Settings) -> bool | None:
    """None if it does not answer, as when it is starting or exiting."""
    with anyio.move_on_after(PATIENCE_S), suppress(OSError, StoreUnavailable):
        async with _holder_link(settings) as link:
            try:
                return await link.call(AskForStore())
            except NotFound:
                # It is of an earlier release.
                return False
    return None
