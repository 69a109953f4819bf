"""Opening a store in PostgreSQL: as a node, to read it, or to fill it."""

import importlib.metadata
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from perdure.persist.backend import FORMAT_VERSION, Chunks
from perdure.persist.errors import Invalid
from perdure.persist.portal import Portal
from perdure.persist.postgres.address import parse_address
from perdure.persist.postgres.roster import About, NodeOptions
from perdure.persist.threads import in_thread

try:
    from perdure.persist.postgres import loading, schema
    from perdure.persist.postgres.backend import PostgresBackend
    from perdure.persist.postgres.connections import Database
    from perdure.persist.postgres.lease import Lease
except ImportError as error:
    raise Invalid(f"PostgreSQL needs `pip install 'perdure[postgres]'`: {error}") from error


@asynccontextmanager
async def _reach(
    location: str, lease_s: float = NodeOptions.lease_s, *, writing: bool
) -> AsyncIterator[Database]:
    address, portal = parse_address(location), await in_thread(Portal)
    try:
        yield Database(address, portal, lease_s / 2, writing=writing)
    finally:
        await in_thread(portal.close)


async def _prepare(database: Database, *, writing: bool) -> None:
    async with database.apart() as connection:
        await database.portal.call(
            lambda: schema.prepare(connection, database.address, writing=writing)
        )


def _about(node: NodeOptions) -> About:
    return About(
        host=socket.gethostname(),
        pid=os.getpid(),
        release=importlib.metadata.version("perdure"),
        format=FORMAT_VERSION,
        guest=node.guest,
    )


@asynccontextmanager
async def open_postgres(location: str, node: NodeOptions | None) -> AsyncIterator[PostgresBackend]:
    """As a `node`, create the store if need be, and join the others. Otherwise only read."""
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(
            _reach(location, (node or NodeOptions()).lease_s, writing=node is not None)
        )
        lease = None if node is None else Lease(database, node.lease_s, _about(node))
        backend = PostgresBackend(database, lease)
        stack.push_async_callback(backend.aclose)
        await (_prepare(database, writing=False) if lease is None else lease.join())
        yield backend


async def fill(location: str, chunks: Chunks, *, overwrite: bool) -> None:
    """Make a new store of the rows, whole or not at all."""
    async with _reach(location, writing=True) as database:
        await _prepare(database, writing=True)
        await loading.load(database, chunks, present="overwrite" if overwrite else "refuse")
