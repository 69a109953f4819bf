"""Each state that a store can be in when it is opened, on both backends."""

import codecs
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest
import trio

from perdure.persist.errors import (
    Invalid,
    NotFound,
    StoreDamaged,
    StoreLocked,
    StoreTooNew,
    StoreUnavailable,
)
from perdure.persist.opening import open_backend, read_backend
from perdure.testing.device import Device
from tests.persist.stores import (
    DAL_ROWS,
    DAL_TEXT,
    ReadOnlyDisk,
    chunks_of,
    content,
    files,
    fill_dal,
    flip,
    log_of,
    on_both,
    query,
    stored,
    upgrade,
    write_crashed,
    write_dal,
    write_store,
)

ROWS = {"a": b"1"}
SERVING = {"on_damage": "set_aside", "on_unavailable": "degrade", "upgrade": upgrade}


async def refused(path, error, match=None, **options):
    before = files(path.parent)
    with pytest.raises(error, match=match):
        async with open_backend(path, **options):
            pass
    assert files(path.parent) == before


async def degraded(path, rows, **options):
    before = files(path.parent)
    async with open_backend(path, **SERVING, **options) as opened:
        assert opened.degraded in opened.warnings[-1]
        assert (opened.backend.kind, await content(opened.backend)) == ("memory", rows)
        await opened.backend.commit({"volatile": b"1"})
    assert files(path.parent) == before


@on_both
async def test_no_store_starts_empty_and_a_clean_exit_leaves_one_file(tmp_path, name):
    path = tmp_path / "new ?#%" / "folder" / name
    async with open_backend(path) as opened:
        assert (opened.path, opened.held, opened.degraded) == (path, True, None)
        assert (await content(opened.backend), opened.warnings) == ({}, [])
        await opened.backend.commit(ROWS)
    assert list(files(path.parent)) == [name]
    assert await stored(path) == ROWS


@pytest.mark.parametrize(
    ("name", "asked", "kind"),
    [
        ("a.sqlite", None, "sqlite"),
        ("a.state", None, "file"),
        ("a.json", "sqlite", "sqlite"),
        ("a.db", "file", "file"),
    ],
)
async def test_content_decides_the_kind_then_the_setting_then_the_name(tmp_path, name, asked, kind):
    for backend in (asked, "file", "sqlite"):
        async with open_backend(tmp_path / name, backend=backend) as opened:
            assert opened.backend.kind == kind


async def test_what_is_no_place_for_a_store_is_invalid(tmp_path):
    url = "mysql://ada:hunter2@db.invalid/state"
    os.mkfifo(tmp_path / "pipe")
    for location in (url, Path(url), tmp_path, f"{tmp_path}/new/", tmp_path / "pipe", "", "a\0"):
        with pytest.raises(Invalid) as caught:
            async with open_backend(location, **SERVING):
                pass
        assert "hunter2" not in str(caught.value)
    assert os.listdir(tmp_path) == ["pipe"]


@on_both
async def test_the_bodys_exception_comes_out_bare_and_the_store_is_closed(tmp_path, name):
    def resources():
        ours = [thread for thread in threading.enumerate() if thread.name.startswith("perdure")]
        return ours, len(os.listdir("/dev/fd"))

    before = resources()
    with pytest.raises(KeyError), trio.CancelScope() as scope:
        async with open_backend(tmp_path / name) as opened:
            await opened.backend.commit(ROWS)
            scope.cancel()
            raise KeyError
    assert list(files(tmp_path)) == [name]
    assert resources() == before


@on_both
async def test_cancellation_still_closes_cleanly(tmp_path, name):
    with trio.CancelScope() as scope:
        async with open_backend(tmp_path / name) as opened:
            await opened.backend.commit(ROWS)
            scope.cancel()
            await trio.sleep_forever()
    assert scope.cancelled_caught
    assert list(files(tmp_path)) == [name]
    assert await stored(tmp_path / name) == ROWS


@on_both
async def test_version_1_is_migrated_and_no_earlier_original_is_overwritten(tmp_path, name, caplog):
    path = tmp_path / name
    path.with_name(name + ".v1").write_text("an earlier one")
    write_dal(path)
    path.chmod(0o600)
    async with open_backend(path, upgrade=upgrade) as opened:
        assert await content(opened.backend) == DAL_ROWS
        assert opened.warnings == caplog.messages
        assert opened.warnings[0] == "upgraded"
    async with open_backend(path) as opened:
        assert (await content(opened.backend), opened.warnings) == (DAL_ROWS, [])
    kept = path.with_name(name + ".v1-2")
    assert sorted(files(tmp_path)) == [name, name + ".v1", kept.name]
    assert files(tmp_path)[name + ".v1"] == b"an earlier one"
    assert kept.stat().st_mode & 0o777 == 0o600
    async with read_backend(kept, upgrade=upgrade) as opened:
        assert await content(opened.backend) == DAL_ROWS
        assert "version 1" in opened.warnings[0]


async def test_version_0_with_a_bom_and_crlf_is_migrated(tmp_path):
    text = DAL_TEXT.replace('"version": 1', '"version": 0').replace("\n", "\r\n")
    (tmp_path / "s.json").write_bytes(codecs.BOM_UTF8 + text.encode())
    async with open_backend(tmp_path / "s.json", upgrade=upgrade) as opened:
        assert await content(opened.backend) == DAL_ROWS
    assert files(tmp_path)["s.json.v1"] == codecs.BOM_UTF8 + text.encode()


@pytest.mark.parametrize("suffixes", [("", "-wal"), ("", "-wal", "-shm")])
@pytest.mark.parametrize(("text", "rows"), [(DAL_TEXT, DAL_ROWS), (None, {})], ids=["row", "none"])
async def test_dals_database_is_migrated_with_its_log(tmp_path, suffixes, text, rows):
    with closing(sqlite3.connect(tmp_path / "live.db")) as connection:
        fill_dal(connection, text)
        for suffix in suffixes:
            shutil.copy(tmp_path / f"live.db{suffix}", tmp_path / f"state.db{suffix}")
    before = files(tmp_path)
    assert await stored(tmp_path / "state.db") == rows
    assert files(tmp_path) == before
    async with open_backend(tmp_path / "state.db", upgrade=upgrade) as opened:
        assert await content(opened.backend) == rows
    kept = query(tmp_path / "state.db.v1", "SELECT data FROM agent_runtime_snapshot")
    assert kept == ([(text,)] if text else [])


async def test_a_database_migration_that_stops_at_any_call_can_be_repeated(tmp_path):
    for stop in count():
        path, disk = tmp_path / f"{stop}.db", Device()
        write_dal(path)
        disk.cut_power_after(stop)
        with suppress(StoreUnavailable):
            async with open_backend(path, disk=disk, upgrade=upgrade):
                assert stop > 8
                return
        async with open_backend(path, upgrade=upgrade) as opened:
            assert await content(opened.backend) == DAL_ROWS
        assert [await stored(kept) for kept in tmp_path.glob(f"{stop}.db.v1*")] == [DAL_ROWS]


@on_both
async def test_version_1_that_cannot_be_upgraded_is_left_alone(tmp_path, name):
    write_dal(tmp_path / name, '{"version": 1}')
    await refused(tmp_path / name, StoreDamaged, f"{name}.*agent_contexts", upgrade=upgrade)
    await refused(tmp_path / name, Invalid, "version 1")


@on_both
async def test_a_torn_last_batch_is_saved_aside_with_a_warning(tmp_path, name):
    path = tmp_path / name
    await write_crashed(path, ROWS, {"b": b"2"})
    log = log_of(path)
    log.write_bytes(data := log.read_bytes()[:-9])
    before = files(tmp_path)
    async with read_backend(path) as opened:
        assert await content(opened.backend) == ROWS
        assert "torn" in opened.warnings[0]
    assert files(tmp_path) == before

    async with open_backend(path) as opened:
        assert (await content(opened.backend), opened.set_aside) == (ROWS, [])
        assert "torn" in opened.warnings[0]
    tail = files(tmp_path)[log.name + ".torn"]
    assert tail and data.endswith(tail)


def cut_in_half(path):
    log_of(path).unlink()
    os.truncate(path, path.stat().st_size // 2)


@on_both
@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"\xff" * 5000),
        lambda path: path.write_text('["JSON", "of another kind"]'),
        lambda path: path.unlink(),
        lambda path: flip(log_of(path), 70),
        cut_in_half,
    ],
    ids=["empty", "noise", "other json", "only the journal", "journal", "truncated"],
)
async def test_damage_is_raised_or_set_aside_whole(tmp_path, name, harm):
    path = tmp_path / name
    for _ in range(2):  # The second round must not overwrite the first.
        await write_crashed(path, ROWS, {"b": b"2"})
        harm(path)
        await refused(path, StoreDamaged, name)
        before = files(tmp_path)
        async with open_backend(path, **SERVING) as opened:
            assert (await content(opened.backend), opened.degraded) == ({}, None)
            assert all(str(aside) in opened.warnings[0] for aside in opened.set_aside)
        after = files(tmp_path)
        del after[name]
        assert sorted(after.values()) == sorted(before.values())


@on_both
async def test_a_newer_version_is_refused_or_served_from_memory(tmp_path, name):
    path = tmp_path / name
    await write_store(path, ROWS)
    if name == "state.db":
        query(path, "PRAGMA user_version = 99")
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    await refused(path, StoreTooNew, "version 99", on_damage="set_aside")
    await degraded(path, ROWS)
    with pytest.raises(StoreTooNew):
        await stored(path)


@on_both
@pytest.mark.parametrize("text", ['{"version": 99, "other": []}', '{"version": 99, then noise'])
async def test_a_newer_version_that_cannot_be_read_is_never_set_aside(tmp_path, name, text):
    write_dal(tmp_path / name, text)
    await refused(tmp_path / name, StoreTooNew)
    await degraded(tmp_path / name, {})


@on_both
async def test_a_store_that_cannot_be_written_is_refused_or_served_from_memory(tmp_path, name):
    path, disk = tmp_path / name, ReadOnlyDisk()
    await degraded(path, {}, disk=disk)
    write_dal(path)
    await degraded(path, DAL_ROWS, disk=disk)
    await write_crashed(path, ROWS)
    await refused(path, StoreUnavailable, "Read-only", disk=disk)
    await degraded(path, ROWS, disk=disk)
    flip(path, 0)
    await refused(path, StoreDamaged, disk=disk, on_unavailable="degrade")
    await degraded(path, {}, disk=disk)


async def test_a_folder_that_cannot_be_made_degrades_without_the_lock(tmp_path):
    (tmp_path / "file").touch()
    async with open_backend(tmp_path / "file" / "state.json", **SERVING) as opened:
        assert "Not a directory" in opened.degraded
        assert not opened.held


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
async def test_another_programs_database_is_never_touched(tmp_path, mode):
    path = tmp_path / "state.db"
    query(path, f"PRAGMA journal_mode = {mode}")
    query(path, "CREATE TABLE invoices (total)")
    await refused(path, Invalid, "another program", **SERVING)


@on_both
async def test_a_second_opening_is_refused_under_any_name(tmp_path, name):
    (tmp_path / "link").symlink_to(tmp_path / name)
    async with open_backend(tmp_path / "link") as opened:
        assert opened.path == tmp_path / name
        await opened.backend.commit(ROWS)
        await opened.backend.upkeep.attempt()
        for opening in (open_backend(tmp_path / name, **SERVING), read_backend(tmp_path / name)):
            with pytest.raises(StoreLocked, match=f"process {os.getpid()} "):
                async with opening:
                    pass
    assert (tmp_path / "link").is_symlink()


HOLDER = """
import os, sys, trio
from perdure.persist.opening import open_backend

async def main():
    async with open_backend(sys.argv[1]):
        if os.fork() == 0:
            print("holding", flush=True)
        sys.stdin.read()
        os._exit(0)

trio.run(main)
"""


@on_both
async def test_the_lock_names_its_holder_and_dies_with_it_despite_a_child(tmp_path, name):
    (tmp_path / "holder.py").write_text(HOLDER)
    command = [sys.executable, "holder.py", name, "--token", "hunter2"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as holder:
        assert holder.stdout.readline() == b"holding\n"
        with pytest.raises(StoreLocked, match=rf"process {holder.pid} \(holder.py {name}\)"):
            await write_store(tmp_path / name, ROWS)
        holder.kill()
        holder.wait()
        await write_store(tmp_path / name, ROWS)


@on_both
@pytest.mark.parametrize("has_lock_file", [True, False])
async def test_readers_share_a_store_change_nothing_and_keep_writers_out(
    tmp_path, name, has_lock_file
):
    path = tmp_path / name
    await write_store(path, ROWS)
    if not has_lock_file:
        path.with_name(name + ".lock").unlink()
    before = files(tmp_path), os.listdir(tmp_path)
    async with read_backend(path) as opened:
        assert await stored(path) == await content(opened.backend) == ROWS
        with pytest.raises(StoreUnavailable, match="reading only"):
            await opened.backend.commit({"b": b"2"})
        with pytest.raises(StoreUnavailable, match="reading only"):
            await opened.backend.replace(chunks_of())
        assert (files(tmp_path), os.listdir(tmp_path)) == before
        await refused(path, StoreLocked, "reading")


async def test_reading_no_store_is_not_found_and_creates_nothing(tmp_path):
    for location in (tmp_path / "state.json", tmp_path / "folder" / "state.db", "memory:"):
        with pytest.raises(NotFound):
            await stored(location)
    assert os.listdir(tmp_path) == []
