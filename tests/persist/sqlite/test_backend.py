"""What is particular to SQLite."""

import json
import re
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest
import trio

from perdure.persist.copying import check_store, copy_store
from perdure.persist.errors import OutcomeUnknown, StoreDamaged, StoreLocked, StoreUnavailable
from perdure.persist.opening import open_backend
from perdure.persist.sqlite import backend as sqlite
from tests.persist.stores import (
    content,
    files,
    files_limited_to,
    flip,
    log_of,
    query,
    stored,
    write_crashed,
    write_store,
)

needs_strace = pytest.mark.skipif(sys.platform != "linux", reason="strace is for Linux")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


def program(path, body):
    """A command that runs `body` with the store open as `backend`."""
    source = (
        "import os, trio\n"
        "from perdure.persist.errors import *\n"
        "from perdure.persist.opening import open_backend\n"
        "async def main():\n"
        f"    async with open_backend({str(path)!r}) as opened:\n"
        "        backend = opened.backend\n"
        f"{textwrap.indent(textwrap.dedent(body), ' ' * 8)}\n"
        "trio.run(main)"
    )
    return [sys.executable, "-c", source]


def count_queries(backend):
    queries, read = [], backend._read

    async def counted(*args):
        queries.append(args)
        return await read(*args)

    backend._read = counted
    return queries


async def test_the_writer_syncs_fully_and_readers_cannot_write(path):
    async with open_backend(path) as opened:
        writer = opened.backend._bare_writer
        names = ("journal_mode", "synchronous", "fullfsync")
        assert [writer.execute(f"PRAGMA {name}").fetchone()[0] for name in names] == ["wal", 2, 1]
        with pytest.raises(StoreUnavailable, match="readonly"):
            await opened.backend._read("DELETE FROM perdure_rows")


@needs_strace
def test_a_sync_of_the_log_precedes_each_acknowledgement(path):
    trace = path.with_name("trace")
    body = """
        for number in range(5):
            await backend.commit({"a": b"%d" % number})
            os.write(1, b"acknowledged")
    """
    strace = ["strace", "-fy", "-o", trace, "-e", "trace=pwrite64,fsync,fdatasync,write"]
    subprocess.run([*strace, *program(path, body)], check=True, capture_output=True)
    *commits, _ = trace.read_text().split('"acknowledged"')
    assert len(commits) == 5
    for calls in commits:
        on_log = re.findall(r"(\w+)\(\d+<[^>]*-wal>", calls)
        assert "pwrite64" in on_log
        assert on_log[-1] in ("fsync", "fdatasync")


@needs_strace
async def test_a_commit_whose_sync_failed_stays_gone_after_recovery(path):
    body = """
        for number in range(100):
            try:
                await backend.commit({str(number): b"1"})
            except OutcomeUnknown:
                break
        try:
            await backend.commit({"refused": b"1"})
        except StoreUnavailable:
            await backend.recover()
            print(number, await backend.count(""), flush=True)
            os._exit(0)
    """
    inject = "inject=fsync,fdatasync:error=EIO:when=20"
    strace = ["strace", "-f", "-o", "/dev/null", "-e", "trace=fsync,fdatasync", "-e", inject]
    result = await trio.run_process([*strace, *program(path, body)], capture_stdout=True)
    failed, seen = map(int, result.stdout.split())
    assert failed == seen < 20
    async with open_backend(path) as opened:
        assert set(await content(opened.backend)) == set(map(str, range(failed)))


@pytest.mark.parametrize("room", [0, 5_000, 60_000, 400_000])
async def test_a_full_disk_fails_writes_and_spares_reads_and_the_store(path, room):
    padding = {"padding": b'"%b"' % (b"x" * 1_000_000)}
    async with open_backend(path) as opened:
        backend = opened.backend
        await backend.commit(padding)
        with files_limited_to(log_of(path).stat().st_size + room):
            with pytest.raises(OutcomeUnknown):
                await backend.commit({"a": b"1", "b": b'"%b"' % (b"x" * 3_000_000)})
            with pytest.raises(StoreUnavailable):
                await backend.commit({"c": b"1"})
            await backend.recover()
            assert await content(backend) == padding
        await backend.commit({"d": b"1"})
    assert await stored(path) == padding | {"d": b"1"}


async def test_a_crash_during_replace_leaves_the_old_content(path):
    body = """
        await backend.commit({"old": b"1"})
        async def chunks():
            for number in range(4):
                yield [(str(number), b'"%b"' % (b"x" * 1_000_000))]
            os._exit(0)
        await backend.replace(chunks())
    """
    await trio.run_process(program(path, body))
    assert log_of(path).stat().st_size > 1_000_000  # The rows were streamed.
    async with open_backend(path) as opened:
        assert await content(opened.backend) == {"old": b"1"}


async def test_any_damaged_frame_before_the_last_commit_is_noticed(path):
    await write_crashed(path, {"a": b"1"}, {"b": b"2"}, {"c": b"3"})
    log, frame_bytes = log_of(path), 24 + 4096
    assert log.stat().st_size == 32 + 6 * frame_bytes  # A page of the table, and one of its index.
    starts = range(32, 32 + 4 * frame_bytes, frame_bytes)
    for offset in [0, 17, 31, *(start + at for start in starts for at in (0, 7, 9, 20, 2000))]:
        flip(log, offset)
        before = files(path.parent)
        with pytest.raises(StoreDamaged, match="-wal is damaged at offset"):
            async with open_backend(path):
                pass
        assert files(path.parent) == before
        flip(log, offset)


async def test_a_log_that_has_been_written_over_gives_no_warning(path):
    batches = [{str(number): b'"%b"' % (b"x" * 300_000)} for number in range(20)]
    await write_crashed(path, *batches, {"last": b"1"})
    async with open_backend(path) as opened:
        assert (await opened.backend.count(""), opened.warnings) == (21, [])


async def test_sqlites_own_locks_survive_backups_and_checks(path):
    intruder = f"""if True:
        import sqlite3
        sqlite3.connect({str(path)!r}, timeout=0).execute("PRAGMA journal_mode = DELETE")"""
    async with open_backend(path) as opened:
        await opened.backend.commit({"a": b"1"})
        for name in ("copy.db", "copy.json"):
            await copy_store(opened.backend, path.with_name(name))
        await check_store(opened)
        with pytest.raises(StoreLocked):
            await stored(path)
        result = subprocess.run([sys.executable, "-c", intruder], capture_output=True, text=True)
        assert "database is locked" in result.stderr


async def test_a_brief_outside_lock_is_waited_for(path):
    async with open_backend(path) as opened:
        with closing(sqlite3.connect(path, isolation_level=None)) as outsider:
            outsider.execute("BEGIN IMMEDIATE")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(opened.backend.commit, {"a": b"1"})
                await trio.sleep(0.1)
                assert await content(opened.backend) == {}
                outsider.execute("ROLLBACK")
        assert await content(opened.backend) == {"a": b"1"}


async def test_the_view_shows_the_state_as_json(path):
    for rows, expected in [({}, {}), ({"b": b"[1]", "é": b"null"}, {"b": [1], "é": None})]:
        await write_store(path, rows)
        [(number, data)] = query(path, "SELECT id, data FROM agent_runtime_snapshot")
        assert (number, json.loads(data)) == (1, {"version": 3, "rows": expected})


async def test_concurrent_gets_share_a_query_and_repeated_ones_need_none(path):
    await write_store(path, {str(number): b"%d" % number for number in range(50)})
    async with open_backend(path) as opened:
        queries = count_queries(opened.backend)

        async def get(number):
            assert await opened.backend.get(str(number)) == (
                b"%d" % number if number < 50 else None
            )

        for _ in range(2):
            async with trio.open_nursery() as nursery:
                for number in range(100):
                    nursery.start_soon(get, number)
        assert len(queries) == 1


async def test_a_slow_get_does_not_cache_what_a_commit_has_since_replaced(path):
    async with open_backend(path) as opened:
        backend, read = opened.backend, opened.backend._read

        async def overtaken(*args):
            rows = await read(*args)
            await backend.commit({"a": b"1"})
            return rows

        backend._read = overtaken
        assert await backend.get("a") is None
        assert await backend.get("a") == b"1"


async def test_the_cache_is_bounded(path, monkeypatch):
    monkeypatch.setattr(sqlite, "CACHE_BYTES_MAX", 10_000)
    async with open_backend(path) as opened:
        await opened.backend.commit({str(number): b"1" for number in range(1000)})
        queries = count_queries(opened.backend)
        assert (await opened.backend.get("999"), len(queries)) == (b"1", 0)
        assert (await opened.backend.get("0"), len(queries)) == (b"1", 1)


async def test_a_damaged_page_fails_the_read_that_meets_it(path):
    await write_store(path, {f"{number:04}": b"1" for number in range(2000)})
    data = path.read_bytes()
    path.write_bytes(data[:4096] + bytes(4096) + data[8192:])
    async with open_backend(path) as opened:
        with pytest.raises(StoreDamaged):
            await opened.backend.get("0001")
        with pytest.raises(StoreDamaged):
            await check_store(opened)


def test_the_file_backend_does_not_import_aiosqlite(tmp_path):
    body = "import sys, perdure.persist.copying; assert 'aiosqlite' not in sys.modules"
    subprocess.run(program(tmp_path / "state.json", body), check=True)
