"""The first use of a project that zpm left, and programs that change later."""

import codecs
import json

import pytest

import perdure
from perdure.actors.kb.changes import Add
from perdure.compat.zpm.files import split_clauses
from tests.runtime.compat.zpm.support import (
    SAMPLE_ANSWERS,
    Client,
    journal,
    new_project,
    opened,
    sample_project,
)


def contents(project):
    files = (file for file in project.path.rglob("*") if file.is_file())
    return {file: file.read_bytes() for file in files if "perdure" not in file.name}


async def test_the_sample_gives_its_answers_and_its_files_stay_unchanged(caplog):
    before = contents(project := sample_project())
    for _ in range(2):
        async with opened(project) as zpm:
            assert {goal: await zpm.rows(goal) for goal in SAMPLE_ANSWERS} == SAMPLE_ANSWERS
    assert contents(project) == before
    assert caplog.messages == []


class Interrupted:
    """A link whose process ends after so many writes."""

    def __init__(self, link, writes):
        self._link, self.left = link, writes

    async def call(self, op):
        self.left -= op.spec.writes
        if self.left < 0:
            raise perdure.StoreUnavailable("killed")
        return await self._link.call(op)


async def test_an_import_that_is_cut_short_at_each_step_loses_and_doubles_nothing():
    project = sample_project()
    (project.path / "kb/rules.pl").write_text("moisture(north, 41).\n")
    async with opened() as zpm:
        writes = 0
        while (
            await Client(Interrupted(zpm.link, writes), project).reply("list_snapshots")
        ).is_error:
            writes += 1
        assert writes > 5
        zpm = Client(zpm.link, project)
        assert {goal: await zpm.rows(goal) for goal in SAMPLE_ANSWERS} == SAMPLE_ANSWERS
        assert await zpm("list_snapshots") == "Snapshots: [before_harvest.pl, rules.pl]"


async def test_the_latest_snapshot_is_loaded_and_older_ones_are_restore_points(caplog):
    files = {
        "kb/rules.pl": ":- dynamic(n/1).\nn(0).\nbig(Number) :- n(Number), Number > 1.\n",
        "kb/z.pl": "%% zpm snapshot 100\nn(0).\nn(1).\n",
        "kb/a.pl": "%% zpm snapshot 200\n:- dynamic(n/1).\n:- dynamic(url('a/1).\nn(0).\nn(2).\n"
        "big(A):-n(A),A>1.\n",
        "kb/b.pl.tmp": "%% zpm snapshot 300\nn(3).\n",
        "data/journal-50.wal": journal((40, "assert", "n(4)")),
    }
    async with opened(project := new_project(files)) as zpm:
        assert (await zpm.values("n(N)"), await zpm.values("big(N)")) == ([0, 2], [2])
        (project.path / "kb/z.pl").unlink()
        await zpm("restore_snapshot", name="z")
        assert await zpm.values("n(N)") == [0, 1]
    (skipped,) = caplog.messages
    assert "a.pl:3 was skipped" in skipped


async def test_each_bad_record_is_reported_and_spoils_no_other(caplog):
    text = journal((1, "assert", "n(1)"), (2, "assert", "n("), (3, "retract", "n(9)"))
    text += journal((3, "assert", "n(2)"), (4, "assert", "n(X) :- shell(X)"), (5, "abolish", "n"))
    text += '{"ts":6,"op":"ass\n%% BEGIN\n%% 7 assert n(3).\n%% END\n{"ts":8,"op"'
    async with opened(project := new_project({"data/journal.wal": text})) as zpm:
        assert await zpm.values("n(N)") == [1, 2, 3]
    said = [message.partition("journal.wal:")[2].split()[:3] for message in caplog.messages]
    assert {int(line): verdict for line, _, verdict in said} == {4: "kept,"} | dict.fromkeys(
        (2, 3, 5, 6, 7, 11), "skipped:"
    )

    (project.data / "journal.wal").write_text(text + "\n" + journal((9, "assert", "n(4)")))
    async with opened(project) as zpm:
        assert await zpm.values("n(N)") == [1, 2, 3]
    assert "changed since the import" in caplog.messages[-1]


async def test_files_saved_on_windows_are_read():
    for file in contents(project := sample_project()):
        file.write_bytes(codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n"))
    async with opened(project) as zpm:
        assert {goal: await zpm.rows(goal) for goal in SAMPLE_ANSWERS} == SAMPLE_ANSWERS


async def test_programs_follow_their_files(caplog):
    files = {
        "kb/a.pl": "n(1).\n",
        "kb/b.pl": "n(2).\n",
        "kb/c.pl": "n(3).\nn(.\n",
        "kb/d.txt": "n(4).",
    }
    async with opened(project := new_project(files)) as zpm:
        await zpm.remember("n(5)")
        assert await zpm.values("n(N)") == [1, 2, 5]
    assert "c.pl was skipped: syntax_error" in caplog.text
    (project.path / "kb/a.pl").unlink()
    (project.path / "kb/c.pl").write_text("n(3).\n")
    async with opened(project) as zpm:
        assert await zpm.values("n(N)") == [2, 5, 3]


async def test_what_the_store_held_before_is_kept_in_a_snapshot():
    async with opened(sample_project()) as zpm:
        await zpm.link.call(Add("default", "early."))
        await zpm("restore_snapshot", name="before_import")
        assert await zpm("query_logic", goal="early") == "[{}]"


async def test_memories_are_imported_with_their_mounts(data_home, caplog):
    mounts = [
        {"name": "default", "path": ".zpm/kb/default", "scope": "project", "mode": "rw"},
        {"name": "old", "path": ".zpm/kb/old", "scope": "project", "mode": "ro"},
        {"name": "me", "path": f"{data_home}/zpm/kb/me", "scope": "global", "mode": "rw"},
        {"name": "gone", "path": "/elsewhere", "scope": "project", "mode": "rw"},
        {"name": "../up", "path": "..", "scope": "project", "mode": "rw"},
    ]
    files = {
        "mounts.json": json.dumps({"version": 1, "mounts": mounts}),
        "kb/old/knowledge.pl": ":- module(old, []).\nold:n(1).\n",
        "kb/old/journal.wal": journal((1, "assert", "old:n(2)")),
        "kb/resting/knowledge.pl": "",
        f"{data_home}/zpm/kb/me/journal.wal": journal((1, "assert", "n(3)")),
    }
    async with opened(new_project(files)) as zpm:
        assert (await zpm("list_memories")).split("), ")[1:] == [
            "me (scope=global, mode=rw, mounted=true",
            "old (scope=project, mode=ro, mounted=true)",
        ]
        assert (await zpm.values("old:n(N)"), await zpm.values("me:n(N)")) == ([1, 2], [3])
        assert await zpm("mount_memory", name="resting") == "Memory mounted: resting (rw)"
    assert len(caplog.messages) == 2 and "gone" in caplog.text and "../up" in caplog.text


@pytest.mark.parametrize("files", [{}, {"mounts.json": '{"version":1,"mou'}])
async def test_without_a_usable_list_every_folder_is_mounted(files, caplog):
    async with opened(new_project({"kb/work/knowledge.pl": "", **files})) as zpm:
        assert (await zpm("list_memories")).endswith("work (scope=project, mode=rw, mounted=true)")
    assert len(caplog.messages) == len(files)


@pytest.mark.parametrize(
    "clause",
    [
        "a('x. y', \"z. \", 'it''s. ', 'q\\'. ').",
        "a(0'., 0'', 0'\\', 1.5, '\\x41\\', '. ').",
        "a(X) :- % no end.\n    X =.. [f], /* nor. */ b.",
    ],
)
def test_a_clause_ends_only_at_its_full_stop(clause):
    last = 3 + clause.count("\n")
    assert list(split_clauses(f"% first.\n{clause}\ntorn(")) == [(2, clause), (last, "torn(")]
