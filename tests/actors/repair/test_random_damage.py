"""Seeded damage to real stores. REPAIR_SEEDS=1000 makes it a long run."""

import os
import random
import shutil

import pytest
import trio

import perdure
from perdure.actors.repair.reconcile import reconcile
from perdure.actors.repair.row_types import check_row
from perdure.admin.repair import repair
from perdure.compat.dal.salvage import salvage_dal
from perdure.persist.copying import check_store
from perdure.persist.memory import MemoryBackend
from perdure.persist.opening import read_backend
from perdure.persist.salvage.findings import Findings
from tests.actors.repair.stores import build, files_in, needs_no_repair, put_to_work, rows_of

SEEDS = range(int(os.environ.get("REPAIR_SEEDS", 4)))
WRONG_ROWS = [b"null", b"7", b'"text"', b"[]", b"{}", b'["$perdure.none"]', b'{"name":1}']


@pytest.fixture(scope="module", params=["state.json", "state.db"])
def crashed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return trio.run(build, folder / request.param, folder / "crashed")


def damage(file, chance):
    """Returns whether it may have changed a value into another valid one."""
    data = bytearray(file.read_bytes())
    at, size = chance.randrange(len(data)), chance.choice([1, 40, 512, 4096])
    sector = slice(at // size * size, min(len(data), (at // size + 1) * size))
    match kind := chance.choice(["flip", "zero", "zero", "noise", "cut", "truncate", "remove"]):
        case "flip":
            for at in chance.sample(range(len(data)), min(len(data), chance.choice([1, 20]))):
                data[at] ^= 1 << chance.randrange(8)
        case "zero":
            data[sector] = bytes(len(data[sector]))
        case "noise":
            data[sector] = chance.randbytes(len(data[sector]))
        case "cut":
            del data[sector]
        case "truncate":
            del data[at:]
    file.unlink() if kind == "remove" else file.write_bytes(data)
    return kind in ("flip", "noise", "cut")


def remembered(rows):
    return {key: value for key, value in rows.items() if "/memory/k" in key or "/long" in key}


async def test_a_sound_store_comes_through_unchanged(crashed, tmp_path):
    report = await repair(str(crashed), str(tmp_path / "new"), salvage_dal)
    assert (report.lost, report.mended, report.warnings) == ([], [], [])
    assert await rows_of(report.path) == await rows_of(crashed)


@pytest.mark.parametrize("seed", SEEDS)
async def test_damaged_files_give_a_store_that_works(crashed, tmp_path, seed):
    chance, folder = random.Random(f"{crashed.name} {seed}"), tmp_path / "damaged"
    files = sorted(shutil.copytree(crashed.parent, folder).iterdir())
    victims = chance.sample(files, chance.choice([1, 1, 1, 2]))
    may_mislead = any([damage(file, chance) for file in victims])  # noqa: C419
    before, original = files_in(folder), remembered(await rows_of(crashed))
    try:
        report = await repair(str(folder / crashed.name), str(tmp_path / "new"), salvage_dal)
    except (perdure.StoreDamaged, perdure.NotFound):
        assert len(victims) == len(files) or crashed.suffix == ".db"
        return
    assert files_in(folder) == before

    async with read_backend(report.path) as opened:
        assert await check_store(opened, check_row=check_row) == report.rows
    rows = await rows_of(report.path)
    if crashed.suffix == ".db" or not may_mislead:
        assert remembered(rows).items() <= original.items()
    # Only the loss of a log's end leaves no trace.
    if remembered(rows) != original and victims == [folder / crashed.name]:
        assert report.lost or report.warnings
    await needs_no_repair(rows)
    await put_to_work(MemoryBackend(rows))


@pytest.mark.parametrize("seed", SEEDS)
async def test_rows_that_are_missing_or_wrong_cost_no_others(crashed, seed):
    chance, rows = random.Random(f"{crashed.name} {seed}"), await rows_of(crashed)
    share = chance.choice([0.02, 0.1, 0.5])
    victims = [key for key in rows if chance.random() < share]
    intact = {key: value for key, value in rows.items() if key not in victims}
    wrong = {key: chance.choice(WRONG_ROWS) for key in victims if chance.random() < 0.5}
    await reconcile(found := Findings(intact | wrong), 0)

    # Gaps are closed, so a row may have another number.
    parts = ("/memory/k", "/inbox/", "/log/notes/", "/task/", "/timer/", "/content/", "/item/")
    for key, value in intact.items():
        if any(part in key for part in parts):
            assert value in found.rows.values(), key
    await needs_no_repair(found.rows)
    await put_to_work(MemoryBackend(found.rows))
