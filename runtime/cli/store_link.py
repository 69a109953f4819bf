"""Reaches a store: by opening it, or through the socket of the process that holds it."""

import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

import anyio

from perdure.actors.core.checks import check_fields
from perdure.actors.core.operation import Operation
from perdure.admin.progress import GetProgress
from perdure.compat.dal.importer import upgrade
from perdure.engine import Engine
from perdure.links.link import Link
from perdure.opening.engine import READERS, start_engine
from perdure.persist.errors import Invalid, NotFound, StoreDamaged, StoreLocked, StoreUnavailable
from perdure.persist.local.disk import Disk, reporting
from perdure.persist.local.location import logs_of, resolve
from perdure.persist.local.lock import lock_path
from perdure.persist.opening import read_backend
from perdure.persist.overlay import OverlayBackend
from perdure.persist.postgres.address import is_postgres
from perdure.server.control_socket import socket_path
from perdure.settings import MEMORY, Settings
from perdure.task_group import open_task_group

R = TypeVar("R")

# A holder that is starting or exiting has the lock and no socket.
_PATIENCE_S = 15


class _Inspector:
    """A link for operations that need no actors, on a store that is only read."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def call(self, op: Operation[R]) -> R:
        check_fields(op)
        return cast(R, await op.perform(self._engine))


def is_missing(settings: Settings) -> bool:
    """A journal alone is a damaged store, and a lock file alone may be a degraded server's."""
    if settings.location == MEMORY:
        return False
    if is_postgres(settings.location):
        # In a thread, since the caller may have a loop running or none.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: anyio.run(_has_no_tables, settings, backend="trio")).result()
    path = resolve(settings.location)
    with reporting(f"read {path}"):
        return not (path.exists() or lock_path(path).exists() or logs_of(Disk(), path))


async def _has_no_tables(settings: Settings) -> bool:
    try:
        async with read_backend(settings.location):
            return False
    except NotFound:
        return True


@asynccontextmanager
async def open_link(
    settings: Settings,
    *,
    inspect: bool = False,
    writes: bool = True,
    damage: StoreDamaged | None = None,
) -> AsyncIterator[Link]:
    """A store that nobody holds is created, migrated or repaired only for one who `writes`.

    `inspect` is for operations that need no actors, and so can do with a store that is only read.
    """
    if settings.location == MEMORY:
        raise Invalid("persistence is off, so there is no store to reach; name one with --store")
    deadline = anyio.current_time() + _PATIENCE_S
    while True:
        async with AsyncExitStack() as stack:
            try:
                link: Link | None = await (
                    _inspect(stack, settings)
                    if inspect
                    else _open(stack, settings, damage)
                    if writes
                    else _read(stack, settings)
                )
            except StoreLocked as locked:
                if is_postgres(settings.location):
                    raise
                link = await _call_holder(stack, settings)
                if link is None and anyio.current_time() > deadline:
                    raise StoreLocked(f"{locked}. It does not answer on its socket.") from None
            if link is not None:
                yield link
                return
        await anyio.sleep(0.05)


async def _inspect(stack: AsyncExitStack, settings: Settings) -> Link:
    opened = await stack.enter_async_context(read_backend(settings.location, upgrade=upgrade))
    return _Inspector(Engine(opened, settings, READERS))


async def _open(stack: AsyncExitStack, settings: Settings, damage: StoreDamaged | None) -> Link:
    # A command is over too soon for shards to be worth moving to it.
    starting = start_engine(replace(settings, take_shards=False), damage=damage)
    return (await stack.enter_async_context(starting)).link


async def _read(stack: AsyncExitStack, settings: Settings) -> Link:
    """Whatever the actors change as they boot, such as a timer that is due, stays in memory."""
    opened = await stack.enter_async_context(read_backend(settings.location, upgrade=upgrade))
    if opened.url:
        # Other nodes may be changing the rows, so only their holders can answer.
        return await _open(stack, settings, None)
    engine = Engine(replace(opened, backend=OverlayBackend(opened.backend)), settings, READERS)
    started = anyio.Event()
    (await stack.enter_async_context(open_task_group())).start_soon(engine.run, started.set)
    stack.callback(engine.close)
    await started.wait()
    return engine


async def _call_holder(stack: AsyncExitStack, settings: Settings) -> Link | None:
    # Imported here, so that a command on an idle store does not wait for the HTTP client to load.
    from perdure.links.http import open_socket_link

    try:
        path = socket_path(Path(os.path.realpath(settings.location)))
        link = await stack.enter_async_context(open_socket_link(path))
        await link.call(GetProgress())
    except (OSError, StoreUnavailable):
        return None
    return link
