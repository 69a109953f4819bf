"""What only PostgreSQL has: its URL, its schema, and the fence. The contract is in test_backend."""

import traceback
from pathlib import Path

import psycopg
import pytest
import trio
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import perdure
from perdure.chaos.postgres import scratch_postgres
from perdure.persist.opening import open_backend, read_backend
from perdure.persist.postgres import backend as postgres_backend
from perdure.persist.postgres.address import is_postgres, parse_address
from perdure.persist.postgres.connections import run_query
from perdure.persist.postgres.roster import NodeOptions
from tests.actors.cluster.support import connect, sql
from tests.persist.stores import content
from tests.support import until


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("postgresql://me:s%40cret@db:5433/app", "postgresql://me@db:5433/app"),
        (" Postgres://db/app?password=secret&sslmode=require\n", "postgresql://db/app"),
        ("postgresql://[::1]:1,b:2/app?schema=team", "postgresql://[::1]:1,b:2/app?schema=team"),
        ("postgresql:///app?schema=perdure&host=/run", "postgresql:///app?host=/run"),
        ("host=a,b password='se cret' schema=team", "postgresql://?host=a,b&schema=team"),
    ],
)
def test_a_url_is_shown_without_its_secrets(typed, shown):
    assert str(address := parse_address(typed)) == shown
    assert "cret" not in repr(address) and "schema" not in address.conninfo


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://me:a@secret@db/app", "%40"),
        ("postgresql://me:a/secret@db/app", "%2F"),
        ("postgresql://me:a?secret@db/app", "%3F"),
        ("postgresql://me:secret%@db/app", "%25"),
        ("postgresql://me:secret/app", "is the @ missing"),
        ("postgresql://me:secret@[db/app", "malformed"),
        ("postgresql://me:secret@db/app?ssl_mode=on", "ssl_mode"),
        ("postgresql://me:secret@db/app?schema=A;B", "schema"),
        ("postgresql+psycopg://me:secret@db/app", "postgresql://"),
        (Path("postgresql://me:secret@db/app"), "must be text"),
    ],
)
async def test_a_mistyped_url_is_refused_with_the_cause_and_without_the_password(url, cause):
    with pytest.raises(perdure.Invalid, match=cause) as raised:
        async with perdure.open_runtime(url):
            pass
    assert "secret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("jdbc:postgresql:///app?host=HERE&password=secret", "no jdbc:"),
        ("JDBC:postgresql:app?host=HERE&user=secret", "no jdbc:"),
        ('"postgresql://me:secret@/app?host=HERE"', "starts with postgresql://"),
        ("DATABASE_URL=postgresql://me:secret@/app?host=HERE", "starts with postgresql://"),
        ("host=HERE password='secret", "single quotes"),
        ("host=HERE password=my secret", "single quotes"),
        ("host=HERE user= password=secret", "single quotes"),
        ("'host=HERE password=secret'", "keywords"),
        ("host=HERE;password=secret", "spaces between"),
        ("Host=HERE;User Id=me;Password=secret", "spaces between"),
        ("dbname=postgresql://me:secret@/app host=HERE", "keywords"),
        ("usr=me host=HERE password=secret", "usr"),
    ],
)
async def test_an_address_in_another_form_never_becomes_a_file(address, cause, tmp_path):
    with pytest.raises(perdure.Invalid, match=cause) as raised:
        async with perdure.open_runtime(address.replace("HERE", str(tmp_path))):
            pass
    assert "secret" not in "".join(traceback.format_exception(raised.value))
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "keywords",
    [
        "dbname=app",
        "host=/run/postgresql",
        " host = a,b\tport= 1,2\nuser =me ",
        r"user='' password='a \' \\ b' application_name=x\ y",
        "host=::1 password=a@b/c?d&e=f%41+é# options='-c a=b'",
        "sslmode=require service=live password=",
    ],
)
def test_keywords_mean_what_they_do_to_libpq(keywords):
    assert is_postgres(keywords)
    assert conninfo_to_dict(parse_address(keywords).conninfo) == conninfo_to_dict(keywords)


@pytest.mark.parametrize(
    "path", ["user=42/state.db", "host=a.json", "./host=db", "run=1 day=2", "a/user=1/my state"]
)
async def test_a_path_with_an_equals_sign_is_still_a_path(path):
    async with open_backend(path) as opened:
        assert opened.path == Path(path).absolute()


async def test_keywords_name_the_same_store_as_the_url(url):
    address = parse_address(url)
    keywords = f"{make_conninfo(address.conninfo, password='secret')} schema={address.schema}"
    async with perdure.open_runtime(keywords) as rt:
        await (await rt.spawn("a")).remember("k", 1)
        assert "secret" not in (await rt.status()).location
        await rt.backup(keywords + "_copy")
    async with perdure.open_runtime(url + "_copy") as rt:
        assert await rt.agent("a").recall("k") == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("change", "error", "reason"),
    [
        ("UPDATE perdure_version SET schema = 2", perdure.StoreTooNew, "schema version 2"),
        ("UPDATE perdure_version SET rows = 99", perdure.StoreTooNew, "format 99"),
        ("ALTER TABLE perdure_rows SET UNLOGGED", perdure.StoreUnavailable, "SET LOGGED"),
    ],
)
async def test_a_store_that_is_not_safe_is_refused_even_to_a_server(url, change, error, reason):
    async with open_backend(url):
        pass
    sql(url, change)
    with pytest.raises(error, match=reason):
        async with open_backend(url, on_unavailable="degrade", on_damage="set_aside"):
            pass


async def test_a_database_that_does_not_sync_is_refused_then_and_later():
    with scratch_postgres() as server:
        async with open_backend(server.url, node=NodeOptions(lease_s=1.5)) as opened:
            sql(server.url, "ALTER SYSTEM SET fsync = off")
            sql(server.url, "SELECT pg_reload_conf()")
            await until(lambda: opened.backend.lease.failure)
            with pytest.raises(perdure.StoreUnavailable, match="fsync = off"):
                await opened.backend.commit({"a": b"1"})
        with pytest.raises(perdure.StoreUnavailable, match="fsync = off"):
            async with open_backend(server.url):
                pass
        async with read_backend(server.url) as opened:
            assert await content(opened.backend) == {}


async def test_nodes_that_start_together_create_one_schema(url):
    async def start():
        async with open_backend(url):
            pass

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(start)
    assert sql(url, "TABLE perdure_version") == [(1, 3)]


async def test_a_takeover_waits_for_a_commit_under_way_and_fails_the_next(url):
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    async with open_backend(url) as opened:
        await opened.backend.commit({"a": b"0"})
        with connect(url) as blocker, connect(url) as heir:
            heir.execute("SET lock_timeout = 50")
            async with trio.open_nursery() as nursery:
                with blocker.transaction():
                    blocker.execute("SELECT FROM perdure_rows FOR UPDATE")
                    nursery.start_soon(opened.backend.commit, {"a": b"1"})
                    await until(lambda: sql(url, waiting))
                    with pytest.raises(psycopg.errors.LockNotAvailable):
                        heir.execute("DELETE FROM perdure_nodes")
            heir.execute("SET lock_timeout = 0; DELETE FROM perdure_nodes")
        with pytest.raises((perdure.OutcomeUnknown, perdure.StoreUnavailable), match="lease"):
            await opened.backend.commit({"a": b"2", "b": b"2"})
        await opened.backend.recover()
        assert await content(opened.backend) == {"a": b"1"}


async def test_another_node_with_the_same_token_does_not_pass_the_fence(url):
    async with open_backend(url, node=NodeOptions(lease_s=600)) as opened:
        sql(url, "UPDATE perdure_nodes SET id = 1")
        with pytest.raises(perdure.OutcomeUnknown, match="lease"):
            await opened.backend.commit({"a": b"1"})
        assert await content(opened.backend) == {}


async def test_a_node_that_freezes_in_a_transaction_loses_its_locks(url):
    async with open_backend(url, node=NodeOptions(lease_s=1.5)) as opened:
        backend = opened.backend

        async def freeze():
            async with backend._writer.held() as connection:
                await connection.execute("BEGIN")
                holder = {"id": backend.lease.id, "token": backend.lease.token}
                assert await run_query(connection, postgres_backend.FENCE, holder) == [()]

        await backend.database.portal.call(freeze)
        assert sql(url, "SET lock_timeout = '30s'; DELETE FROM perdure_nodes") is None
        assert sql(url, "TABLE perdure_nodes") == []


async def test_a_batch_of_several_statements_is_whole_or_absent(url, monkeypatch):
    monkeypatch.setattr(postgres_backend, "_STATEMENT_BYTES_MAX", 1000)
    rows = {f"k/{number}": b"1" for number in range(20)}
    async with open_backend(url) as opened:
        await opened.backend.commit(rows)
        with pytest.raises(perdure.OutcomeUnknown):
            await opened.backend.commit(dict.fromkeys(rows, b"2") | {"z": b"\xff"})
        await opened.backend.recover()
        assert await content(opened.backend) == rows
