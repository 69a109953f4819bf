"""Reaches a store: by opening it, or through the socket of the process that holds it."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar, cast

import anyio

from perdure.actors.checks import check_fields
from perdure.actors.operation import Operation
from perdure.control import socket_path
from perdure.engine import Engine, start_engine
from perdure.importers.dal import upgrade
from perdure.links import Link
from perdure.operating import GetProgress
from perdure.persist.errors import Invalid, StoreLocked, StoreUnavailable
from perdure.persist.opening import read_backend
from perdure.settings import MEMORY, Settings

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


@asynccontextmanager
async def reach(settings: Settings, *, inspect: bool = False) -> AsyncIterator[Link]:
    """With `inspect`, a store that nobody holds is neither created, migrated nor repaired."""
    if settings.location == MEMORY:
        raise Invalid("persistence is off, so there is no store to reach; name one with --store")
    deadline = anyio.current_time() + _PATIENCE_S
    while True:
        async with AsyncExitStack() as stack:
            try:
                link: Link | None = await _open(stack, settings, inspect)
            except StoreLocked as locked:
                link = await _call_holder(stack, settings)
                if link is None and anyio.current_time() > deadline:
                    raise StoreLocked(f"{locked}. It does not answer on its socket.") from None
            if link is not None:
                yield link
                return
        await anyio.sleep(0.05)


async def _open(stack: AsyncExitStack, settings: Settings, inspect: bool) -> Link:
    if inspect:
        opened = await stack.enter_async_context(read_backend(settings.location, upgrade=upgrade))
        return _Inspector(Engine(opened, settings))
    return (await stack.enter_async_context(start_engine(settings))).link


async def _call_holder(stack: AsyncExitStack, settings: Settings) -> Link | None:
    # Imported here, so that a command on an idle store does not wait for the HTTP client to load.
    from perdure.http.client import open_socket_link

    try:
        path = socket_path(Path(os.path.realpath(settings.location)))
        link = await stack.enter_async_context(open_socket_link(path))
        await link.call(GetProgress())
    except (OSError, StoreUnavailable):
        return None
    return link
