"""`perdure agent serve --behavior`, and requests that wait for a turn."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

import perdure
from perdure.server.loading import load_program
from tests.runtime.server.support import eventually, waited
from tests.support import cli

DESK = """
import asyncio, os, signal
from pathlib import Path

async def desk(turn):
    if turn.body == "fail":
        raise ValueError("no such invoice")
    if turn.body == "odd":
        return object()
    if turn.body == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if turn.body.startswith("gate"):
        Path("started").touch()
        while not Path(turn.body).exists():
            await asyncio.sleep(0.01)
    count = await turn.recall("count", 0) + 1
    turn.remember("count", count)
    turn.reply(f"{turn.body} {count}")
"""

OFFICE = """
from office.words import GREETING

async def greet(turn):
    turn.send("ledger", turn.body)
    return {"final_text": GREETING, "steps_used": 3}

async def record(turn):
    turn.append("seen", turn.body)

async def setup(runtime):
    await runtime.spawn("ledger", kind="clerk")

staff = {"greeter": greet, "clerk": record}
"""


@pytest.fixture
def desk(serve):
    Path("desk.py").write_text(DESK)
    Path("agent.toml").write_text("[agent]\nmax_attempts = 2\nretry_delay = 0.01\n")
    return lambda *arguments: serve("desk", "--behavior", "desk.py", *arguments)


@pytest.fixture
def background():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def text_of(response):
    assert response.status_code == 200, response.text
    return response.json()["result"]["final_text"]


def test_a_lone_function_answers_those_who_wait_and_those_who_come_back(desk):
    server = desk()
    assert waited(server, "/message", "hi").json() == {
        "ok": True,
        "result": {
            "final_text": "hi 1",
            "steps_used": 1,
            "max_steps_reached": False,
            "is_ask_user": False,
        },
    }
    done = waited(server, "/task", "file", task_id="t1")
    assert (done.json()["task_id"], text_of(done)) == ("t1", "file 2")
    server.http.post("/message", json={"sender_id": "bo", "content": "later"})
    server.api("wait_idle", kinds=["worker"])

    def fetch(receiver):
        replies = server.http.get("/messages", params={"receiver_id": receiver}).json()
        return [(reply["sender_id"], reply["content"]) for reply in replies]

    assert fetch("ada") == [("desk", "hi 1"), ("desk", "file 2")]
    assert fetch("bo") == [("desk", "later 3")]
    assert fetch("ada") == fetch("stranger") == []
    assert server.log() == ""

    for route in ("/message", "/task"):
        for body, reason in [("fail", "ValueError: no such invoice"), ("odd", "UnsupportedValue")]:
            failed = waited(server, route, body)
            assert (failed.status_code, failed.json()["type"]) == (500, "TaskFailed")
            assert reason in failed.json()["error"]
    assert [dead["attempts"] for dead in server.api("list_dead_letters")] == [2, 1] * 2
    assert text_of(waited(server, "/message", "still here")) == "still here 4"


@pytest.mark.parametrize(("route", "store"), [("/message", "state.json"), ("/task", "state.db")])
def test_a_waited_request_with_a_key_runs_once_through_kills(desk, background, route, store):
    server = desk("--store", store)
    finished = waited(server, route, "first", key="a").json()
    cut_off = background(waited, server, route, "gate", key="b")
    eventually(Path("started").exists)
    server.process.kill()
    assert isinstance(cut_off.exception(), httpx2.TransportError)
    server.kill()

    server = desk("--store", store)
    repeats = [background(waited, server, route, "gate", key="b") for _ in range(3)]
    assert waited(server, route, "first", key="a").json() == finished
    assert waited(server, route, "other", key="a").status_code == 409
    Path("gate").touch()
    assert [text_of(repeat.result()) for repeat in repeats] == ["gate 2"] * 3
    assert server.api("read_memory", agent="desk") == {"count": 2}


def test_a_message_that_kills_the_server_becomes_a_dead_letter(desk):
    server = desk()
    with pytest.raises(httpx2.TransportError):
        waited(server, "/message", "die", key="k")
    assert server.process.wait(30) == -signal.SIGKILL
    cli("agent", "serve", "--port", "0", "--behavior", "desk.py", code=-signal.SIGKILL)

    server = desk()
    failed = waited(server, "/message", "die", key="k")
    [dead] = server.api("list_dead_letters")
    assert (dead["body"], dead["attempts"]) == ("die", 2)
    assert (failed.status_code, failed.json()["error"]) == (500, dead["reason"])
    assert text_of(waited(server, "/message", "next")) == "next 1"


def test_sigterm_lets_an_open_turn_finish_and_tells_the_next_that_it_is_queued(desk, background):
    server = desk()
    quick = background(waited, server, "/task", "gate")
    eventually(Path("started").exists)
    slow = background(waited, server, "/task", "gate-slow", key="k")
    eventually(lambda: server.api("list_tasks", queue="desk"))
    with server.http.stream("GET", "/api/v1/events") as stream:
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: server.http.get("/ready").status_code == 503)
        Path("gate").touch()
        stream.read()
    assert text_of(quick.result()) == "gate 1"
    refused = slow.result()
    assert (refused.status_code, refused.json()["type"]) == (500, "OutcomeUnknown")
    assert "is queued" in refused.json()["error"]
    assert (server.process.wait(30), server.log()) == (0, "")

    Path("gate-slow").touch()
    assert text_of(waited(desk(), "/task", "gate-slow", key="k")) == "gate-slow 2"


def test_a_module_gives_behaviors_by_kind_and_a_setup(serve):
    Path("office").mkdir()
    Path("office/words.py").write_text("GREETING = 'Welcome.'")
    Path("office/app.py").write_text(OFFICE)
    server = serve("--behavior", "office.app:staff")
    assert server.http.get("/status").json()["type"] == "greeter"
    result = waited(server, "/message", "hi").json()["result"]
    assert (result["final_text"], result["steps_used"]) == ("Welcome.", 3)
    server.api("wait_idle", kinds=["clerk"])
    assert server.api("read_log", agent="ledger", log="seen") == ["hi"]
    server.api("spawn", agent="guest", kind="visitor")
    server.kill()

    server = serve("guest", "--behavior", "office.app:staff")
    assert "'guest' is of kind 'visitor'" in server.log()
    refused = waited(server, "/task", "hi")
    assert (refused.status_code, "'greeter', 'clerk'" in refused.json()["error"]) == (500, True)
    assert len(server.api("list_tasks", queue="guest")) == 1


def test_a_mistake_in_the_code_stops_the_start_and_is_placed():
    start = ("agent", "serve", "--port", "0", "--behavior", "a.py")
    Path("a.py").write_text("import json\njson.loads('{')\n")
    assert "a.py, line 2)" in cli(*start, code=1).stderr
    assert not Path(".dal").exists()
    Path("a.py").write_text(
        "async def handle(turn): ...\nasync def setup(rt):\n    await rt.send('nobody', 1)\n"
    )
    error = cli(*start, code=1).stderr
    assert "setup failed: NotFound" in error and "a.py, line 3)" in error


@pytest.fixture
def load(monkeypatch):
    """Loads in this process, and leaves its modules and their search path as they were."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load_text(spec, text):
        Path("mine.py").write_text(text, encoding="utf-8")
        return load_program(spec)

    yield load_text
    sys.modules.pop("mine", None)


ONE, TWO = "async def one(turn): ...\n", "async def two(turn): ...\n"


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("mine.py", "from asyncio import sleep\nasync def _helper(): ...\n" + TWO),
        ("mine.py", "\ufeffasync def main(): ...\r\n" + TWO),
        ("mine.py", ONE + TWO + "behavior = two"),
        ("mine.py", ONE + TWO + "import perdure\nbehavior = perdure.Behavior(two)"),
        ("./mine.py:two", ONE + TWO),
        ("mine:two", ONE + TWO),
        ("mine", TWO),
    ],
)
def test_the_behavior_is_found(load, spec, text):
    assert load(spec, text).served.handle.__name__ == "two"


@pytest.mark.parametrize(
    ("spec", "text", "cause"),
    [
        ("absent.py", "", "no file absent.py"),
        ("absent:one", "", "No module named 'absent'"),
        ("agent.dal", "", "DAL language"),
        ("mine.py:two", ONE, "defines no 'two'"),
        ("mine.py", "", "must define"),
        ("mine.py", ONE + TWO, "mine.py:NAME"),
        ("mine.py", "\ndef (", r"SyntaxError.*mine.py, line 2"),
        ("mine.py", "\nimport absent", r"ModuleNotFoundError.*mine.py, line 2"),
        ("mine.py", "raise SystemExit(3)", "SystemExit: 3"),
        ("mine.py", "behaviors = {}", "dict is empty"),
        ("mine.py", "behaviors = {'a': 5}", "function of a turn, not 5"),
        ("mine.py", ONE + "behaviors = {5: one}", "a kind must be text"),
        ("mine.py", ONE + "behaviors = [one]", "function of a turn"),
        ("mine.py", "async def one(): ...", "one must take one argument"),
        ("mine.py", "behaviors = {'a': lambda turn, more: 1}", "must take one argument"),
        ("mine.py", ONE + "def setup(runtime): ...", "setup in mine.py must be an async"),
    ],
)
def test_a_load_error_names_its_cause(load, spec, text, cause):
    with pytest.raises(perdure.Invalid, match=cause):
        load(spec, text)
