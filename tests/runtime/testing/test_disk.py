"""On the real clock, where the runtime has its threads."""

import asyncio
from random import Random

import pytest
import trio

import perdure
from perdure.testing import SimulatedDisk
from perdure.testing.device import SECTOR_BYTES, Device


@pytest.fixture
def disk(tmp_path):
    return SimulatedDisk(tmp_path)


@pytest.mark.parametrize(("how", "kept"), [("kill", "B"), ("cut", "A")])
async def test_a_crash_ends_the_block_and_only_a_kill_keeps_what_was_not_synced(disk, how, kept):
    async with disk.open_runtime() as rt:
        ada = await rt.spawn("ada")
        await ada.remember("plan", "A")
        disk.crash(how, after=1)
        await ada.remember("plan", "B")
        pytest.fail("the block went on")
    assert disk.crashed and disk.calls[-1] == "write"
    async with disk.open_runtime() as rt:
        assert not disk.crashed
        assert await rt.agent("ada").recall("plan") == kept


async def test_a_crashed_runtime_logs_nothing(disk, caplog):
    async with disk.open_runtime() as rt:
        await rt.spawn("ada")
        disk.crash()
        await trio.sleep_forever()
    assert not caplog.records


async def test_a_crash_during_the_opening_is_an_error(disk):
    disk.crash(after=2)
    with pytest.raises(perdure.StoreUnavailable):
        async with disk.open_runtime():
            pass
    assert disk.crashed


@pytest.mark.parametrize(("error", "text"), [("EIO", "Input/output"), ("ENOSPC", "No space")])
async def test_one_call_fails(disk, error, text):
    async with disk.open_runtime() as rt:
        disk.fail(error, call="sync", after=1)
        await rt.spawn("ada")
        with pytest.raises(perdure.OutcomeUnknown, match=text):
            await rt.spawn("bo")


async def test_healing_calls_off_what_is_to_come(disk):
    disk.fill()
    disk.fail()
    disk.crash(after=3)
    disk.heal()
    async with disk.open_runtime() as rt:
        await rt.spawn("ada")
    assert not disk.crashed


def test_a_tear_loses_keeps_and_reorders_sectors(tmp_path):
    first, second, hole = b"a" * SECTOR_BYTES, b"b" * SECTOR_BYTES, bytes(SECTOR_BYTES)
    outcomes = set()
    for seed in range(200):
        device, path = Device(), tmp_path / str(seed)
        descriptor = device.create(path, None)
        device.write(descriptor, memoryview(first + second), 0)
        device.close(descriptor)
        device.reboot(Random(seed))
        outcomes.add(path.read_bytes() if path.exists() else None)
    assert outcomes == {None, b"", first, first + hole, hole + second, hole * 2, first + second}


async def test_misuse_is_refused(disk, tmp_path):
    for misuse in (
        lambda: SimulatedDisk(tmp_path / "absent"),
        lambda: disk.crash("fire"),
        lambda: disk.crash(after=-1),
        lambda: disk.fail("EPERM"),
        lambda: disk.fail(call="fsync"),
    ):
        with pytest.raises(perdure.Invalid):
            misuse()
    async with disk.open_runtime():
        with pytest.raises(perdure.StoreLocked):
            async with disk.open_runtime():
                pass


def test_asyncio_is_refused(disk):
    with pytest.raises(perdure.Invalid, match="trio only"):
        asyncio.run(disk.open_runtime().__aenter__())
