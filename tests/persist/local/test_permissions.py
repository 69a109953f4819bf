"""Whatever is new is its owner's alone, and a store that exists keeps its mode."""

import os
from pathlib import Path

import pytest

import perdure
from perdure.admin.repair import repair
from perdure.admin.restore import Restore
from perdure.compat.dal.salvage import salvage_dal
from perdure.persist.opening import open_backend
from tests.persist.stores import flip, log_of, on_both, upgrade, write_crashed, write_dal


@pytest.fixture(autouse=True)
def lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes():
    return {str(path): path.stat().st_mode & 0o777 for path in Path().rglob("*")}


def shared():
    return {name for name, mode in modes().items() if mode & 0o077}


def share_all():
    for path in Path().iterdir():
        path.chmod(0o644)


@on_both
async def test_a_new_store_and_its_folders(name):
    async with perdure.open_runtime(f"new/folder/{name}") as rt:
        await rt.spawn("a")
        assert log_of(Path("new/folder", name))
        assert shared() == set()
    assert (shared(), modes()["new"], modes()[f"new/folder/{name}"]) == (set(), 0o700, 0o600)


@on_both
async def test_a_store_that_all_can_read_stays_so_and_its_copies_do_not(name):
    async with perdure.open_runtime(name) as rt:
        await rt.spawn("a")
    Path(f"{name}.lock").unlink()
    Path("old.db").touch()
    share_all()
    async with perdure.open_runtime(name) as rt:
        await rt.spawn("b")
        assert log_of(Path(name)).stat().st_mode & 0o777 == 0o644
        for target in ("copy.json", "backups/copy.db", "old.db"):
            await rt.backup(target, overwrite=True)
        await rt._link.call(Restore("copy.json"))
        await rt.compact()
    await repair(name, None, salvage_dal)
    assert (shared(), modes()[name]) == ({name, f"{name}.lock"}, 0o644)
    assert len(modes()) == 8


@on_both
@pytest.mark.parametrize("suffix", [".v1", ".torn", ".damaged"])
async def test_what_is_set_aside_from_a_store_that_all_can_read(tmp_path, name, suffix):
    path = tmp_path / name
    if suffix == ".v1":
        write_dal(path)
    else:
        await write_crashed(path, {"a": b"1"}, {"b": b"2"})
        flip(log_of(path), -5 if suffix == ".torn" else 20)
    share_all()
    async with open_backend(path, upgrade=upgrade, on_damage="set_aside"):
        pass
    assert any(suffix in file for file in modes())
    assert shared() <= {name, f"{name}.lock"}
    assert modes()[name] == (0o600 if suffix == ".damaged" else 0o644)


async def test_a_journal_that_is_set_aside(tmp_path):
    await write_crashed(tmp_path / "other.json", {"a": b"1"})
    await write_crashed(tmp_path / "state.json")
    log_of(tmp_path / "other.json").rename("state.json.1.wal")
    share_all()
    async with open_backend("state.json"):
        assert modes()["state.json.1.wal.foreign"] == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
async def test_a_backup_by_root_belongs_to_the_stores_owner(store):
    async with perdure.open_runtime(store) as rt:
        os.chown(store, 4711, 4712)
        await rt.backup("copy")
    assert (Path("copy").stat().st_uid, modes()["copy"]) == (4711, 0o600)
