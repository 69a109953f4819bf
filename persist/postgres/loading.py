"""Swapping all the rows of a store for others, in one transaction."""

import datetime as dt
from dataclasses import replace
from typing import Literal

from psycopg import sql

from perdure.persist.backend import Chunks, Row
from perdure.persist.errors import Conflict, OutcomeUnknown, StoreLocked, StoreUnavailable
from perdure.persist.postgres import schema
from perdure.persist.postgres.address import Address
from perdure.persist.postgres.connections import Connection, Database, run_script
from perdure.persist.postgres.lease import read_roster

# What to do about the rows and the nodes that are there. Only "keep" and "replace" depose nodes.
Present = Literal["refuse", "overwrite", "replace", "keep"]

_STAGE = "CREATE TEMPORARY TABLE incoming (key text, value text)"
_LOCK = """
    BEGIN;
    SET LOCAL idle_in_transaction_session_timeout = '1min';
    LOCK perdure_nodes IN EXCLUSIVE MODE;
    SELECT EXISTS (SELECT FROM perdure_rows);
"""
_KEEP = """
    INSERT INTO {kept}.perdure_rows TABLE perdure_rows;
    SELECT setval(format('%I.perdure_tokens', {name}), nextval('perdure_tokens'));
"""
# New letters must sort after those that come in, whose keys begin with another store's numbers.
_SWAP = """
    SELECT pg_notify('perdure_' || id, 'roster') FROM perdure_nodes;
    DELETE FROM perdure_nodes;
    DELETE FROM perdure_rows;
    INSERT INTO perdure_rows TABLE pg_temp.incoming;
    SELECT setval('perdure_tokens', greatest(nextval('perdure_tokens'), (
        SELECT max(substring(key FROM '^letter/([0-9]{{15}})')::bigint) FROM pg_temp.incoming
    )));
"""


async def load(database: Database, chunks: Chunks, *, present: Present) -> Address | None:
    """Every node loses its lease, and so starts afresh. Gives the place of the rows it kept."""

    async def copy(rows: list[Row]) -> None:
        async with connection.cursor().copy("COPY pg_temp.incoming FROM STDIN") as stream:
            for key, value in rows:
                await stream.write_row((key, value.decode()))

    call = database.portal.call
    async with database.apart() as connection:
        await call(run_script, connection, _STAGE)
        async for chunk in chunks:
            await call(copy, chunk)
        kept = await call(_swap, connection, database.address, present)
        try:
            with database.translating():
                await call(run_script, connection, "COMMIT")
        except StoreUnavailable as error:
            raise OutcomeUnknown(f"replacing the rows failed: {error}") from error
    return kept


async def _swap(connection: Connection, address: Address, present: Present) -> Address | None:
    [(has_rows,)] = await run_script(connection, _LOCK)
    if present in ("refuse", "overwrite") and (nodes := await read_roster(connection)):
        raise StoreLocked(
            f"{address} is in use by process {nodes[0].pid} on {nodes[0].host}; "
            "stop its nodes, or use `perdure restore`"
        )
    if present == "refuse" and has_rows:
        raise Conflict(f"{address} holds a store; choose another schema, or ask to overwrite it")
    await schema.raise_format(connection, address)
    kept = None
    if present == "keep" and has_rows:
        moment = f"{dt.datetime.now(dt.UTC):%Y%m%d%H%M%S%f}"
        kept = replace(address, schema=f"{address.schema[:27]}_before_restore_{moment}")
        await schema.create(connection, kept.schema)
        await run_script(connection, _KEEP, name=kept.schema, kept=sql.Identifier(kept.schema))
    await run_script(connection, _SWAP)
    return kept
