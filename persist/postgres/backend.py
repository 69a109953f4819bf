"""The PostgreSQL backend. Other nodes write the same table, so it caches nothing."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

import trio

from perdure.persist.backend import Chunks, Kind, Row, Writes
from perdure.persist.errors import Error, OutcomeUnknown, StoreUnavailable
from perdure.persist.keys import end_of
from perdure.persist.lookups import Lookups
from perdure.persist.memory import in_chunks
from perdure.persist.postgres import loading
from perdure.persist.postgres.connections import Database, Line, Values, run_query, run_script
from perdure.persist.postgres.lease import Lease, read_roster
from perdure.persist.postgres.roster import Member
from perdure.persist.postgres.schema import HEAD, PLACE, within

# PostgreSQL refuses a parameter of over 1 GB.
_STATEMENT_BYTES_MAX = 64 * 1024 * 1024
_FETCH_ROWS = 250

# No key and no JSON text holds this byte. Joining by it is far quicker than building an array.
_APART = b"\x1f"
_SPLIT = r"string_to_array(convert_from(%({})b, 'UTF8'), E'\x1f')"

# A token is unique only in one history of one store. The id is random.
_HELD = """
    SELECT FROM perdure_nodes
    WHERE id = %(id)b AND token = %(token)b AND expires > clock_timestamp()
"""
_CONFIRM = f"SELECT EXISTS ({_HELD})"
# The lock keeps the lease's row, and with it the shards, from changing hands before the commit.
FENCE = f"{_HELD} FOR KEY SHARE"
_COMMIT = f"""
    WITH lease AS ({{fence}}),
    deleted AS (
        DELETE FROM perdure_rows USING unnest({_SPLIT.format("deleted")}) AS gone
        WHERE ({PLACE.format("key")}) = ({PLACE.format("gone")}) AND EXISTS (TABLE lease)
    ),
    written AS (
        INSERT INTO perdure_rows
        SELECT * FROM unnest({_SPLIT.format("keys")}, {_SPLIT.format("values")})
        WHERE EXISTS (TABLE lease)
        ON CONFLICT ({PLACE.format("key")}) DO UPDATE SET value = excluded.value
    )
    SELECT EXISTS (TABLE lease)
"""
_SELECT = "SELECT key, convert_to(value, 'UTF8') FROM perdure_rows"
_IN_ORDER = f"ORDER BY {HEAD.format('key')}, key"
_IN_RANGE = within("%(start)b::text", "%(end)b::text")
_LOOK_UP = f"""
    {_SELECT}, unnest({_SPLIT.format("keys")}) AS wanted
    WHERE ({PLACE.format("key")}) = ({PLACE.format("wanted")})
"""
_SCAN = f"{_SELECT} WHERE {_IN_RANGE} {_IN_ORDER} LIMIT %(limit)b::bigint"
_SCAN_WITHIN_BUDGET = f"""
    SELECT key, convert_to(value, 'UTF8') FROM (
        SELECT *, sum(octet_length(value)) OVER ({_IN_ORDER}) - octet_length(value) AS used
        FROM (
            SELECT * FROM perdure_rows WHERE {_IN_RANGE} {_IN_ORDER} LIMIT %(limit)b::bigint
        ) AS candidates
    ) AS page WHERE used < %(bytes_max)b::bigint {_IN_ORDER}
"""
_COUNT = f"SELECT count(*) FROM perdure_rows WHERE {_IN_RANGE}"
_EVERYTHING = f"""
    BEGIN READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = 0;
    DECLARE everything BINARY CURSOR FOR {_SELECT} {_IN_ORDER};
"""


def _end(prefix: str) -> str:
    # No key begins like this.
    return end_of(prefix) if prefix.strip("\U0010ffff") else "\U0010ffff" * 20


def _statements(writes: Writes) -> Iterator[Values]:
    deleted = [key for key, value in writes.items() if value is None]
    written = ((key, value) for key, value in writes.items() if value is not None)
    for chunk in list(in_chunks(written, _STATEMENT_BYTES_MAX)) or [[]]:
        yield {
            "deleted": "\x1f".join(deleted).encode(),
            "keys": "\x1f".join([key for key, _ in chunk]).encode(),
            "values": _APART.join([value for _, value in chunk]),
        }
        deleted = []


class PostgresBackend:
    """With no lease, it only reads."""

    kind: Kind = "postgresql"

    def __init__(self, database: Database, lease: Lease | None) -> None:
        self.database = database
        self._lease = lease
        self._reader, self._writer = Line(database), Line(database)
        self._lookups = Lookups(self._look_up)
        self._commit_query = _COMMIT.format(fence=FENCE)
        self._failure: Exception | None = None
        # A commit must not straddle a change of the token.
        self._committing = trio.Lock()

    @property
    def lease(self) -> Lease:
        if self._lease is None:
            raise StoreUnavailable(f"{self.database.address} is open for reading only")
        return self._lease

    async def _read(self, query: str, **values: Any) -> list[Any]:
        # A connection that has been idle may be one that a restart of the server has ended.
        may_be_stale = self._reader.is_open
        try:
            return await self._reader.ask(query, **values)
        except StoreUnavailable as error:
            if self._reader.is_open or (self._lease and self._lease.failure):
                raise
            if not may_be_stale:
                # Whoever is refused counts on a recovery, which ends the turns that are open.
                self._failure = error
                raise
        return await self._read(query, **values)

    async def _look_up(self, keys: set[str]) -> dict[str, bytes]:
        return dict(await self._read(_LOOK_UP, keys="\x1f".join(keys).encode()))

    def is_cached(self, key: str) -> bool:
        return False

    async def get(self, key: str) -> bytes | None:
        return await self._lookups.get(key)

    async def scan(
        self,
        prefix: str,
        *,
        after: str | None = None,
        limit: int | None = None,
        bytes_max: int | None = None,
    ) -> list[Row]:
        start = prefix if after is None else max(prefix, after + "\x01")
        bounds = {"start": start, "end": _end(prefix), "limit": limit}
        if bytes_max is None:
            return await self._read(_SCAN, **bounds)
        return await self._read(_SCAN_WITHIN_BUDGET, **bounds, bytes_max=bytes_max)

    async def count(self, prefix: str) -> int:
        [(rows,)] = await self._read(_COUNT, start=prefix, end=_end(prefix))
        return int(rows)

    async def roster(self) -> list[Member]:
        async def read() -> list[Member]:
            async with self._reader.held() as connection:
                return await read_roster(connection)

        return await self.database.portal.call(read)

    @trio.lowlevel.enable_ki_protection
    async def commit(self, writes: Writes) -> None:
        """One round trip. With nothing to write, it only confirms that the lease is held."""
        if failure := self._failure or self.lease.failure:
            raise StoreUnavailable(str(failure))
        with trio.CancelScope(shield=True):
            async with self._committing:
                try:
                    await self.database.portal.call(self._commit, writes)
                except Error as error:
                    self._failure = self.lease.failure or error
                    raise OutcomeUnknown(f"a commit failed: {self._failure}") from error

    async def _commit(self, writes: Writes) -> None:
        holder = {"id": self.lease.id, "token": self.lease.token}
        statements = [{**holder, **values} for values in _statements(writes)]

        async def run(query: str, values: Values) -> None:
            if await run_query(connection, query, values) != [(True,)]:
                raise StoreUnavailable(f"this node's lease on {self.database.address} has ended")

        async with self._writer.held() as connection:
            if not writes:
                await run(_CONFIRM, holder)
            elif len(statements) == 1:
                await run(self._commit_query, statements[0])
            else:
                async with connection.transaction():
                    for values in statements:
                        await run(self._commit_query, values)

    async def take(self, shards: set[int]) -> frozenset[int]:
        """Hold these and no others under a new token. Gives those that were to be had."""
        async with self._committing:
            return await self.lease.take(shards)

    async def recover(self) -> None:
        """Giving up the former lease settles any commit in doubt, one way or the other."""
        await self._close_lines()
        await self.lease.join()
        self._failure = None

    async def compact(self) -> None:
        async with self.database.apart() as connection:
            await self.database.portal.call(run_script, connection, "VACUUM FULL perdure_rows")

    @asynccontextmanager
    async def everything(self) -> AsyncIterator[Chunks]:
        async def fetch() -> list[Row]:
            query = f"FETCH {_FETCH_ROWS} FROM everything".encode()
            cursor = await connection.execute(query, prepare=False, binary=True)
            return await cursor.fetchall()

        async def chunks() -> Chunks:
            with self.database.translating():
                while rows := await self.database.portal.call(fetch):
                    yield rows
                    await trio.lowlevel.checkpoint()

        async with self.database.apart() as connection:
            await self.database.portal.call(run_script, connection, _EVERYTHING)
            yield chunks()

    async def replace(self, chunks: Chunks) -> None:
        await loading.load(self.database, chunks, present="replace")
        await self.recover()

    async def restore(self, chunks: Chunks) -> str | None:
        """Other nodes write until the last moment, so the old rows are kept in the same commit."""
        kept = await loading.load(self.database, chunks, present="keep")
        return None if kept is None else str(kept)

    async def _close_lines(self) -> None:
        for line in (self._reader, self._writer):
            await self.database.portal.call(line.close)

    async def aclose(self) -> None:
        if self._lease is not None:
            await self._lease.leave()
        await self._close_lines()
