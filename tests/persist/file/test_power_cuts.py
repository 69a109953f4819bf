"""The file backend on a disk that loses power, fails or fills up at each call in turn."""

import errno
import random
from contextlib import suppress
from itertools import count

import pytest

from perdure.persist.errors import OutcomeUnknown, StoreDamaged, StoreUnavailable
from perdure.persist.opening import open_backend
from perdure.testing.device import Device
from tests.persist.stores import DAL_ROWS, DAL_TEXT, chunks_of, content, upgrade, write_dal

pytestmark = pytest.mark.slow

FOLD, REPLACE = "fold", "replace"
LIFE = [
    {"a": b"1", "b": b'"%b"' % (b"b" * 100)},
    {"a": None, "c": b"2"},
    FOLD,
    {"b": b"3", "d": b"3"},
    REPLACE,
    {"e": b"4"},
    {"f": b"5", "r": None},
]


class Model:
    """The acknowledged rows, and those that the change under way would make."""

    def __init__(self):
        self.acknowledged = self.attempted = {}

    async def step(self, backend, step):
        if step == FOLD:
            await backend.upkeep.attempt()
        elif step == REPLACE:
            self.attempted = {"r": b"0", "s": b"0"}
            await backend.replace(chunks_of(self.attempted))
        else:
            self.attempted = {k: v for k, v in (self.acknowledged | step).items() if v}
            await backend.commit(step)
        self.acknowledged = self.attempted

    def observe(self, rows):
        assert rows in (self.acknowledged, self.attempted)
        # What a reader has seen must stay.
        self.acknowledged = self.attempted = rows


async def live(path, disk, model, steps):
    with suppress(OutcomeUnknown, StoreUnavailable):
        async with open_backend(path, disk=disk) as opened:
            model.observe(await content(opened.backend))
            for step in steps:
                await model.step(opened.backend, step)


async def verify(path, disk, model):
    async with open_backend(path, disk=disk) as opened:
        model.observe(await content(opened.backend))
        await model.step(opened.backend, {"last": b"9"})
    disk.reboot()
    async with open_backend(path, disk=disk) as opened:
        assert await content(opened.backend) == model.acknowledged


async def cut_at_every_call(folder, make_disk, rng):
    for cut in count():
        path, disk, model = folder / str(cut) / "in" / "state.json", make_disk(), Model()
        disk.cut_power_after(cut)
        await live(path, disk, model, LIFE)
        if disk.powered:
            break
        disk.reboot(rng)
        await verify(path, disk, model)
    return cut


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
async def test_a_power_cut_at_any_call_loses_nothing_acknowledged(tmp_path, seed):
    assert await cut_at_every_call(tmp_path, Device, seed and random.Random(seed)) > 50


async def test_a_second_cut_at_any_call_of_recovery_loses_nothing_either(tmp_path):
    for first in count():
        for second in count():
            path = tmp_path / f"{first}-{second}" / "state.json"
            disk, model = Device(), Model()
            disk.cut_power_after(first)
            await live(path, disk, model, LIFE[:4])
            if disk.powered:
                assert first > 30
                return
            disk.reboot(random.Random(first))
            disk.cut_power_after(second)
            await live(path, disk, model, [])
            recovered = disk.powered
            disk.reboot(random.Random(second))
            async with open_backend(path, disk=disk) as opened:
                model.observe(await content(opened.backend))
                disk.cut_power_after(0)
            if recovered:
                break


class NeverSyncs(Device):
    def sync(self, descriptor):
        pass


class NeverSyncsFolders(Device):
    def sync_folder(self, folder):
        pass


@pytest.mark.parametrize("broken", [NeverSyncs, NeverSyncsFolders])
async def test_the_power_cuts_catch_a_missing_sync(tmp_path, broken):
    with pytest.raises((AssertionError, StoreDamaged)):
        await cut_at_every_call(tmp_path, broken, None)


async def test_what_is_read_after_a_kill_at_any_call_survives_a_power_cut(tmp_path):
    for kill in count():
        path, disk, model = tmp_path / f"{kill}.json", Device(), Model()
        disk.cut_power_after(kill)
        await live(path, disk, model, LIFE)
        if disk.powered:
            assert kill > 50
            return
        disk.cut_power_after(10**6)  # The process died, and the page cache lives on.
        async with open_backend(path, disk=disk) as opened:
            model.observe(await content(opened.backend))
            disk.cut_power_after(0)
        disk.reboot()
        await verify(path, disk, model)


@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC])
async def test_one_failed_call_anywhere_is_recovered_from(tmp_path, code):
    for failing in count():
        path, model = tmp_path / f"{failing}.json", Model()
        disk = Device(write_bytes_max=64)
        async with open_backend(path, disk=disk) as opened:
            backend, before = opened.backend, len(disk.calls)
            disk.fail(code=code, after=failing)
            for step in LIFE:
                try:
                    await model.step(backend, step)
                except OutcomeUnknown:
                    with pytest.raises(StoreUnavailable):
                        await backend.commit({"refused": b"1"})
                    await backend.recover()
                    model.attempted = model.acknowledged
                assert await content(backend) == model.acknowledged
            reached = len(disk.calls) - before > failing
            disk.heal()
            disk.cut_power_after(0)
        disk.reboot(random.Random(failing))
        await verify(path, disk, model)
        if not reached:
            assert failing > 50
            return


async def test_a_batch_whose_sync_failed_is_durable_once_a_restart_has_shown_it(tmp_path):
    path, disk = tmp_path / "state.json", Device()
    async with open_backend(path, disk=disk) as opened:
        await opened.backend.commit({"a": b"1"})
        disk.fail("sync")
        with pytest.raises(OutcomeUnknown):
            await opened.backend.commit({"b": b"2"})
        disk.cut_power_after(0)
    disk.cut_power_after(10**6)
    for _ in range(2):
        async with open_backend(path, disk=disk) as opened:
            assert await content(opened.backend) == {"a": b"1", "b": b"2"}
            disk.cut_power_after(0)
        disk.reboot()


@pytest.mark.parametrize("seed", [None, 1, 2])
async def test_a_power_cut_at_any_call_of_a_migration_loses_nothing(tmp_path, seed):
    for cut in count():
        path, disk = tmp_path / f"{cut}.json", Device()
        write_dal(path)
        disk.cut_power_after(cut)
        with suppress(StoreUnavailable):
            async with open_backend(path, disk=disk, upgrade=upgrade):
                assert cut > 10
                return
        disk.reboot(seed and random.Random(seed * 100 + cut))
        async with open_backend(path, disk=disk, upgrade=upgrade) as opened:
            assert await content(opened.backend) == DAL_ROWS
        assert [kept.read_text() for kept in tmp_path.glob(f"{cut}.json.v1*")] == [DAL_TEXT]
