"""Connections to the database. They live on a private asyncio loop, which no caller can block."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg import AsyncConnection, sql
from psycopg.conninfo import conninfo_to_dict

from perdure.persist.errors import Invalid, StoreDamaged, StoreUnavailable
from perdure.persist.portal import Portal
from perdure.persist.postgres.address import Address

Connection = AsyncConnection[tuple[Any, ...]]
Values = Mapping[str, Any]

# Unless the URL says otherwise. A host that is gone is given up within about 10 seconds.
_DEFAULTS = {
    "application_name": "perdure",
    "connect_timeout": 5,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}

# Whatever the role's defaults are. The queries all have one right plan, an index scan, and the
# tables change size too fast for their statistics.
_SESSION = """
    SET search_path = {schema};
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') <> 'remote_apply';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = {stall_ms};
    SET statement_timeout = 0;
    SET lock_timeout = 0;
    SET idle_session_timeout = 0;
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET enable_sort = off;
    SET jit = off;
"""
_VERSION_MIN = 140000


class Database:
    """`stall_s` is how long a frozen client may keep a transaction's locks."""

    def __init__(self, address: Address, portal: Portal, stall_s: float) -> None:
        self.address = address
        self.portal = portal
        self._stall_ms = max(1, round(stall_s * 1000))
        self._lines: WeakSet[Connection] = WeakSet()
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(address.conninfo)
        except psycopg.Error as error:
            # libpq may quote the whole URL.
            known = str(error).startswith("invalid URI query parameter")
            reason = str(error).strip() if known else "it is malformed"
            raise Invalid(f"the URL of {address} cannot be used: {reason}") from None

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            damaged = isinstance(
                error, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted
            )
            reason = " ".join((error.diag.message_primary or str(error)).split())
            raise (StoreDamaged if damaged else StoreUnavailable)(
                f"{self.address}: {reason}"
            ) from None

    async def connect(self, *, severable: bool = True) -> Connection:
        options: dict[str, Any] = self._options | {"client_encoding": "UTF8"}
        connection = await AsyncConnection.connect(autocommit=True, prepare_threshold=0, **options)
        if severable:
            self._lines.add(connection)
        try:
            if connection.info.server_version < _VERSION_MIN:
                raise StoreUnavailable(f"{self.address}: perdure needs PostgreSQL 14 or newer")
            schema = sql.Identifier(self.address.schema)
            await run_script(connection, _SESSION, schema=schema, stall_ms=self._stall_ms)
        except BaseException:
            await connection.close()
            raise
        return connection

    def sever(self) -> None:
        """Fail all queries under way, with no help from a server that may not be answering."""
        for connection in self._lines:
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(connection.fileno())) as duplicate,
            ):
                duplicate.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def severing_after(self, seconds: float) -> Iterator[None]:
        alarm = asyncio.get_running_loop().call_later(seconds, self.sever)
        try:
            yield
        finally:
            alarm.cancel()

    @asynccontextmanager
    async def apart(self) -> AsyncIterator[Connection]:
        """For trio: a connection for one long job, which outlives a lost lease."""
        with self.translating():
            connection = await self.portal.call(lambda: self.connect(severable=False))
            try:
                yield connection
            finally:
                await self.portal.call(connection.close)


async def run_script(connection: Connection, script: str, **values: Any) -> list[Any]:
    """Several statements as one transaction, in one round trip. Gives the last one's rows."""
    cursor = await connection.execute(sql.SQL(script).format(**values), prepare=False)
    await cursor.set_result(-1)
    return await cursor.fetchall() if cursor.description else []


async def run_query(connection: Connection, query: str, values: Values) -> list[Any]:
    cursor = await connection.execute(query, values, binary=True)
    return await cursor.fetchall()


class Line:
    """One connection, used by one caller at a time. It is made when first needed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Connection | None = None
        self._lock = asyncio.Lock()

    @property
    def is_open(self) -> bool:
        return self._connection is not None and not self._connection.closed

    @asynccontextmanager
    async def held(self) -> AsyncIterator[Connection]:
        async with self._lock:
            with self._database.translating():
                if self._connection is None or self._connection.closed:
                    self._connection = await self._database.connect()
                yield self._connection

    async def ask(self, query: str, **values: Any) -> list[Any]:
        """For trio. It never raises `Cancelled`."""

        async def ask() -> list[Any]:
            async with self.held() as connection:
                return await run_query(connection, query, values)

        return await self._database.portal.call(ask)

    async def close(self) -> None:
        async with self._lock:
            if self._connection is not None:
                await self._connection.close()
