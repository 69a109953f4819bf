"""The file backend at work: syncs, folds and full disks."""

import errno
import fcntl
import os
import signal
import sys
from itertools import pairwise

import pytest
import trio
import trio.testing

from perdure.persist.errors import OutcomeUnknown, StoreUnavailable
from perdure.persist.file import backend as file
from perdure.persist.local import upkeep
from perdure.persist.local.disk import Disk
from perdure.persist.local.upkeep import Upkeep
from perdure.persist.opening import open_backend
from perdure.testing.device import Device
from tests.persist.stores import content, files, log_of, stored, wait_until, write_store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.json"


@pytest.fixture
def never_idle(monkeypatch):
    monkeypatch.setattr(upkeep, "IDLE_S", 3600)


async def test_a_commit_is_one_write_and_one_sync_and_unseen_until_then(path, never_idle):
    disk = Device()
    async with open_backend(path, disk=disk) as opened:
        await opened.backend.commit({"a": b"1"})
        disk.calls.clear()
        async with trio.open_nursery() as nursery:
            with disk.holding_sync() as held:
                nursery.start_soon(opened.backend.commit, {"a": b"2"})
                await held.wait_reached()
                assert await opened.backend.get("a") == b"1"
                nursery.cancel_scope.cancel()
        assert await opened.backend.get("a") == b"2"
        assert disk.calls == ["write", "sync"]


def test_ctrl_c_during_a_commit_waits_for_it(path):
    class Interrupted(Disk):
        def write(self, descriptor, data, offset):
            if b'"put"' in bytes(data):
                os.kill(os.getpid(), signal.SIGINT)
            return super().write(descriptor, data, offset)

    async def main():
        with pytest.raises(KeyboardInterrupt):
            async with open_backend(path, disk=Interrupted()) as opened:
                await opened.backend.commit({"a": b"1"})
                await trio.sleep_forever()
        assert await stored(path) == {"a": b"1"}

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        trio.run(main)
    finally:
        signal.signal(signal.SIGINT, previous)


async def test_a_failed_sync_is_not_retried(path, never_idle):
    disk = Device()
    async with open_backend(path, disk=disk) as opened:
        await opened.backend.commit({"a": b"1"})
        disk.fail("sync")
        with pytest.raises(OutcomeUnknown, match="Input/output error"):
            await opened.backend.commit({"b": b"2"})
        disk.calls.clear()
        with pytest.raises(StoreUnavailable):
            await opened.backend.commit({"c": b"3"})
        await opened.backend.fold()
        assert disk.calls == []

        disk.fail("sync")
        with pytest.raises(StoreUnavailable):
            await opened.backend.recover()
        with pytest.raises(StoreUnavailable):
            await opened.backend.commit({"c": b"3"})
        await opened.backend.recover()
        await opened.backend.commit({"d": b"4"})
    assert await stored(path) == {"a": b"1", "d": b"4"}


async def test_a_full_disk_fails_writes_and_spares_reads_and_the_store(path, caplog):
    disk = Device()
    async with open_backend(path, disk=disk) as opened:
        await opened.backend.commit({"a": b"1"})
        disk.full = True
        with pytest.raises(OutcomeUnknown, match="No space left"):
            await opened.backend.commit({"b": b"2"})
        await opened.backend.recover()
        assert await content(opened.backend) == {"a": b"1"}
    assert "could not fold" in caplog.text
    assert sorted(files(path.parent)) == ["state.json", "state.json.1.wal"]

    async with open_backend(path, disk=disk) as opened:
        assert await content(opened.backend) == {"a": b"1"}
        disk.full = False
        await opened.backend.commit({"c": b"3"})
    assert await stored(path) == {"a": b"1", "c": b"3"}


async def test_commits_go_on_during_a_fold_and_stay_out_of_it(path, never_idle):
    disk = Device()
    async with open_backend(path, disk=disk) as opened:
        await opened.backend.commit({"before": b"1"})
        async with trio.open_nursery() as nursery:
            with disk.holding_sync() as held:
                nursery.start_soon(opened.backend.fold)
                await held.wait_reached()
                await opened.backend.commit({"during": b"2"})
        assert b"before" in path.read_bytes()
        assert b"during" not in path.read_bytes()
        assert b"during" in log_of(path).read_bytes()


async def test_a_journal_that_outgrows_the_snapshot_is_folded(path, never_idle):
    large = b'"%b"' % (b"x" * file.FOLD_BYTES_MIN)
    async with open_backend(path) as opened:
        await opened.backend.commit({"a": large})
        await wait_until(lambda: not list(path.parent.glob("*.wal")))
        assert large in path.read_bytes()


@pytest.mark.parametrize("name", ["state.json", "state.db"])
async def test_after_a_pause_the_main_file_alone_is_a_whole_backup(tmp_path, name, monkeypatch):
    monkeypatch.setattr(upkeep, "IDLE_S", 0.01)
    copy = tmp_path / "copy"
    async with open_backend(tmp_path / name) as opened:
        await opened.backend.commit({"a": b"1"})
        with trio.fail_after(60):
            while not copy.exists() or await stored(copy) != {"a": b"1"}:
                await trio.sleep(0.05)
                await trio.run_process(["cp", tmp_path / name, copy])
        assert await stored(copy) == await content(opened.backend)


async def test_upkeep_waits_for_a_pause_rests_and_then_sets_no_timer(autojump_clock):
    runs = []

    async def job():
        runs.append(trio.current_time())
        return 2

    keeper = Upkeep("work", job)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(keeper.run)
        for _ in range(20):
            keeper.note()
            await trio.sleep(0.4)
        assert runs == []
        await trio.sleep(2)
        keeper.note(urgent=True)
        await trio.sleep(1000)
        assert runs[1:] == [runs[0] + 2 * upkeep.REST_FACTOR]
        await trio.testing.wait_all_tasks_blocked()
        assert trio.lowlevel.current_statistics().seconds_to_next_deadline == float("inf")
        nursery.cancel_scope.cancel()


async def test_neither_a_stall_nor_an_empty_run_decides_how_long_upkeep_rests(autojump_clock):
    costs = iter([2, 0, 0, 0, 2, 500, 2])
    runs = []

    async def job():
        runs.append(trio.current_time())
        if (cost := next(costs, None)) is not None:
            keeper.note(urgent=True)
        return cost or 0

    keeper = Upkeep("work", job)
    keeper.note(urgent=True)
    with trio.move_on_after(3600):
        await keeper.run()
    rests = [(later - earlier) / upkeep.REST_FACTOR for earlier, later in pairwise(runs)]
    assert rests == [2, 0, 0, 0, 2, 2, 2]


async def test_upkeep_that_fails_backs_off_however_urgent(autojump_clock, caplog):
    async def job():
        keeper.note(urgent=True)
        raise OSError("no room")

    keeper = Upkeep("work", job)
    keeper.note()
    with trio.move_on_after(3600):
        await keeper.run()
    assert 10 < caplog.text.count("could not work: no room") < 20


async def test_the_stores_permissions_pass_to_its_journals_and_survive_a_fold(path, never_idle):
    await write_store(path, {"a": b"1"})
    path.chmod(0o640)
    async with open_backend(path) as opened:
        await opened.backend.commit({"b": b"2"})
        assert log_of(path).stat().st_mode & 0o777 == 0o640
    assert path.stat().st_mode & 0o777 == 0o640


def test_macos_gets_a_full_sync_and_no_fallback(tmp_path, monkeypatch):
    calls = []

    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "not supported")

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
    with open(tmp_path / "file", "wb") as target:
        Disk().sync(target.fileno())
        Disk().sync_folder(tmp_path)
        assert calls == [51, 51]
        monkeypatch.setattr(fcntl, "fcntl", unsupported)
        with pytest.raises(OSError, match="not supported"):
            Disk().sync(target.fileno())
