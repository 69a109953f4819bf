"""`perdure pages export` and `import`."""

import json
import os
import shutil
import unicodedata
from pathlib import Path

import pytest

from perdure.folders import history, importing, scanning
from perdure.folders.folder import Folder
from tests.runtime.cli.test_pages import as_json, no_project, pages, put  # noqa: F401
from tests.support import cli, output_until_killed

OUT = Path("out")
MANIFEST = OUT / ".agent-hub-kb.json"
LOG = OUT / history.LOG


def save(name, content):
    (OUT / name).parent.mkdir(parents=True, exist_ok=True)
    (OUT / name).write_bytes(content.encode() if isinstance(content, str) else content)


def files():
    return {str(p.relative_to(OUT)): p.read_bytes() for p in OUT.rglob("*") if p.is_file()}


def export(flags="", code=0):
    return pages(f"export --dir out {flags}", code=code)


def imported(flags="", code=0):
    done = as_json(f"import --dir out {flags}", code=code)
    return {each["path"].removeprefix("/fs/"): each["action"] for each in done["outcomes"]}


def refusal(flags=""):
    return pages(f"import --dir out {flags}", code=1).stderr


def get(path, flags=""):
    return pages(f"get '{path}' {flags}").stdout_bytes.decode()


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def test_an_export_imported_without_edits_changes_nothing():
    names = ["a.md", "notes.txt", ".drafts/b.md~", decomposed("été/café.md")]
    for name in names:
        put(name, "\ufeffone\r\ntwo\r\n\0")
    export()
    before = files(), as_json("projects")
    assert imported("--prune") == dict.fromkeys(names, "unchanged")
    assert (files(), as_json("projects")) == before
    put("later.md", "so that the project is past the history")
    save("a.md", "one\ntwo\n\0")
    (OUT / decomposed("été")).rename(OUT / "été")
    assert imported() == dict.fromkeys(names, "unchanged")


def test_edits_go_in_and_conflicts_are_skipped():
    for name in ("mine", "theirs", "both", "gone", "gone-edited", "deleted"):
        put(f"{name}.md", "old")
    export()
    for name in ("mine", "both", "new", "twice"):
        save(f"{name}.md", "from the folder")
    for name in ("theirs", "both", "twice", "gone-edited", "later"):
        put(f"{name}.md", "from an agent")
    pages("delete deleted.md")
    (OUT / "gone.md").unlink()
    (OUT / "gone-edited.md").unlink()
    expected = {"mine.md": "updated", "new.md": "created", "gone.md": "deleted", "later.md": "kept"}
    expected |= dict.fromkeys(["theirs.md", "deleted.md"], "behind")
    expected |= dict.fromkeys(["both.md", "twice.md", "gone-edited.md"], "conflict")
    before = files(), as_json("projects")
    assert imported("--dry-run", code=1)["gone.md"] == "kept"
    assert imported("--prune --dry-run", code=1) == expected
    assert (files(), as_json("projects")) == before
    assert imported("--prune", code=1) == expected
    assert (get("mine.md"), get("both.md")) == ("from the folder", "from an agent")
    save("mine.md", "again")
    second = imported(code=1)
    assert (second["mine.md"], second["both.md"]) == ("updated", "conflict")


def test_a_write_between_the_plan_and_the_put_is_not_overwritten(monkeypatch):
    save("a.md", "from the folder")
    carry_out = importing._Import.carry_out

    async def overtaken(work, outcome):
        await work.link.call(importing.Put("default", "a.md", "from an agent"))
        return await carry_out(work, outcome)

    monkeypatch.setattr(importing._Import, "carry_out", overtaken)
    assert imported(code=1) == {"a.md": "conflict"}
    assert get("a.md") == "from an agent"


def test_files_as_people_save_them():
    clean = "---\ntype: Note\n---\n# Café\n"
    saved = {
        "crlf.md": clean.replace("\n", "\r\n"),
        "cr.md": clean.replace("\n", "\r"),
        "BOM.MD": "\ufeff" + clean,
        "my notes/été 1.markdown": clean,
    }
    for name, content in saved.items():
        save(decomposed(name), content)
    clutter = [".DS_Store", "a.md~", "#a.md#", "a.md.bak", "~$a.md", "logo.png"]
    for name in (*clutter, ".git/notes.md", "__MACOSX/a.md"):
        save(name, b"\xff")
    (OUT / ".#a.md").symlink_to("someone@host.1")
    os.mkfifo(OUT / "pipe.md")
    skipped = dict.fromkeys([*clutter, ".git", "__MACOSX", ".#a.md", "pipe.md"], "skipped")
    assert imported() == dict.fromkeys(saved, "created") | skipped
    assert {get(name) for name in saved} == {clean}
    assert imported() == dict.fromkeys(saved, "unchanged") | skipped


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.md", "café".encode("cp1252"), "line 1 of the file is not UTF-8"),
        ("a.md", "text".encode("utf-16"), "is UTF-16"),
        ("a.md", "text".encode("utf-16-le"), "NUL bytes"),
        pytest.param("a.md", "a" * (2**20 + 1), "1 MiB", id="too large"),
        ("a\\b.md", "text", "which no path may"),
    ],
)
def test_a_file_that_is_no_page_is_refused_alone(name, content, cause):
    save(name, content)
    save("good.md", "text")
    assert cause in pages("import --dir out", code=1).stdout
    assert pages("list").stdout == "/fs/good.md\n"


def test_names_are_utf8_in_an_ascii_locale():
    put("été/café.md", "old")
    export()
    save("été/café.md", "new")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    cli("pages", "import", "--dir", OUT, "--prune", env=ascii_only)
    assert get("été/café.md") == "new"


def make_history():
    put("shared.md", "shared")
    for content in ("shared", "secret", "clean"):
        put("a.md", content, "--actor ada")
    put("b.md", "deleted")
    pages("delete b.md")


def histories(project):
    return [as_json(f"history {name}.md --project {project}") for name in ("a", "b", "shared")]


def test_a_new_project_gets_the_history_and_then_the_edits(store):
    make_history()
    pages("forget a.md")
    export()
    original = histories("default")
    assert imported("--dry-run --store none.db") == {"a.md": "unchanged", "shared.md": "unchanged"}
    assert not Path("none.db").exists()
    imported(f"--store {store}")
    assert histories(f"default --store {store}") == original
    save("a.md", "edited")
    imported()
    # The manifest is now ahead of the history.
    assert imported("--project copy")["a.md"] == "updated"
    assert get("a.md", "--project copy") == "edited"
    assert len(as_json("history a.md --project copy")) == 4


def test_a_project_with_its_own_history_gets_only_the_pages():
    make_history()
    export()
    put("a.md", "its own", "--project other")
    assert imported("--project other", code=1) == {"a.md": "conflict", "shared.md": "created"}
    assert as_json("history b.md --project other") == []


KILLED_IMPORT = """
import trio
from perdure.cli import main
from perdure.folders import history

history._BATCH_ROWS, replay = 2, history.replay

class Stalling:
    def __init__(self, link):
        self.link = link

    async def call(self, op):
        await self.link.call(op)
        print("replayed", flush=True)
        await trio.sleep_forever()

history.replay = lambda link, *rest: replay(Stalling(link), *rest)
main("pages import --dir out --project copy".split())
"""


def test_a_killed_rebuild_is_resumed():
    make_history()
    export()
    save("new.md", "new")
    output_until_killed("-c", KILLED_IMPORT, lines=1)
    assert as_json("import --dir out --project copy")["changes_replayed"] == 4
    assert histories("copy") == histories("default")
    assert get("new.md", "--project copy") == "new"


def test_the_old_files_of_an_interrupted_export_are_no_edits(monkeypatch):
    put("a.md", "old")
    export()
    put("a.md", "new")
    with monkeypatch.context() as patch:
        patch.setattr(history, "has_version", lambda *_: False)
        export("--force", code=1)
    assert imported() == {"a.md": "behind"}


def test_purged_versions_leave_an_older_export(monkeypatch):
    monkeypatch.setattr(history, "HISTORY_ROWS_MAX", 4)
    make_history()
    put("dir/c.md", "secret too")
    export()
    save("mine.md", "mine")
    pages("delete dir/c.md")
    pages("forget dir/c.md")
    pages("forget a.md")
    assert "--force" in export(code=1).stderr
    assert "removed   dir/c.md" in export("--force").stdout
    assert not any(b"secret" in content for content in files().values())
    assert files()["mine.md"] == b"mine"
    put("a.md", "a", "--project other")
    assert "holds the project 'default'" in export("--force --project other", code=1).stderr


@pytest.mark.parametrize(
    "damage",
    [
        lambda: LOG.write_text("".join(LOG.read_text().splitlines(True)[:-1])),
        lambda: LOG.write_text(LOG.read_text().replace("sha256:", "sha256:../")),
        lambda: LOG.write_text("[]"),
        LOG.unlink,
        lambda: shutil.rmtree(OUT / history.VERSIONS),
        lambda: max((OUT / history.VERSIONS).iterdir()).write_text("changed"),
    ],
)
def test_a_damaged_history_is_refused_before_any_write(damage):
    put("a.md", "one")
    put("a.md", "two")
    export()
    damage()
    assert "is damaged" in refusal("--project copy")
    assert len(as_json("projects")) == 1


@pytest.mark.parametrize("name", ["dir", "dir/a.md", MANIFEST.name, history.VERSIONS])
def test_symbolic_links_are_refused(name):
    put("dir/a.md", "one")
    export()
    (OUT / name).rename("outside")
    (OUT / name).symlink_to(Path("outside").absolute())
    put("dir/a.md", "two")
    assert "symbolic link" in export("--force", code=1).stderr
    assert "symbolic link" in refusal("--project copy")
    assert not any(b"two" in p.read_bytes() for p in Path().glob("out*/**/*") if p.is_file())


@pytest.mark.parametrize("path", ["/fs/../outside.md", "../outside.md", "/outside.md"])
def test_a_manifest_cannot_name_a_file_outside(path):
    version = put("a.md", "one")
    Path("outside.md").write_text("one")
    save(MANIFEST.name, json.dumps({"format": 1, "pages": {path: version}}))
    assert "manifest" in export("--force", code=1).stderr
    assert "manifest" in refusal("--prune")
    assert Path("outside.md").read_text() == "one"
    with pytest.raises(ValueError, match="not a name inside"):
        Folder(OUT).write("../outside.md", b"two")


def test_pages_with_reserved_names_travel_in_the_history_only():
    names = [".GIT/config", MANIFEST.name, history.LOG, "n" * 256]
    for name in names:
        put(name, "text")
    assert export().stderr.count("in the history only") == len(names)
    assert sorted(p.name for p in OUT.iterdir()) == [MANIFEST.name, ".perdure-history"]
    imported("--project copy --prune")
    assert pages("list --project copy").stdout == pages("list").stdout


@pytest.mark.parametrize(
    ("one", "other", "cause"),
    [("A/x.md", "a/y.md", "case"), ("é.md", decomposed("é.md"), "Unicode normalisation")],
)
def test_twins_are_refused(one, other, cause):
    for name in (one, other):
        put(name, "text")
    assert f"differ only in {cause}" in export(code=1).stderr
    assert not OUT.exists()
    for name in (one, other):
        save(name, "text")
    if len(list(OUT.iterdir())) == 2:
        assert f"differ only in {cause}" in refusal("--project copy")


def test_a_change_of_case_needs_prune():
    put("a.md", "text")
    export()
    (OUT / "a.md").rename(OUT / "A.md")
    assert "differ only in case" in refusal()
    assert imported("--prune") == {"a.md": "deleted", "A.md": "created"}


@pytest.mark.parametrize("limit", ["PAGES_MAX", "BYTES_MAX"])
def test_limits_are_checked_before_any_write(limit, monkeypatch):
    monkeypatch.setattr(scanning, limit, 1)
    for name in ("a.md", "b.md"):
        put(name, "x")
    assert "the limit is 1" in export(code=1).stderr
    assert not OUT.exists()
    for name in ("a.md", "b.md"):
        save(name, "x")
    assert "the limit is 1" in refusal("--project copy")
    assert len(as_json("projects")) == 1
