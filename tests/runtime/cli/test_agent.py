"""`perdure agent`. Most commands run in this process, since each start-up costs a second."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import trio
from click.testing import CliRunner

import perdure
from perdure.cli import main
from tests.support import cli, cli_json, sample

FRONT_DESK, CHECKER = "agent_1772442900123456789", "agent_1772442960987654321"


def run(line, code=0):
    done = CliRunner().invoke(main, ["agent", *shlex.split(line)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.stderr if code else done.stdout


def read(line):
    return json.loads(run(f"{line} --json"))


def bodies(line):
    return [item["body"] for item in read(line)]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def chosen(store, monkeypatch):
    monkeypatch.setenv("DAL_AGENT_RUNTIME_PATH", str(store))
    return store


@pytest.mark.parametrize("served", [False, True], ids=["idle", "served"])
def test_an_agents_life(chosen, serve, served):
    if served:
        serve("host")
    assert "Books" in run("create worker ada --role Books --skill office")
    assert [a["name"] for a in read("list")] == ["ada", *["host"] * served]
    assert "worker" in run("list")
    assert "of kind 'worker'" in run("create ai ada", 1)
    assert "office" in run("skills")

    message = run("send bo ada héllo --idempotency-key once").strip()
    assert read("send bo ada héllo --idempotency-key once") == message
    run("""send ada '{"n": 1}' --parse""")
    assert run("messages ada").splitlines()[1].split() == [message, "bo", "text", "héllo"]
    assert bodies("messages ada") == ["héllo", {"n": 1}]
    assert bodies("messages ada --offset 1 --limit 1") == [{"n": 1}]

    task = run("task assign ada sweep --priority HIGH").strip()
    run("task assign ada dust --task-id mine")
    assert run("task list ada").splitlines()[1].split() == [task, "high", "pending", "sweep"]
    assert bodies("task list ada") == ["sweep", "dust"]
    assert run("task cancel mine") == "Cancelled.\n"
    assert "cancelled" in run("task show mine")
    assert read(f"task show {task}")["status"] == "pending"
    assert "2 messages, 1 tasks" in run("show ada")

    run("memory ada text 5")
    run("memory ada number 5 --parse")
    assert read("memory ada") == {"number": 5, "text": "5"}
    assert run("memory ada text") == "5\n"
    run("memory ada text --forget")
    assert "has no key 'text'" in run("memory ada text", 1)
    assert run("memory ada").split() == ["KEY", "VALUE", "number", "5"]

    run("terminate ada")
    assert read("show ada")["status"] == "terminated"
    run("resume ada")
    assert read("show ada")["status"] == "idle"
    run("delete ada")
    assert (
        json.loads(CliRunner().invoke(main, "agent show ada --json").stdout)["type"] == "NotFound"
    )

    assert run("dead-letters").count("the agent 'ada' was deleted") == 3
    run("create ada")
    assert run(f"dead-letters retry {message}") == "Queued 1.\n"
    assert bodies("messages ada") == ["héllo"]
    assert read(f"dead-letters purge {task}") == 1
    assert "no dead letter" in run(f"dead-letters purge {task}", 1)
    assert bodies("dead-letters list") == [{"n": 1}]
    assert run("dead-letters --json purge") == "1\n"
    assert run("dead-letters") == "No dead letters.\n"


def test_real_processes_share_a_store_with_a_server_and_after_its_kill(serve):
    cli("agent", "create", "ada")
    server = serve("ada")
    cli("agent", "send", "me", "ada", "状態")
    assert [m["body"] for m in server.api("list_messages", agent="ada")] == ["状態"]
    server.kill()
    assert [m["body"] for m in cli_json("agent", "messages", "ada")] == ["状態"]


READING = ["list", "show {}", "messages {}", "task list {}", "memory {}", "timers {}"]
READING += ["skills", "dead-letters"]


def test_reading_changes_no_file(chosen):
    async def prepare():
        async with perdure.open_runtime("live" + chosen.suffix) as rt:
            ada = await rt.spawn("ada")
            await ada.set_timer("report", "weekly", delay=3600, every=7200)
            await ada.set_timer("soon", "due by now", delay=0.05)
            await rt.send("ada", "hello")

    trio.run(prepare)
    shutil.copy("live" + chosen.suffix, chosen)
    before = files()
    for line in READING:
        assert run(line.format("ada"))
    assert ["7200.0", "weekly"] in [row.split()[-2:] for row in run("timers ada").splitlines()]
    assert files() == before


def test_an_agent_from_dal_is_found_by_its_label_and_reading_migrates_nothing(monkeypatch):
    monkeypatch.setenv("DAL_AGENT_RUNTIME_PATH", str(sample("dal/serve.json")))
    before = files()
    for line in READING:
        assert run(line.format("front-desk")) == run(line.format(FRONT_DESK))
    assert "invoice_triage" in run("skills")
    assert files() == before

    assert read("create front-desk")["name"] == FRONT_DESK
    run("send front-desk ledger-checker hello")
    assert read(f"messages {CHECKER}")[-1]["sender"] == FRONT_DESK
    assert read("task assign ledger-checker check").endswith(CHECKER)


@pytest.mark.parametrize("line", ["list", "show a", "send a hi", "memory a k v", "delete a"])
def test_only_a_new_agent_makes_a_store(line):
    assert "there is no store at" in run(line, 1)
    assert list(Path().iterdir()) == []


def test_create_says_what_has_no_effect(caplog):
    run("create ada --skill ofice")
    assert "no skill named 'ofice'" in caplog.text
    assert read("create ada --role Books")["role"] == ""
    assert "keeps its role and skills" in caplog.text


def test_stored_text_cannot_steer_the_terminal_and_other_scripts_stay_whole():
    run("create ada")
    run("send ada '\x1b[2J\nپیش\u200cبینی\u3000天気'")
    assert run("messages ada").endswith("\\x1b[2J\\nپیش\u200cبینی\u3000天気\n")


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fleet create crew --from-mold x --count 3", 1, "leaves out dal's fleets"),
        ("mold --help", 1, "leaves out dal's molds"),
        ("create --mold x.mold.dal ada", 1, "--mold: perdure leaves out"),
        ("serve --port 0 --mold x.mold.dal", 1, "--mold: perdure leaves out"),
        ("serve --port 0 --behavior x.dal", 1, "DAL language"),
        ("send me ada hello there", 2, "quote text"),
        ("create ai Ada Lovelace", 2, "quote a name"),
        ("task assign ada x --priority soon", 2, "'low', 'medium', 'high', 'critical'"),
        ("send ada {oops --parse", 1, "JSON"),
        ("memory ada --forget", 2, "takes a KEY"),
        ("list --store memory:", 1, "persistence is off"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_file(line, code, message):
    assert message in run(line, code)
    assert list(Path().iterdir()) == []
