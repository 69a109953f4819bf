"""A store of format 2 is raised before anything is written to it, and never by a reader."""

import json
import random
import secrets
import shutil
from contextlib import contextmanager, suppress
from itertools import count

import psycopg
import pytest
import trio

import perdure
from perdure.admin.restore import Restore
from perdure.persist.backend import FORMAT_VERSION
from perdure.persist.copying import check_store, copy_store
from perdure.persist.memory import MemoryBackend
from perdure.persist.opening import open_backend, read_backend
from perdure.testing.device import Device
from tests.actors.cluster.support import connect, sql
from tests.persist.stores import content, files, log_of, query, stored
from tests.support import SAMPLES, cli, until

JOIN_OF_FORMAT_2 = """
    SELECT pg_advisory_lock(7);
    INSERT INTO perdure_nodes VALUES (
        7, 999, '{}', now(), now() + interval '%s', '{"pid": 4711, "host": "vega"}'
    )
"""


def copy_sample(name, folder):
    folder.mkdir()
    for file in (SAMPLES / "format-2").glob(name + "*"):
        shutil.copyfile(file, folder / file.name)
    return folder / name


@pytest.fixture
def old_url(postgres):
    schema = f"test_{secrets.token_hex(6)}"
    sql(postgres.url, (SAMPLES / "format-2/postgres.sql").read_text().replace("format_2", schema))
    return f"{postgres.url}&schema={schema}"


@pytest.fixture(params=["state.json", "state.db", "postgres"])
def old(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("old_url")
    return copy_sample(request.param, tmp_path / "old")


def format_of(store):
    if isinstance(store, str):
        return sql(store, "SELECT rows FROM perdure_version")[0][0]
    if store.suffix == ".db":
        return query(store, "PRAGMA user_version")[0][0]
    return json.loads(store.read_bytes())["version"]


async def test_opening_for_writing_raises_it_and_changes_no_row(old, caplog):
    rows = await stored(old)
    for _ in range(2):
        async with open_backend(old) as opened:
            assert format_of(old) == FORMAT_VERSION
            assert (await content(opened.backend), opened.warnings) == (rows, [])
    assert caplog.text.count("earlier releases refuse") == 1


async def test_readers_leave_it_as_it_is(old, tmp_path):
    before = isinstance(old, str) or files(old.parent)
    async with read_backend(old) as opened:
        rows = await content(opened.backend)
        assert await check_store(opened) == len(rows)
        assert await opened.backend.get("sweeper/last") == rows["sweeper/last"]
        for name in ("copy.json", "copy.db"):
            await copy_store(opened.backend, tmp_path / name)
            assert await stored(tmp_path / name) == rows
    async with perdure.open_runtime("other.db") as rt:
        await rt._link.call(Restore(str(old)))
    assert isinstance(old, str) or files(old.parent) == before
    assert format_of(old) == 2


async def test_a_snapshot_of_format_2_in_another_layout_is_verified_and_raised(tmp_path):
    path = copy_sample("state.json", tmp_path / "old")
    rows = await stored(path)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    async with open_backend(path) as opened:
        assert (await content(opened.backend), format_of(path)) == (rows, FORMAT_VERSION)


async def test_a_new_journal_does_not_continue_an_old_snapshot_that_is_put_back(tmp_path):
    path = copy_sample("state.json", tmp_path / "old")
    log_of(path).unlink()
    rows, back = await stored(path), copy_sample("state.json", tmp_path / "back")
    log_of(back).unlink()
    async with open_backend(path) as opened:
        await opened.backend.commit({"new": b"1"})
        shutil.copy(log_of(path), back.parent)
    assert await stored(back) == rows


@pytest.mark.slow
@pytest.mark.parametrize("seed", [None, 1, 2])
async def test_a_power_cut_at_any_call_leaves_no_new_row_in_format_2(tmp_path, seed):
    rows = await stored(copy_sample("state.json", tmp_path / "sample"))
    for cut in count():
        path, disk = copy_sample("state.json", tmp_path / str(cut)), Device()
        disk.cut_power_after(cut)
        with suppress(perdure.StoreUnavailable, perdure.OutcomeUnknown):
            async with open_backend(path, disk=disk) as opened:
                await opened.backend.commit({"new": b"1"})
        if disk.powered:
            assert cut > 25
            return
        disk.reboot(seed and random.Random(seed * 100 + cut))
        assert format_of(path) == FORMAT_VERSION or await stored(path) == rows
        async with open_backend(path, disk=disk) as opened:
            assert await content(opened.backend) in (rows, rows | {"new": b"1"})
            assert not any("does not continue" in warning for warning in opened.warnings)


@contextmanager
def node_of_format_2(url, lease="1 hour"):
    with connect(url) as connection:
        connection.execute(JOIN_OF_FORMAT_2 % lease)
        yield


@pytest.mark.parametrize("lease", ["1 hour", "-1 hour"], ids=["running", "frozen"])
async def test_a_database_is_not_raised_under_an_earlier_node(old_url, lease):
    with node_of_format_2(old_url, lease):
        with pytest.raises(perdure.StoreLocked, match=r"stop them all .*process 4711 on vega"):
            async with open_backend(old_url):
                pass
        with pytest.raises(perdure.StoreLocked):
            await copy_store(MemoryBackend({"a": b"1"}), old_url, overwrite=True)
        assert format_of(old_url) == 2
    await until(lambda: sql(old_url, "SELECT pg_try_advisory_lock(7)") == [(True,)])
    async with open_backend(old_url):
        assert format_of(old_url) == FORMAT_VERSION


def test_a_command_says_which_nodes_to_stop(old_url):
    with node_of_format_2(old_url):
        said = cli("agent", "list", "--store", old_url, code=1).stderr
    assert said.rstrip().endswith("stop them all first (process 4711 on vega)")


async def test_an_earlier_node_that_has_read_the_version_cannot_join_afterwards(old_url, url):
    for store in (old_url, url):
        async with open_backend(store):
            with pytest.raises(psycopg.errors.CheckViolation), node_of_format_2(store):
                pass


async def test_nodes_that_start_together_all_join(old_url):
    async def start():
        async with open_backend(old_url) as opened:
            await until(lambda: len(opened.backend.lease.roster) == 4 or done)
            done.append(opened.backend.lease.failure)

    done = []
    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(start)
    assert done == [None] * 4


async def test_a_copy_raises_the_database_that_it_fills_and_not_one_that_refuses_it(old_url):
    with pytest.raises(perdure.Conflict):
        await copy_store(MemoryBackend({"a": b"1"}), old_url)
    assert format_of(old_url) == 2
    await copy_store(MemoryBackend({"a": b"1"}), old_url, overwrite=True)
    assert format_of(old_url) == FORMAT_VERSION
