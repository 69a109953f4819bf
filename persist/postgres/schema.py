"""The tables, and the checks that a database can keep a store safely."""

from psycopg import sql

from perdure.persist.backend import FORMAT_VERSION, log_raised_format
from perdure.persist.errors import (
    NotFound,
    StoreDamaged,
    StoreLocked,
    StoreTooNew,
    StoreUnavailable,
)
from perdure.persist.postgres.address import Address
from perdure.persist.postgres.connections import Connection, qualify, run_script

SCHEMA_VERSION = 1

# An index entry holds 2,700 bytes and a key can be longer, so its end is indexed by a digest.
HEAD = "left({0}, 500)"
PLACE = HEAD + ", (CASE WHEN length({0}) > 500 THEN sha256({0}::bytea) ELSE '' END)"


def within(start: str, end: str) -> str:
    """The condition for keys from `start` up to `end`, in a form that the index serves."""
    first, last = HEAD.format(start), HEAD.format(end)
    return f"{HEAD.format('key')} BETWEEN {first} AND {last} AND key >= {start} AND key < {end}"


# A node reads the version and joins in two steps, and the format may be raised between them.
_BAR_EARLIER_NODES = f"""
    ALTER TABLE perdure_nodes DROP CONSTRAINT IF EXISTS knows_the_format,
        ADD CONSTRAINT knows_the_format
        CHECK ((about ->> 'format')::integer >= {FORMAT_VERSION} IS TRUE);
"""
_CREATE = f"""
    CREATE TABLE perdure_version (schema integer NOT NULL, rows integer NOT NULL);
    INSERT INTO perdure_version VALUES ({SCHEMA_VERSION}, {FORMAT_VERSION});

    CREATE TABLE perdure_rows (key text COLLATE "C" NOT NULL, value text NOT NULL)
        WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.02);
    CREATE UNIQUE INDEX ON perdure_rows ({PLACE.format("key")});

    CREATE SEQUENCE perdure_tokens;
    CREATE TABLE perdure_nodes (
        id bigint PRIMARY KEY,
        token bigint NOT NULL UNIQUE,
        shards integer[] NOT NULL,
        joined timestamptz NOT NULL,
        expires timestamptz NOT NULL,
        about json NOT NULL
    );
    {_BAR_EARLIER_NODES}

    -- Calls under way. A crash of the database fails them anyway, so they need no sync.
    CREATE UNLOGGED TABLE perdure_mail (
        receiver bigint NOT NULL,
        number bigint GENERATED ALWAYS AS IDENTITY,
        sender bigint NOT NULL,
        body bytea NOT NULL,
        PRIMARY KEY (receiver, number)
    );
"""
_SURVEY = """
    SELECT current_setting('server_encoding'),
        EXISTS (SELECT FROM pg_namespace WHERE nspname = {schema}),
        EXISTS (SELECT FROM pg_tables WHERE schemaname = {schema} AND tablename = {table})
"""
_VERSIONS = """
    SELECT schema, rows, ARRAY (
        SELECT relname::text FROM pg_class WHERE relpersistence <> 'p'
            AND oid IN ('perdure_rows'::regclass, 'perdure_nodes'::regclass)
    ) FROM perdure_version
"""
# Whether a node's connection lives. One that is frozen past its lease may yet wake.
_RUNNING = """
    SELECT about ->> 'pid', about ->> 'host' FROM perdure_nodes
    WHERE NOT pg_try_advisory_xact_lock_shared(id) ORDER BY joined
"""
_RAISE_FORMAT = f"""
    DELETE FROM perdure_nodes;
    {_BAR_EARLIER_NODES}
    UPDATE perdure_version SET rows = {FORMAT_VERSION};
"""
# Nodes that start together take turns at creating the tables.
_CREATION_LOCK = 0x70657264_75726500


async def _survey(connection: Connection, schema: str) -> tuple[str, bool, bool]:
    """The database's encoding, whether it has the schema, and whether that has a store."""
    [found] = await run_script(connection, _SURVEY, schema=schema, table="perdure_version")
    return tuple(found)


async def create(connection: Connection, schema: str) -> None:
    """In the caller's transaction."""
    _, has_schema, has_store = await _survey(connection, schema)
    if not has_store:
        # Even with IF NOT EXISTS, creating a schema takes a right that its owner may lack.
        script = "CREATE SCHEMA {name};" * (not has_schema) + qualify(_CREATE, schema)
        await run_script(connection, script, name=sql.Identifier(schema))


async def prepare(connection: Connection, address: Address, *, writing: bool) -> None:
    """Create the tables for one who is `writing`, and raise if the store cannot be used."""
    encoding, _, has_store = await _survey(connection, address.schema)
    if encoding != "UTF8":
        raise StoreUnavailable(f"{address} has the encoding {encoding}; create it as UTF8")
    if writing:
        [(fsync,)] = await run_script(connection, "SHOW fsync")
        require_fsync(address, fsync)
    if not has_store:
        if not writing:
            raise NotFound(f"there is no store at {address}")
        async with connection.transaction():
            await run_script(connection, "SELECT pg_advisory_xact_lock({n})", n=_CREATION_LOCK)
            await create(connection, address.schema)
    if len(versions := await run_script(connection, _VERSIONS)) != 1:
        raise StoreDamaged(f"{address} is damaged: perdure_version must have exactly one row")
    [(schema_version, format_version, unlogged)] = versions
    if schema_version > SCHEMA_VERSION or format_version > FORMAT_VERSION:
        raise StoreTooNew(
            f"{address} has schema version {schema_version} and format {format_version}, and this "
            f"release knows only {SCHEMA_VERSION} and {FORMAT_VERSION}; upgrade perdure"
        )
    if writing and unlogged:
        raise StoreUnavailable(
            f"{address}: {unlogged[0]} is unlogged, so a crash would empty it; "
            f"run ALTER TABLE {address.schema}.{unlogged[0]} SET LOGGED"
        )


async def raise_format(connection: Connection, address: Address) -> None:
    """Must precede any write. Within a transaction of the caller's, it is part of that."""
    # Asked first without the lock, which would hold up the nodes that are running.
    if await _needs_raising(connection, address):
        async with connection.transaction():
            await run_script(connection, "LOCK perdure_nodes")
            if await _needs_raising(connection, address):
                await run_script(connection, _RAISE_FORMAT)
                log_raised_format(address)


async def _needs_raising(connection: Connection, address: Address) -> bool:
    """Raises `StoreLocked` if so, while nodes of an earlier release are running."""
    # In this order, a node that has raised the format just now is not taken for one of those.
    running = await run_script(connection, _RUNNING)
    [(version,)] = await run_script(connection, "SELECT rows FROM perdure_version")
    if version < FORMAT_VERSION and running:
        nodes = ", ".join(f"process {pid} on {host}" for pid, host in running)
        raise StoreLocked(
            f"{address} must go from format {version} to {FORMAT_VERSION}, which the nodes of an "
            f"earlier release would misread; stop them all first ({nodes})"
        )
    return bool(version < FORMAT_VERSION)


def require_fsync(address: Address, setting: str) -> None:
    if setting != "on":
        raise StoreUnavailable(
            f"{address} runs with fsync = off, so a power cut could lose or damage anything "
            "that it has acknowledged; set fsync = on"
        )
