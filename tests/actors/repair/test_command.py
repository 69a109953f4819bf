"""`perdure check --repair`, on one kind of damage at a time."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import perdure.sync
from perdure.cli import main
from tests.actors.repair.stores import files_in
from tests.persist.stores import query, write_dal
from tests.support import SAMPLES, cli

FRONT_DESK, CHECKER = "agent_1772442900123456789", "agent_1772442960987654321"
MEMORY = {f"k{n}": f"value {n}" for n in range(4)}
SNAPSHOT, DATABASE = Path("state.json"), Path("state.db")


def run(line, code=0):
    done = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.stderr if code else done.stdout


def write(store, memory=MEMORY):
    with perdure.sync.open_runtime(store) as rt:
        for key, value in memory.items():
            rt.spawn("ada").remember(key, value)


def write_crashed():
    """Each key of MEMORY is in a batch of the journal, and the key `old` is in the snapshot."""
    write("live/state.json", {"old": 1})
    with perdure.sync.open_runtime("live/state.json") as rt:
        for key, value in MEMORY.items():
            rt.agent("ada").remember(key, value)
        for file in Path("live").glob("state.json*"):
            if file.is_file():
                shutil.copy(file, ".")
    shutil.rmtree("live")
    [journal] = Path().glob("*.wal")
    return journal


def edit(file, old, new=None):
    data = file.read_bytes()
    assert old in data
    file.write_bytes(data.replace(old, bytes(len(old)) if new is None else new))


def cut_at(file, text):
    file.write_bytes((data := file.read_bytes())[: data.index(text)])


def repair(store, agent="ada"):
    """Gives the report, the places of its losses, and the agent's memory in the new store."""
    before = files_in(".")
    report = json.loads(run(f"check --repair --store {store} --json"))
    after = files_in(".")
    del after[Path(Path(report["path"]).name)]
    assert after == before
    assert "is sound" in run(f"check --store {report['path']}")
    with perdure.sync.open_runtime(report["path"], behaviors={"echo": _echo}) as rt:
        rt.spawn("new", kind="echo")
        assert rt.result(rt.assign("new", 7)) == 7
        return report, [loss["where"] for loss in report["lost"]], rt.agent(agent).memory()


def _echo(turn):
    return turn.body


def without(key):
    return {name: value for name, value in MEMORY.items() if name != key}


def test_a_wiped_value_costs_only_its_own_row(store):
    write(store)
    edit(store, b'"value 1"')
    assert "check --repair" in run(f"check --store {store}", 1)
    _, lost, memory = repair(store)
    assert (lost, memory) == (["agent/ada/memory/k1"], without("k1"))


def test_a_row_of_the_wrong_shape_is_found_and_rebuilt(store):
    write(store)
    edit(store, b'"name":"ada"', b'"name":12345')
    if store.suffix == ".json":
        store.write_text(json.dumps(json.loads(store.read_text()) | {"checksum": None}))
    else:
        query(store, "UPDATE perdure_rows SET checksum = NULL")
    assert "'agents/ada' is not what its owner expects" in run(f"check --store {store}", 1)
    report, lost, memory = repair(store)
    assert (set(lost), memory) == ({"agents/ada"}, MEMORY)
    assert "agents/ada" in report["mended"]


def test_a_changed_value_in_a_database_is_left_out():
    write(DATABASE)
    edit(DATABASE, b"value 1", b"value 9")
    assert "does not match its checksum" in run("check --store state.db", 1)
    report, lost, memory = repair(DATABASE)
    assert (lost, memory, report["warnings"]) == (["agent/ada/memory/k1"], without("k1"), [])


def test_a_changed_value_with_no_checksum_of_its_own_is_kept_with_a_warning(store):
    write(store)
    if store.suffix == ".db":
        query(store, "UPDATE perdure_rows SET checksum = NULL")
    edit(store, b"value 1", b"value 9")
    report, _, memory = repair(store)
    assert memory == MEMORY | {"k1": "value 9"}
    assert "goes unnoticed" in report["warnings"][0]


@pytest.mark.parametrize("indent", [4, "\t"])
def test_a_typo_in_a_reindented_snapshot_costs_only_its_own_row(indent):
    write(SNAPSHOT, MEMORY | {"k1": {"a/b": [1, 2]}})
    SNAPSHOT.write_text(json.dumps(json.loads(SNAPSHOT.read_text()), indent=indent))
    edit(SNAPSHOT, b'"a/b":', b'"a/b"')
    _, lost, memory = repair(SNAPSHOT)
    assert (lost, memory) == (["agent/ada/memory/k1"], without("k1"))


def test_a_truncated_snapshot_keeps_the_rows_before_the_cut():
    write(SNAPSHOT)
    cut_at(SNAPSHOT, b"lue 3")
    report, lost, memory = repair(SNAPSHOT)
    assert memory == without("k3")
    assert "agent/ada/memory/k3" in lost
    assert any("its end is gone" in loss["reason"] for loss in report["lost"])


def test_a_hole_in_a_snapshot_is_told_by_the_rows_around_it():
    write(SNAPSHOT)
    edit(SNAPSHOT, b'1",\n    "agent/ada/memory/k2": "value')
    report, _, memory = repair(SNAPSHOT)
    assert memory.keys() == {"k0", "k3"}
    assert "between agent/ada/memory/k0 and agent/ada/memory/k3" in report["lost"][0]["reason"]


def test_a_damaged_version_is_not_taken_for_a_newer_one():
    write(SNAPSHOT)
    edit(SNAPSHOT, b'"version": 3', b'"version": 7')
    assert repair(SNAPSHOT)[1:] == ([], MEMORY)


@pytest.mark.parametrize("garbage", [None, b'"value 9"'], ids=["wiped", "changed"])
def test_a_bad_batch_in_the_middle_of_a_journal_keeps_the_later_ones(garbage):
    edit(write_crashed(), b'"value 1"', garbage)
    run("check --store state.json", 1)
    report, lost, memory = repair(SNAPSHOT)
    assert memory == {"old": 1} | without("k1")
    assert "agent/ada/memory/k1" in lost
    assert "on top of missing ones" in report["warnings"][-1]


def test_a_torn_last_batch_is_left_out_and_listed():
    cut_at(journal := write_crashed(), b"lue 3")
    _, [lost], memory = repair(SNAPSHOT)
    assert lost.startswith(f"{journal} from offset")
    assert memory == {"old": 1} | without("k3")


def test_a_missing_snapshot_leaves_what_the_journal_holds():
    write_crashed()
    SNAPSHOT.unlink()
    _, lost, memory = repair(SNAPSHOT)
    assert (lost[0], memory) == ("state.json", MEMORY)


def test_a_wiped_first_page_of_a_database_costs_no_row():
    write(DATABASE)
    edit(DATABASE, DATABASE.read_bytes()[:4096])
    assert repair(DATABASE)[1:] == ([], MEMORY)


def test_a_wiped_leaf_of_a_database_has_its_rows_named():
    write(DATABASE, written := {f"k{n}": f"value {n} " * 100 for n in range(20)})
    start = (data := DATABASE.read_bytes()).index(b"value 10 ") // 4096 * 4096
    edit(DATABASE, data[start : start + 4096])
    _, lost, memory = repair(DATABASE)
    gone = written.keys() - memory.keys()
    assert "k10" in gone
    assert len(gone) <= 4
    assert memory.items() <= written.items()
    assert {f"agent/ada/memory/{key}" for key in gone} <= set(lost)


def test_a_bad_frame_in_a_databases_log_keeps_the_later_commits():
    for name in ("state.db", "state.db-wal"):
        shutil.copy(SAMPLES / "format-2" / name, name)
    agent = json.loads(run("agent list --store state.db --json"))[0]["name"]
    expected = json.loads(run(f"agent memory {agent} --store state.db --json"))
    data = bytearray((log := Path("state.db-wal")).read_bytes())
    data[1000] ^= 1
    log.write_bytes(data)
    run("check --store state.db", 1)
    _, lost, memory = repair(DATABASE, agent)
    assert lost == ["state.db-wal at offset 32"]
    assert memory.keys() == expected.keys() != set()


def test_a_wiped_value_of_dals_costs_only_itself(store):
    text = (SAMPLES / "dal" / "serve.json").read_text()
    write_dal(store, text)
    edit(store, b'"String": "Harbour Bakery"')
    run(f"check --store {store}", 1)
    _, [lost], memory = repair(store, FRONT_DESK)
    assert lost.startswith(f"agent_contexts.{FRONT_DESK}.memory.customer")
    written = json.loads(text)["agent_contexts"][FRONT_DESK]["memory"]
    assert memory.keys() == written.keys() - {"customer"}
    assert memory["reminder_days"] == [7, 21]


def test_a_truncated_store_of_dals_keeps_the_agents_before_the_cut():
    shutil.copy(SAMPLES / "dal" / "serve.json", SNAPSHOT)
    cut_at(SNAPSHOT, f'"{CHECKER}": {{'.encode())
    report, _, memory = repair(SNAPSHOT, FRONT_DESK)
    assert memory["customer"] == "Harbour Bakery"
    assert report["lost"][-1]["reason"] == "its end is gone"


def test_the_command_that_it_prints_puts_the_new_store_to_use(store):
    write(store)
    edit(store, b'"value 1"')
    told = cli("check", "--repair", "--store", store).stdout
    assert "\n  agent/ada/memory/k1: " in told
    run(told.rpartition("To put it to use: perdure ")[2])
    assert json.loads(run(f"agent memory ada --store {store} --json")) == without("k1")


def test_a_store_that_was_set_aside_is_found_while_its_successor_runs():
    write(SNAPSHOT)
    edit(SNAPSHOT, b'"value 1"')
    with perdure.sync.open_runtime(SNAPSHOT, on_damage="set_aside"):
        report = json.loads(run("check --repair --store state.json --into new.db --json"))
    assert report["source"].endswith("state.json.damaged")
    assert json.loads(run("agent memory ada --store new.db --json")) == without("k1")
    assert query("new.db", "PRAGMA integrity_check") == [("ok",)]


def test_a_second_repair_gets_a_name_of_its_own():
    write(SNAPSHOT)
    for name in ("state.json.repaired", "state.json.repaired-2"):
        assert f"{name}\nNothing was found to be lost" in run("check --repair --store state.json")


def refusal(arguments):
    before = files_in(".")
    message = run(f"check --repair {arguments}", 1)
    assert files_in(".") == before
    return message


def test_no_store_is_refused():
    assert "there is no store at" in refusal("--store state.json")
    assert "there is no store at" in refusal("--store nowhere/state.json")
    assert "no store to repair" in refusal("--store memory:")


@pytest.mark.parametrize("content", [b"", b"\0" * 5000, b"not a store"], ids=len)
def test_a_file_with_nothing_to_read_is_refused(store, content):
    store.write_bytes(content)
    assert "can be read; restore a backup" in refusal(f"--store {store}")


def test_a_newer_version_is_refused():
    SNAPSHOT.write_text('{"version": 99, "rows": {}}')
    write(DATABASE)
    query(DATABASE, "PRAGMA user_version = 99")
    for store in (SNAPSHOT, DATABASE):
        assert "upgrade perdure" in refusal(f"--store {store}")


def test_a_held_store_is_refused(store):
    with perdure.sync.open_runtime(store):
        assert "is in use by process" in run(f"check --repair --store {store}", 1)


def test_a_target_that_exists_or_would_pass_for_a_journal_is_refused():
    write(SNAPSHOT)
    write(DATABASE)
    for target in (SNAPSHOT, DATABASE, "state.json.9.wal"):
        assert "choose another name" in refusal(f"--store state.json --into {target}")


@pytest.mark.parametrize("target", ["memory:", "mysql://ada:secret@localhost/db"])
def test_a_target_that_is_no_file_does_not_become_one(target):
    write(SNAPSHOT)
    before = files_in(".")
    for line in (
        f"check --repair --store state.json --into {target}",
        f"backup {target} --store state.json",
        f"migrate state.json {target}",
    ):
        assert "give a file's path" in run(line, 1)
    assert files_in(".") == before
