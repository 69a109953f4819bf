"""PostgreSQL as it is deployed: behind a pooler, with standbys, and with a role's own limits."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
import trio
from psycopg.conninfo import conninfo_to_dict

import perdure
from perdure.chaos.postgres import ScratchPostgres, scratch_postgres
from perdure.persist.copying import copy_store
from perdure.persist.memory import MemoryBackend
from perdure.persist.opening import open_backend, read_backend
from perdure.persist.postgres.address import parse_address
from tests.actors.cluster.support import cluster, name_on, sql
from tests.actors.cluster.test_faults import insist
from tests.persist.stores import content, stored
from tests.support import until

BOUNCER_INI = """
[databases]
postgres = host={server} user=postgres
[pgbouncer]
listen_addr =
listen_port = 5432
unix_socket_dir = {folder}
auth_type = any
"""
# PgBouncer itself sets the application's name, for each client.
CHANGED_SETTINGS = (
    "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"
)


def folder_of(server):
    return conninfo_to_dict(server.url)["host"]


@contextmanager
def pgbouncer(server, **settings):
    """Gives its URL. It listens only on a socket in a private folder."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "install pgbouncer, as .ci/system-packages does"
    with tempfile.TemporaryDirectory(prefix="perdure-pool-", dir="/tmp") as folder:
        text = BOUNCER_INI.format(server=folder_of(server), folder=folder)
        text += "".join(f"{name} = {value}\n" for name, value in settings.items())
        (ini := Path(folder, "pgbouncer.ini")).write_text(text)
        # It refuses to run as root.
        if user := "nobody" if os.geteuid() == 0 else None:
            for path in (folder, ini):
                shutil.chown(path, user)
        with subprocess.Popen([program, "--quiet", ini], user=user, cwd=folder) as process:
            try:
                yield reachable(f"postgresql://postgres@/postgres?host={folder}", process)
            finally:
                process.kill()


def reachable(url, process):
    while process.poll() is None:
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return url
        time.sleep(0.01)
    raise AssertionError("pgbouncer did not start")


def warm_up(url, sessions):
    clients = [psycopg.connect(url) for _ in range(sessions)]
    for step in (lambda client: client.execute("SELECT 1"), psycopg.Connection.commit):
        for client in clients:
            step(client)
    return clients


@pytest.mark.parametrize(
    ("settings", "sessions"),
    [
        ({"pool_mode": "transaction", "default_pool_size": 1}, 1),
        ({"pool_mode": "transaction"}, 3),
        ({"pool_mode": "transaction", "server_round_robin": 1}, 2),
        ({"pool_mode": "statement"}, 0),
    ],
    ids=["one session", "several", "dealt in turn", "statement mode"],
)
async def test_a_pool_that_shares_sessions_is_refused_and_left_as_it_was(
    postgres, url, settings, sessions
):
    async with open_backend(url):
        pass
    with pgbouncer(postgres, **settings) as pool:
        pooled, clients = f"{pool}&schema={parse_address(url).schema}", warm_up(pool, sessions)
        for opening in (open_backend, read_backend):
            with pytest.raises(perdure.StoreUnavailable, match="pool_mode = session"):
                async with opening(pooled):
                    pass
        with pytest.raises(perdure.StoreUnavailable, match="pool_mode = session"):
            await copy_store(MemoryBackend({"a": b"1"}), pooled)
        # Each is now in a transaction, and so on a session of its own.
        assert not any(client.execute(CHANGED_SETTINGS).fetchall() for client in clients)
        for client in clients:
            client.close()
    assert await stored(url) == {}


async def test_nodes_of_two_stores_work_through_one_pool_in_session_mode(postgres, url):
    with pgbouncer(postgres, pool_mode="session") as pool:
        pooled = f"{pool}&schema={parse_address(url).schema}"
        for suffix in ("", "_other"):
            async with cluster(pooled + suffix, None, None) as (a, b):
                await (await a.spawn(name_on(b, "far"))).remember(f"key{suffix}", 1)
        with psycopg.connect(pool) as client:
            assert client.execute(CHANGED_SETTINGS).fetchall() == []
    for suffix in ("", "_other"):
        memory = [key for key in await stored(url + suffix) if "/memory/" in key]
        assert [key.rpartition("/")[2] for key in memory] == [f"key{suffix}"]


async def test_a_session_that_points_at_another_store_misleads_no_commit(url):
    async with open_backend(url) as opened, open_backend(url + "_other") as other:
        schema = other.backend.database.address.schema

        async def mislead():
            for line in (opened.backend._writer, opened.backend._reader):
                async with line.held() as connection:
                    await connection.execute(f"SET search_path = {schema}")

        await opened.backend.database.portal.call(mislead)
        await opened.backend.commit({"a": b"1"})
        assert (await content(opened.backend), await content(other.backend)) == ({"a": b"1"}, {})


@contextmanager
def standby_of(primary):
    with tempfile.TemporaryDirectory(prefix="perdure-pg-", dir="/tmp") as folder:
        standby = ScratchPostgres(Path(folder))
        shutil.rmtree(Path(folder, "data"))
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-d", primary.url]
        assert standby._run("pg_basebackup", *options).wait() == 0
        try:
            standby.start()
            yield standby
        finally:
            standby.crash()


async def test_of_several_hosts_the_primary_is_used_before_and_after_a_failover():
    with scratch_postgres() as primary, standby_of(primary) as standby:
        both = f"user=postgres dbname=postgres host={folder_of(standby)},{folder_of(primary)}"
        async with perdure.open_runtime(both) as rt:
            agent = await rt.spawn("a")
            await agent.remember("k", 1)
            [(written,)] = sql(primary.url, "SELECT pg_current_wal_lsn()")
            replayed = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
            await until(lambda: sql(standby.url, replayed, written) == [(True,)])
            assert "agent/a/memory/k" in await stored(standby.url)
            async with read_backend(both) as opened:
                assert await opened.backend._read("SELECT pg_is_in_recovery()") == [(False,)]
            primary.crash()
            sql(standby.url, "SELECT pg_promote()")
            await insist(agent.remember, "l", 2)
            assert await agent.memory() == {"k": 1, "l": 2}


async def test_a_roles_limits_on_time_do_not_end_a_long_read(postgres, url, monkeypatch):
    async with open_backend(url) as opened:
        await opened.backend.commit({"a": b"1"})
    limits = "SELECT name FROM pg_settings WHERE name ~ '(statement|transaction|session)_timeout$'"
    options = [f"-c {name}=250" for (name,) in sql(postgres.url, limits)]
    monkeypatch.setenv("PGOPTIONS", " ".join(options))
    async with read_backend(url) as opened, opened.backend.everything() as chunks:
        await trio.sleep(0.4)
        assert [chunk async for chunk in chunks] == [[("a", b"1")]]
