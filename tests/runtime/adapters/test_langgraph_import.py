"""`perdure import langgraph`."""

import os
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import ormsgpack
import pytest
from click.testing import CliRunner
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

import perdure.sync
from perdure.adapters.langgraph import PerdureSaver
from perdure.adapters.langgraph.importer import import_threads, open_source
from perdure.cli import main
from perdure.links.link import finish
from tests.runtime.adapters.langgraph_graphs import approval, chat, on, say, text
from tests.support import cli_json


@pytest.fixture
def source():
    Path("old").mkdir()
    with SqliteSaver.from_conn_string("old/saver.db") as saver:
        for channel in ("plain", "delta"):
            for turn in range(4):
                say(chat(saver, channel), text(turn), on(channel))
        approval(saver).invoke({"steps": []}, on("paused"))
    return Path("old/saver.db")


def everything_in(source):
    with SqliteSaver.from_conn_string(str(source)) as saver:
        return list(saver.list(None))


def edit(source, statement, *values):
    with closing(sqlite3.connect(source)) as db, db:
        db.execute(statement, values)


def run_import(source, runtime, advance=lambda: None):
    with open_source(source) as opened:
        return finish(import_threads(opened, runtime._link, advance))


def test_threads_come_over_whole_and_go_on_and_the_source_is_unchanged(source):
    before = source.read_bytes()
    report = cli_json("import", "langgraph", source, "--store", "state.db")
    assert report == {"threads": 3, "checkpoints": 27, "present": 0, "deleted": 0}
    assert (source.read_bytes(), os.listdir("old")) == (before, ["saver.db"])
    with perdure.sync.open_runtime("state.db") as runtime:
        saver = PerdureSaver(runtime)
        assert list(saver.list(None)) == everything_in(source)
        saver.prune(["plain", "delta"])
        for channel in ("plain", "delta"):
            assert say(chat(saver, channel), "ab", on(channel))[::2] == [*map(text, range(4)), "ab"]
        assert approval(saver).invoke(Command(resume="yes"), on("paused"))["steps"][1] == "ask:yes"


def test_an_import_that_was_stopped_goes_on_and_undoes_nothing(source, blocking_rt):
    steps, saver = [None] * 5, PerdureSaver(blocking_rt)
    with pytest.raises(IndexError):
        run_import(source, blocking_rt, steps.pop)
    report = run_import(source, blocking_rt)
    assert (report.present, report.checkpoints) == (6, 21)
    assert list(saver.list(None)) == everything_in(source)
    say(chat(saver), "ab", on("plain"))
    saver.delete_thread("delta")
    expected = list(saver.list(None))
    report = run_import(source, blocking_rt)
    assert (report.present, report.checkpoints, report.deleted) == (15, 0, 12)
    assert list(saver.list(None)) == expected


def test_an_older_database_that_is_still_open_is_read_with_its_log(source, blocking_rt):
    with closing(sqlite3.connect(source)) as db:
        db.execute("ALTER TABLE writes DROP COLUMN task_path")
        with db:
            db.execute("DELETE FROM checkpoints WHERE thread_id = 'plain'")
        assert run_import(source, blocking_rt).threads == 2


def test_no_code_from_the_file_is_run(source, blocking_rt):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    call = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", "sprung"])))
    edit(source, "UPDATE writes SET type = 'msgpack', value = ?", call)
    statement = "UPDATE checkpoints SET type = 'pickle', checkpoint = ? WHERE thread_id = 'plain'"
    edit(source, statement, pickle.dumps(Trap()))
    assert run_import(source, blocking_rt).checkpoints == 27
    assert not Path("sprung").exists()


def test_other_files_get_clear_errors(source):
    def refusal(file):
        done = CliRunner().invoke(main, ["import", "langgraph", str(file), "--store", "new.db"])
        assert done.exit_code == 1 and isinstance(done.exception, SystemExit)
        return done.stderr

    Path("notes.txt").write_text("not a database" * 100)
    edit("other.db", "CREATE TABLE checkpoints (id)")
    with perdure.sync.open_runtime("ours.db") as runtime:
        runtime.spawn("a")
    assert "there is no file" in refusal("absent.db")
    assert "file is not a database" in refusal("notes.txt")
    assert "lacks its table checkpoints" in refusal("other.db")
    assert "perdure migrate" in refusal("ours.db")
    assert not Path("new.db").exists()
    edit(source, "UPDATE checkpoints SET checkpoint = x'85a1' WHERE thread_id = 'plain'")
    assert "of the thread 'plain' is damaged" in refusal(source)
