"""Connections to the database. They live on a private asyncio loop, which no caller can block.

Queries name the tables plainly, and get the store's schema put before each as they are sent. So
no state of a session decides which store a row goes to.
"""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg import AsyncConnection, sql
from psycopg.conninfo import conninfo_to_dict

from perdure.persist.errors import Invalid, StoreDamaged, StoreUnavailable
from perdure.persist.portal import Portal
from perdure.persist.postgres.address import Address

Values = Mapping[str, Any]

_TABLE = re.compile(r'(?<![\w."])perdure_(?:version|rows|nodes|mail|tokens)\b')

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
    SET search_path = pg_catalog;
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
_TRANSACTION_TIMEOUT_SINCE = 170000

# Each client asks twice running, since a pool that deals its sessions in turn could follow a
# plain alternation.
_PROBES = (0, 0, 1, 1) * 8


class Connection(AsyncConnection[tuple[Any, ...]]):
    schema: str


@lru_cache(256)
def qualify(query: str, schema: str) -> str:
    return _TABLE.sub(rf'"{schema}".\g<0>', query)


class Database:
    """`stall_s` is how long a frozen client may keep a transaction's locks."""

    def __init__(self, address: Address, portal: Portal, stall_s: float, *, writing: bool) -> None:
        self.address = address
        self.portal = portal
        self._stall_ms = max(1, round(stall_s * 1000))
        self._lines: WeakSet[Connection] = WeakSet()
        self._vetted = False
        self._vetting = asyncio.Lock()
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(address.conninfo)
        except psycopg.Error as error:
            # libpq may quote the whole URL.
            known = str(error).startswith("invalid URI query parameter")
            reason = str(error).strip() if known else "it is malformed"
            raise Invalid(f"the URL of {address} cannot be used: {reason}") from None
        self._options.setdefault("target_session_attrs", _wanted_server(self._options, writing))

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
        connection = await self._dial(severable)
        try:
            if (version := connection.info.server_version) < _VERSION_MIN:
                raise StoreUnavailable(f"{self.address}: perdure needs PostgreSQL 14 or newer")
            await self._refuse_shared_sessions(connection, severable)
            # First, since the role's own limit is running already.
            unlimited = "SET transaction_timeout = 0;" * (version >= _TRANSACTION_TIMEOUT_SINCE)
            await run_script(connection, unlimited + _SESSION, stall_ms=self._stall_ms)
        except BaseException:
            await connection.close()
            raise
        return connection

    async def _dial(self, severable: bool) -> Connection:
        options: dict[str, Any] = self._options | {"client_encoding": "UTF8"}
        connection = await Connection.connect(autocommit=True, prepare_threshold=0, **options)
        connection.schema = self.address.schema
        if severable:
            self._lines.add(connection)
        return connection

    async def _refuse_shared_sessions(self, connection: Connection, severable: bool) -> None:
        """Before anything is set, which such a pool would pass on to its other clients.

        A pooler does not tell its mode. But it greets with a process id of its own making, and
        only in session mode do two clients keep a server process each.
        """
        async with self._vetting:
            if self._vetted or await _server_pid(connection) == connection.info.backend_pid:
                return
            async with await self._dial(severable) as second:
                clients = (connection, second)
                served = {(client, await _server_pid(clients[client])) for client in _PROBES}
            if not len(served) == len({pid for _, pid in served}) == len(clients):
                raise StoreUnavailable(
                    f"{self.address} is a pool that shares sessions, as PgBouncer does in "
                    "transaction mode, and perdure needs sessions of its own; connect to "
                    "PostgreSQL directly, or through a pool with pool_mode = session"
                )
            self._vetted = True

    def sever(self) -> None:
        """Fail all queries under way, with no help from a server that may not be answering."""
        # What answers next may be another server, or one that was set up anew.
        self._vetted = False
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


def _wanted_server(options: Values, writing: bool) -> str:
    """Of several hosts, never a standby. A reader may name one by itself, as for a backup."""
    hosts = options.get("host") or options.get("hostaddr") or os.environ.get("PGHOST", "")
    default = "read-write" if writing else "primary" if "," in hosts else "any"
    return os.environ.get("PGTARGETSESSIONATTRS") or default


async def _server_pid(connection: Connection) -> int:
    [(pid,)] = await run_script(connection, "SELECT pg_catalog.pg_backend_pid()")
    return int(pid)


async def run_script(connection: Connection, script: str, **values: Any) -> list[Any]:
    """Several statements as one transaction, in one round trip. Gives the last one's rows."""
    statements = sql.SQL(qualify(script, connection.schema)).format(**values)
    cursor = await connection.execute(statements, prepare=False)
    await cursor.set_result(-1)
    return await cursor.fetchall() if cursor.description else []


async def run_query(connection: Connection, query: str, values: Values) -> list[Any]:
    cursor = await connection.execute(qualify(query, connection.schema), values, binary=True)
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
