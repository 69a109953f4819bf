"""`perdure zpm` as scripts use it: its commands, and its server in real processes."""

import json
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from perdure.cli.zpm.group import zpm
from tests.runtime.compat.zpm.support import (
    BY_NAME,
    SAMPLE_ANSWERS,
    new_project,
    rows_of,
    sample_project,
)
from tests.support import PERDURE, cli

CLIENT = {"capabilities": {}, "clientInfo": {"name": "script", "version": "1"}}


def run(*arguments, code=0):
    result = CliRunner().invoke(zpm, arguments, prog_name="zpm", catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 2, "method": method, "params": params})


def call(tool, **arguments):
    return request("tools/call", name=tool, arguments=arguments)


INITIALIZE = request("initialize", protocolVersion="2025-11-25", **CLIENT)


def texts_of(line):
    return [block["text"] for block in json.loads(line)["result"]["content"]]


class Served:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*PERDURE, "zpm", "serve"], **pipes, encoding="utf-8")
        self._ask(INITIALIZE)

    def _ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def __call__(self, tool, **arguments):
        return texts_of(self._ask(call(tool, **arguments)))[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


def test_init_can_be_repeated():
    assert run("init").stdout == "Initialized .zpm/ project directory\n"
    assert run("init").stdout == ".zpm/ project directory already initialized\n"
    assert sorted(path.name for path in Path(".zpm").iterdir()) == [".gitignore", "data", "kb"]
    assert Path(".zpm/.gitignore").read_text() == "data/\n"


def test_help_names_every_tool():
    assert run("version").stdout.startswith("zpm 0.")
    text = run("--help").stdout
    assert text == run("-h").stdout
    assert all(name.replace("_", "-") in text for name in ("zpm", "serve", *BY_NAME))


@pytest.mark.parametrize(
    "arguments", [["dance"], ["--loud"], ["echo", "--loud"], ["echo", "hi"], ["memory", "dance"]]
)
def test_wrong_usage_exits_with_1(arguments):
    assert "Error" in run(*arguments, code=1).stderr


@pytest.mark.parametrize("command", ["serve", "list-snapshots"])
def test_without_a_project_it_says_how_to_make_one(command):
    assert "zpm init" in run(command, code=1).stderr


def test_commands_print_as_zpms_do(monkeypatch):
    new_project()
    Path("deep/down").mkdir(parents=True)
    monkeypatch.chdir("deep/down")
    assert run("assume-fact", "n(a)", "--assumption", "guess").stdout.startswith("Assumed: n(a) ")
    assert run("define-rule", "m(X)", "--body", "n(X)").stdout == "Asserted: m(X) :- n(X)\n"
    renaming = ("rename-predicate", "--old-functor", "n", "--new-functor", "o", "--arity", "1")
    assert '"dry_run":true' in run(*renaming, "--dry-run").stdout
    answer = run("query-logic", "--goal", "m(X)", "--format", "json").stdout
    assert answer == '["[{\\"X\\":\\"a\\"}]"]\n'
    assert run("remember-fact", "--fact", "", code=1).stdout == "ERROR: Fact must not be empty\n"
    missing = run("remember-fact", code=1)
    assert (missing.stdout, missing.stderr) == ("", "zpm remember-fact: InvalidArguments\n")
    failed = run("restore-snapshot", "--name", "none", code=1)
    assert failed.stderr.startswith("zpm restore-snapshot: ExecutionFailed\n")
    assert run("memory", "create", "--name", "work").stdout == "Memory created: work\n"
    run("memory", "unmount", "--name", "work")
    run("memory", "mount", "--name", "work", "--mode", "ro")
    assert "work (scope=project, mode=ro, mounted=true)" in run("memory", "list").stdout


def test_a_piped_script_gets_compact_answers_in_order():
    project = new_project()
    lines = [
        request("tools/list"),
        INITIALIZE,
        request("tools/list"),
        call("remember_fact", fact="n(é)"),
        call("explain_why", fact="n(é)"),
        call("query_logic", goal="n("),
        call("remember_fact"),
        call("dance"),
        call("save_snapshot", name="last"),
    ]
    expected = [
        ["-32002"],
        ['"id":2', '"protocolVersion":"2025-11-25"', '"tools"', '"name":"zpm"'],
        ['"name":"echo"', '"inputSchema":', '"description":"Echo back the input message"'],
        ['"text":"Asserted: n(é)"', '"isError":false'],
        ['\\"proven\\":true'],
        ['"text":"[]"', '"isError":false'],
        ['"text":"InvalidArguments"', '"isError":true'],
        ["-32602"],
        ["saved successfully"],
    ]
    replies = cli("zpm", "serve", input="\n".join(lines)).stdout.splitlines()
    for reply, parts in zip(replies, expected, strict=True):
        assert all(part in reply for part in parts), reply
    assert (project.path / "kb/last.pl").exists() and list(project.data.glob("*.wal"))


def test_the_sample_and_later_writes_survive_a_kill():
    sample_project()
    for visits in ([1], [1, 2]):
        with Served() as server:
            answers = {goal: rows_of(server("query_logic", goal=goal)) for goal in SAMPLE_ANSWERS}
            assert answers == SAMPLE_ANSWERS
            server("remember_fact", fact=f"visit({visits[-1]})")
            assert rows_of(server("query_logic", goal="visit(N)")) == [(n,) for n in visits]


def test_a_running_server_sees_what_a_command_writes():
    new_project()
    with Served() as server:
        run("memory", "create", "--name", "work")
        run("remember-fact", "--fact", "n(1)", "--memory", "work")
        assert server("query_logic", goal="work:n(N)") == '[{"N":1}]'


def test_a_store_that_cannot_be_written_is_served_and_says_so():
    project = sample_project()
    # Permissions would not stop root.
    project.store.with_suffix(".json.lock").mkdir()
    lines = [INITIALIZE, call("get_persistence_status"), call("query_logic", goal="chore(C)")]
    lines += [call("remember_fact", fact="lost"), call("save_snapshot", name="rescue")]
    replies = cli("zpm", "serve", input="\n".join(lines)).stdout.splitlines()
    status, chores, written, _ = map(texts_of, replies[1:])
    assert status[0].startswith("status: degraded\n")
    assert chores == ['[{"C":"weeding"}]']
    assert written[0] == "Asserted: lost" and "Not durable" in written[1]
    assert "lost." in (project.path / "kb/rescue.pl").read_text()
