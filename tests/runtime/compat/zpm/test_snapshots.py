"""Snapshots in the store, and their copies in a project's folder."""

import os
import shutil

from tests.runtime.compat.zpm.support import new_project, opened, sample_project


async def test_without_a_project_snapshots_are_only_in_the_store(zpm):
    await zpm.remember("n(1)")
    assert await zpm("list_snapshots") == "Snapshots: []"
    assert await zpm("save_snapshot", name="b") == "Snapshot 'b' saved successfully."
    await zpm.remember("n(2)")
    await zpm("save_snapshot", name="a")
    assert await zpm("list_snapshots") == "Snapshots: [a.pl, b.pl]"
    assert await zpm("restore_snapshot", name="b.pl") == "Snapshot 'b.pl' restored successfully."
    assert await zpm.values("n(N)") == [1]
    assert os.listdir() == []


async def test_a_restart_keeps_a_restore_and_mixes_in_no_other_snapshot():
    async with opened(project := new_project()) as zpm:
        assert await zpm("get_persistence_status") == (
            f"status: active\ndir: {project.data}\nlast_snapshot: none\njournal_size: 0 bytes"
        )
        await zpm.remember("url(k:v)")
        await zpm("save_snapshot", name="z")
        await zpm("upsert_fact", fact="later(1)")
        await zpm("save_snapshot", name="a")
        status = await zpm("get_persistence_status")
        assert status.endswith("last_snapshot: a.pl\njournal_size: 0 bytes")
        await zpm("restore_snapshot", name="z")
        assert await zpm.error("restore_snapshot", name="missing") == "ExecutionFailed"
    assert (project.path / "kb/a.pl").read_text().startswith("%% zpm snapshot ")
    (retired,) = project.data.glob("*.wal")
    assert retired.read_text().endswith(" assert later(1).\n")
    async with opened(project) as zpm:
        assert await zpm.values("url(k:V) ; later(V)") == ["v"]
        assert (await zpm.json("get_belief_status", fact="url(_)"))["source"] == "interactive"


async def test_a_snapshot_replaces_no_program_and_stays_in_its_folder():
    async with opened(project := new_project({"kb/rules.pl": "r(1).\n"})) as zpm:
        for name in (
            "rules",
            "../up",
            "/tmp/up",
            "..",
            ".hidden",
            "",
            "knowledge",
            "a\0",
            "x" * 300,
        ):
            assert await zpm.error("save_snapshot", name=name) == "ExecutionFailed"
        assert await zpm.error("restore_snapshot", name="../kb/rules") == "ExecutionFailed"
        assert await zpm("list_snapshots") == "Snapshots: [rules.pl]"
    assert [(file.name, file.read_text()) for file in project.path.rglob("*.pl")] == [
        ("rules.pl", "r(1).\n")
    ]


async def test_a_restore_keeps_the_programs_that_came_after_the_snapshot():
    async with opened(project := new_project()) as zpm:
        await zpm("save_snapshot", name="empty")
    (project.path / "kb/rules.pl").write_text("n(program).\n")
    async with opened(project) as zpm:
        await zpm.remember("n(remembered)")
        await zpm("restore_snapshot", name="empty")
        assert await zpm.values("n(N)") == ["program"]


async def test_a_snapshot_that_arrives_later_waits_to_be_restored():
    async with opened(project := new_project({"kb/rules.pl": "n(0).\n"})) as zpm:
        await zpm.remember("n(1)")
        await zpm("save_snapshot", name="shared")
    (project.path / "kb/shared.pl").write_text("%% zpm snapshot 9999999999\nn(0).\nn(2).\n")
    async with opened(project) as zpm:
        assert await zpm.values("n(N)") == [0, 1]
        await zpm("restore_snapshot", name="shared")
        assert await zpm.values("n(N)") == [0, 2]


async def test_a_project_that_lost_its_store_starts_from_the_latest_snapshot():
    project = sample_project()
    program = ":- op(700, xfx, likes).\n:- table t/1.\nt(X) :- X likes _.\nann likes tea.\n"
    (project.path / "kb/rules.pl").write_text(program)
    async with opened(project) as zpm:
        await zpm.remember("'Zoë' likes kale")
        await zpm("save_snapshot", name="after")
    shutil.move(project.store, "lost")
    async with opened(project) as zpm:
        assert await zpm.values("Who likes _") == ["ann", "Zoë"]
        assert await zpm.values("chore(C)") == ["weeding"]


async def test_a_clone_does_not_revive_what_has_left_a_program():
    programs = {"kb/a.pl": "due(D) :- date(D).", "kb/rules.pl": "admin(bob). admin(eve). date(1)."}
    async with opened(project := new_project(programs)) as zpm:
        assert await zpm.values("due(D)") == [1]
        await zpm.remember("admin(ann)")
        await zpm("save_snapshot", name="s")
    (project.path / "kb/rules.pl").write_text("admin(bob). date(1).")
    os.mkdir("clone")
    shutil.copytree(project.path / "kb", "clone/.zpm/kb")
    async with opened(new_project(folder="clone")) as zpm:
        assert await zpm.values("admin(X)") == ["bob", "ann"]
        assert await zpm.values("due(D)") == [1]
