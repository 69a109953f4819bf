"""`perdure pages`, but for export and import."""

import hashlib
import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from perdure.cli import main
from perdure.cli.pages import commands


@pytest.fixture(autouse=True)
def no_project(monkeypatch):
    monkeypatch.delenv("HUB_PROJECT", raising=False)


def pages(line, *, code=0, input=None):
    done = CliRunner().invoke(
        main, ["pages", *shlex.split(line)], input=input, catch_exceptions=False
    )
    assert done.exit_code == code, done.output
    return done


def as_json(line, **options):
    return json.loads(pages(f"{line} --json", **options).stdout)


def put(path, content, flags=""):
    return as_json(f"put {shlex.quote(path)} - {flags}", input=content)["version"]


def test_a_page_comes_back_byte_for_byte(store):
    content = "\ufeff# Café\r\n\x1b[31mred\x1b[0m\rno end".encode()
    Path("in.md").write_bytes(content)
    version = put("index.md", content, f"--store {store}")
    assert version == "sha256:" + hashlib.sha256(content).hexdigest()
    assert version in pages(f"put b.md --file in.md --store {store}").stdout
    for path in ("", "b.md", "/fs/b.md"):
        assert pages(f"get {path} --store {store}").stdout_bytes == content


@pytest.mark.parametrize(
    ("line", "content", "code", "cause"),
    [
        ("get a.md", None, 1, "no page /fs/a.md"),
        ("get a.md --version xyz", None, 1, "not a version"),
        ("list nowhere", None, 1, "no directory"),
        ("delete a.md", None, 1, "no page"),
        ("forget a.md", None, 1, "no history"),
        ("diff a.md", None, 1, "no history"),
        ("put /kv/a -", b"a", 1, "not under /fs"),
        ("put a.md -", b"one\ncaf\xe9", 1, "line 2 of the page is not UTF-8"),
        pytest.param("put a.md -", b"a" * (2**20 + 1), 1, "1 MiB", id="too large"),
        ("put a.md", None, 2, "either"),
        ("put a.md text", None, 2, "either"),
        ("delete-project", None, 2, "name the one project"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(line, content, code, cause):
    pages(line, code=code, input=content)
    assert list(Path().iterdir()) == []
    put("other.md", "text")
    done = pages(line, code=code, input=content)
    assert (done.stdout, as_json("projects")[0]["changes"]) == ("", 1)
    assert cause in done.stderr


def test_guards_and_versions_may_be_prefixes():
    first = put("a.md", "one\n", "--if-version absent")
    second = put("a.md", "two\n", f"--if-version {first[7:13]} --actor ada")
    for line in ("put a.md -", "delete a.md", f"revert a.md {first}"):
        assert second in pages(f"{line} --if-version {first[:13]}", code=1, input="x").stderr
    assert pages(f"get a.md --version {first[7:13]}").stdout == "one\n"
    pages("delete a.md")
    pages(f"revert a.md {first[7:13]} --if-version absent")
    assert "already" in pages(f"revert a.md {first}").stdout
    assert [(row["summary"], row["actor"]) for row in as_json("history a.md")] == [
        ("restored", "human"),
        ("deleted", "human"),
        ("edited", "ada"),
        ("created", "human"),
    ]


def test_a_prefix_of_two_versions_is_refused():
    assert {put("a.md", text)[7] for text in ("3", "4")} == {"4"}
    assert "2 versions begin with 4" in pages("revert a.md 4", code=1).stderr


def test_diff_shows_the_last_change_unless_told():
    first = put("a.md", "same\none\n")
    assert "--- /dev/null" in pages("diff a.md").stdout
    second = put("a.md", "same\ntwo")
    put("a.md", "same\ntwo")
    assert pages("diff a.md").stdout.endswith(" same\n-one\n+two\n\\ No newline at end of file\n")
    assert as_json(f"diff a.md {second} {first}")["diff"].endswith("+one\n")
    pages("delete a.md")
    assert "+++ /dev/null" in pages("diff a.md").stdout


def test_forget_asks_on_a_terminal(monkeypatch):
    monkeypatch.setattr(commands, "_on_terminal", lambda: True)
    secret = put("a.md", "secret")
    put("a.md", "clean")
    assert "/fs/a.md" in pages("forget a.md", input="n\n", code=1).stderr
    assert pages(f"get a.md --version {secret}").stdout == "secret"
    assert "perdure compact" in pages("forget a.md", input="y\n").stdout
    pages(f"get a.md --version {secret}", code=1)
    assert "forgotten" in pages("history a.md").stdout
    pages("delete-project default", input="n\n", code=1)
    assert "perdure compact" in pages("delete-project --project default --yes").stdout
    assert as_json("projects") == []
    assert [row["event"] for row in as_json("audit")] == ["project_deleted", "kb_history_forgotten"]


def test_the_project_comes_from_the_flag_or_the_environment(monkeypatch):
    put("a.md", "kiwi")
    monkeypatch.setenv("HUB_PROJECT", "hub")
    put("a.md", "kiwi")
    monkeypatch.setenv("PERDURE_PROJECT", "ours")
    put("a.md", "kiwi")
    put("a.md", "kiwi", "--project flag")
    assert [each["name"] for each in as_json("projects")] == ["default", "flag", "hub", "ours"]
    assert [hit["project"] for hit in as_json("search kiwi")["hits"]] == ["ours"]
    assert len(as_json("search kiwi --all")["hits"]) == 4


def test_stored_text_cannot_move_the_cursor():
    flags = "--project 'p\x9b2J' --actor 'a\x9b2J'"
    for text in ("old", "# kiwi \x9b2J\r\x07\n[x](a\x9b2J.md)"):
        put("a\u202e.md", text, flags)
    scope = "--project 'p\x9b2J'"
    shown = [pages(f"{line} {scope}").output for line in ("history a\u202e.md", "diff a\u202e.md")]
    pages(f"forget a\u202e.md {flags}")
    shown += [pages(f"{line} {scope}").output for line in ("list", "search kiwi", "lint", "audit")]
    for output in (*shown, pages("projects").output):
        assert "\\" in output
        assert output.replace("\n", "").replace("\t", "").isprintable()


def test_the_commands_reach_a_running_server(serve):
    server = serve()
    first = put("notes/a.md", "one\r\n")
    put("notes/a.md", "two")
    pages(f"revert notes/a.md {first[7:15]}")
    assert server.api("page_get", project="default", path="notes/a.md")["content"] == "one\r\n"
    assert as_json("forget notes/a.md")["versions_forgotten"] == 1
    pages("export --dir out")
    assert as_json("import --dir out --project copy")["changes_replayed"] == 3
    assert as_json("history notes/a.md --project copy") == as_json("history notes/a.md")
    assert pages("list --project copy").stdout == "/fs/notes/a.md\n"
