"""`perdure chaos` passes perdure, and fails what is broken."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from perdure.chaos import App, built_in
from perdure.chaos.acks import appending_acks, read_acks
from perdure.chaos.plans import Point, plan_stores
from perdure.cli import main
from perdure.persist.errors import Invalid
from tests.runtime.chaos import apps
from tests.support import PERDURE, ROOT, cli, cli_json

# The built-in app, on a disk that only says that it has written to a journal.
FORGETFUL = """
from perdure.chaos.built_in import app
from perdure.persist.local.disk import Disk

suffixes, real_create, real_write = {}, Disk.create, Disk.write

def create(disk, path, like, **options):
    suffixes[descriptor := real_create(disk, path, like, **options)] = path.suffix
    return descriptor

def write(disk, descriptor, data, offset):
    if suffixes.get(descriptor) == ".wal":
        return len(data)
    return real_write(disk, descriptor, data, offset)

Disk.create, Disk.write = create, write
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def broken(name, *arguments):
    return cli_json("chaos", "--seed", 1, "--app", f"{apps.__file__}:{name}", *arguments, code=1)


# SQLite renames only as it creates a store, so it takes four stores to reach both sides of that.
@pytest.mark.parametrize(
    ("backend", "kills", "unreached"), [("file", 12, set()), ("sqlite", 10, {"after-rename"})]
)
def test_nothing_is_lost_or_duplicated_at_any_point(backend, kills, unreached, temporary):
    report = cli_json("chaos", "--backend", backend, "--kills", kills, "--seed", 1)
    assert (report["kills"], report["lost"], report["duplicated"]) == (kills, 0, 0)
    assert report["acknowledged"] > 0 and sum(report["points"].values()) == kills
    assert set(Point) - report["points"].keys() == unreached
    assert list(temporary.iterdir()) == []


def test_the_example_passes_and_shows_progress():
    done = cli("chaos", "--app", ROOT / "examples" / "chaos_shop.py", "--kills", 6, "--seed", 2)
    assert done.stdout.endswith(" acknowledged, 0 lost, 0 duplicated\n")
    assert "Seed 2" in done.stderr and "3 kills" in done.stderr


def test_the_app_in_the_manual_passes():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/chaos.md").read_text(), re.S)
    Path("tally.py").write_text(code)
    assert cli_json("chaos", "--app", "tally:app", "--kills", 3, "--seed", 2)["acknowledged"] > 0


def test_an_app_can_run_on_asyncio_and_print():
    report = cli_json("chaos", "--app", f"{apps.__file__}:on_asyncio", "--kills", 4, "--seed", 2)
    assert report["acknowledged"] > 0


def test_a_write_that_the_store_loses_is_found_and_the_store_is_kept():
    Path("forgetful.py").write_text(FORGETFUL)
    done = cli("chaos", "--app", "forgetful:app", "--seed", 5, "--json", code=1)
    report = json.loads(done.stdout)
    assert report["lost"] > 0 and "--seed 5" in done.stderr and report["kept"] in done.stderr
    kept = Path(report["kept"])
    again = cli_json("chaos", "check", kept / "state.json", kept / "acks", code=1)
    assert again["lost"] == report["lost"]


def test_an_acknowledgement_before_its_write_is_found():
    assert broken("hasty")["lost"] == 1


def test_an_effect_that_is_repeated_is_found():
    report = broken("unkeyed")
    assert (report["lost"], report["duplicated"]) == (0, 1)


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_a_kill_in_an_append_tears_the_batch(backend):
    assert "torn batch" in broken("wary", "--backend", backend)["violation"]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("asserting", "it is not empty"),
        ("refusing", "returned False"),
        ("exiting", "the check failed: SystemExit: out of patience"),
        ("failing", "the workload failed: RuntimeError: out of tea"),
        ("leaving", "ended by itself, with status 3"),
    ],
)
def test_a_broken_app_is_a_violation(name, complaint):
    assert complaint in broken(name)["violation"]


def test_the_workload_and_the_check_run_apart(store):
    acks, kinds = Path("acks"), set()
    wanted = {*built_in.WRITERS, *built_in.TELLERS, *built_in.DEALERS}
    command = [*PERDURE, "chaos", "workload", store, acks, "--ready", "ready"]
    with subprocess.Popen(command) as workload:
        while wanted - kinds and workload.poll() is None:
            time.sleep(0.02)
            kinds = {name for name, _ in read_acks(acks)} if acks.exists() else set()
        workload.kill()
    assert kinds >= wanted and Path("ready").exists()
    files = {file: file.read_bytes() for file in store.parent.glob("state.*")}
    assert cli_json("chaos", "check", store, acks)["acknowledged"] == len(read_acks(acks))
    assert files == {file: file.read_bytes() for file in store.parent.glob("state.*")}


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        ("--kills 0", 2, "--kills"),
        ("--lifetime nan", 2, "not a number"),
        ("--backend memory", 2, "--backend"),
        ("--kills 3 check state.json acks", 2, "cannot come before"),
        ("--app nowhere:app", 1, "No module named 'nowhere'"),
        ("--app tests.runtime.chaos.apps", 1, "defines no 'app'"),
        ("--app tests.runtime.chaos.apps:append", 1, "must be a perdure.chaos.App"),
        ("check state.json nowhere", 1, "cannot read nowhere"),
        ("check state.json mine.json", 1, "not a file of acknowledgements"),
        ("workload mine.json acks", 1, "needs a store of its own"),
        ("workload state.json mine.json", 1, "needs a new ACKS"),
        ("workload acks ./acks", 2, "must be two files"),
        ("workload memory: acks", 2, "must be a file"),
        ("check memory: acks", 2, "must be a file"),
    ],
)
def test_bad_input_gets_a_clear_error(arguments, code, complaint, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    Path("mine.json").write_text("{\n}\n")
    before = set(Path().iterdir())
    result = CliRunner().invoke(main, ["chaos", *arguments.split()])
    assert result.exit_code == code and complaint in result.stderr
    assert set(Path().iterdir()) == before


def test_a_check_with_nothing_to_look_for_says_so():
    Path("acks").touch()
    assert "nothing was acknowledged" in cli("chaos", "check", "state.json", "acks").stderr


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"workload": print}, "async def workload"),
        ({"invariant": apps.never_end}, "too many"),
        ({"settings": {"max_atempts": 1}}, "did you mean max_attempts"),
        ({"settings": {"runtime_path": "mine.json"}}, "chooses the store"),
        ({"loop": "curio"}, "'trio' or 'asyncio'"),
    ],
)
def test_an_app_is_checked_when_it_is_made(fields, complaint):
    with pytest.raises(Invalid, match=complaint):
        App(**{"workload": apps.append, "invariant": apps.each_once} | fields)


def test_the_seed_decides_the_kills():
    one, same, other = (next(plan_stores(n, "file", 1, migrating=True)) for n in (1, 1, 2))
    assert one == same != other


def test_an_acknowledgement_that_a_kill_cut_short_does_not_count():
    (acks := Path("acks")).write_bytes(b"1\n[2,")
    assert read_acks(acks) == [1]
    with appending_acks(acks) as append:
        append(("a\n", 3))
    assert read_acks(acks) == [1, ("a\n", 3)]
