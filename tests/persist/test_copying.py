"""Backups and checks of a store that is in use."""

import os
from itertools import count

import pytest
import trio

from perdure.persist.copying import check_store, copy_store
from perdure.persist.errors import Conflict, StoreDamaged, StoreLocked, StoreUnavailable
from perdure.persist.local import upkeep
from perdure.persist.memory import MemoryBackend
from perdure.persist.opening import open_backend, read_backend
from tests.persist.stores import (
    DAL_ROWS,
    content,
    files,
    files_limited_to,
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
MANY = {f"k/{number:05}": b'"%b"' % (b"x" * 100) for number in range(5000)}

to_both = pytest.mark.parametrize("copy", ["copy.json", "copy.db"])


@on_both
@to_both
async def test_a_backup_under_load_is_one_moment_and_restores(tmp_path, name, copy):
    acknowledged = 0

    async def write():
        nonlocal acknowledged
        for number in count(1):
            await opened.backend.commit({"first": b"%d" % number, "last": b"%d" % number})
            acknowledged = number
            if number % 5 == 0:
                await opened.backend.upkeep.attempt()
            await trio.lowlevel.checkpoint()

    async with open_backend(tmp_path / name) as opened:
        await opened.backend.commit(MANY)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            while acknowledged < 7:
                await trio.sleep(0.001)
            before = acknowledged
            assert await copy_store(opened.backend, tmp_path / copy) == len(MANY) + 2
            assert await check_store(opened) == len(MANY) + 2
            nursery.cancel_scope.cancel()

        async with read_backend(tmp_path / copy) as backup:
            assert await check_store(backup) == len(MANY) + 2
            async with backup.backend.everything() as chunks:
                await opened.backend.replace(chunks)
        rows = await content(opened.backend)
    assert int(rows.pop("first")) == int(rows.pop("last")) >= before
    assert rows == MANY
    assert sorted(os.listdir(tmp_path)) == [copy, name, name + ".lock"]


@pytest.mark.parametrize(
    ("source", "target", "asked", "kind"),
    [
        ("s.db", "copy.bak", None, "sqlite"),
        ("s.json", "copy.bak", None, "file"),
        ("s.json", "copy.sqlite", None, "sqlite"),
        ("s.db", "copy.db", "file", "file"),
    ],
)
async def test_a_copy_has_the_right_kind(tmp_path, source, target, asked, kind):
    await write_store(tmp_path / source, ROWS)
    async with read_backend(tmp_path / source) as opened:
        await copy_store(opened.backend, tmp_path / "new" / target, backend=asked)
    async with open_backend(tmp_path / "new" / target) as opened:
        assert (opened.backend.kind, await content(opened.backend)) == (kind, ROWS)


@to_both
async def test_progress_rises_to_the_total(tmp_path, copy):
    reports = []
    await copy_store(MemoryBackend(MANY), tmp_path / copy, progress=lambda *r: reports.append(r))
    assert len(reports) > 1
    assert reports == sorted(reports)
    assert reports[-1] == (len(MANY), len(MANY))


@to_both
@pytest.mark.parametrize("kind", ["file", "sqlite"])
async def test_a_target_is_overwritten_only_on_request_and_its_journal_goes(tmp_path, copy, kind):
    await write_crashed(tmp_path / copy, {"stale": b"1"})
    before = files(tmp_path)
    with pytest.raises(Conflict):
        await copy_store(MemoryBackend(ROWS), tmp_path / copy, backend=kind)
    assert files(tmp_path) == before
    await copy_store(MemoryBackend(ROWS), tmp_path / copy, backend=kind, overwrite=True)
    assert os.listdir(tmp_path) == [copy]
    assert await stored(tmp_path / copy) == ROWS


@to_both
async def test_a_journal_with_no_store_is_kept_but_does_not_apply(tmp_path, copy):
    await write_crashed(tmp_path / copy, {"stale": b"1"})
    journal = log_of(tmp_path / copy).read_bytes()
    (tmp_path / copy).unlink()
    await copy_store(MemoryBackend(ROWS), tmp_path / copy)
    assert await stored(tmp_path / copy) == ROWS
    assert journal in files(tmp_path).values()


@on_both
async def test_a_target_in_use_is_refused(tmp_path, name):
    async with open_backend(tmp_path / name) as opened, open_backend(tmp_path / "other.db"):
        await opened.backend.commit(ROWS)
        for target in (name, name + ".lock", log_of(tmp_path / name).name, "other.db"):
            with pytest.raises(StoreLocked):
                await copy_store(opened.backend, tmp_path / target, overwrite=True)
    assert await stored(tmp_path / name) == ROWS


@on_both
@to_both
async def test_a_copy_that_fails_leaves_the_target_as_it_was(tmp_path, name, copy):
    await write_store(tmp_path / name, MANY)
    await write_store(tmp_path / copy, ROWS)
    before = files(tmp_path)
    async with read_backend(tmp_path / name) as opened:
        for target in (copy, "new-" + copy):
            with files_limited_to(300_000), pytest.raises(StoreUnavailable, match="cannot copy"):
                await copy_store(opened.backend, tmp_path / target, overwrite=True)
    assert files(tmp_path) == before


@to_both
async def test_a_cancelled_copy_leaves_nothing(tmp_path, copy):
    with trio.CancelScope() as scope:
        await copy_store(MemoryBackend(MANY), tmp_path / copy, progress=lambda *_: scope.cancel())
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: flip(path, path.read_bytes().index(b"folded")), "match its checksum"),
        (lambda path: flip(log_of(path), -5), r"\.2\.wal is damaged at offset 0"),
        (lambda path: log_of(path).unlink(), r"\.2\.wal is missing"),
    ],
)
async def test_a_check_reads_the_disk_and_not_memory(tmp_path, harm, message, monkeypatch):
    monkeypatch.setattr(upkeep, "IDLE_S", 3600)
    async with open_backend(tmp_path / "state.json") as opened:
        await opened.backend.commit({"folded": b"1"})
        await opened.backend.fold()
        await opened.backend.commit(ROWS)
        assert await check_store(opened) == 2
        harm(opened.path)
        with pytest.raises(StoreDamaged, match=message):
            await check_store(opened)


async def test_a_check_names_a_row_that_is_not_json(tmp_path):
    async with open_backend(tmp_path / "state.db") as opened:
        await opened.backend.commit(ROWS)
        query(opened.path, "UPDATE perdure_rows SET value = '{', checksum = NULL")
        with pytest.raises(StoreDamaged, match="the row 'a' is not JSON"):
            await check_store(opened)


@on_both
async def test_version_1_is_checked_and_copied_without_being_migrated(tmp_path, name):
    write_dal(tmp_path / name)
    before = files(tmp_path)
    async with read_backend(tmp_path / name, upgrade=upgrade) as opened:
        assert await check_store(opened) == len(DAL_ROWS)
        assert files(tmp_path) == before
        await copy_store(opened.backend, tmp_path / "copy")
    async with open_backend(tmp_path / "copy") as opened:
        assert await content(opened.backend) == DAL_ROWS
