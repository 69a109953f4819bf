"""A worker that knows only HTTP, as docs/reference/http.md describes it."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.runtime.server.support import begin, eventually, finish, waited
from tests.support import ROOT


def refusal(server, operation, **arguments):
    response = server.http.post(f"/api/v1/{operation}", json=arguments)
    return response.status_code, response.json().get("type")


def claim(server, **arguments):
    """Returns the input, and the arguments that name its turn."""
    claimed = server.api("claim", **{"agent": "a", "timeout": 30} | arguments)
    return claimed, {"agent": claimed["agent"], "lease": claimed["lease"]}


def test_a_commit_applies_its_effects_once_even_if_repeated_after_a_kill(serve, store):
    server = serve("a", "--store", store)
    server.api("spawn", agent="b")
    assert server.api("claim", kinds=["worker"]) is None
    first, second = (server.api("assign", to="a", body=n) for n in (1, 2))
    claimed, turn = claim(server, agent=None, kinds=["worker"])
    assert (claimed["id"], claimed["body"], claimed["attempt"]) == (first, 1, 1)
    assert server.api("claim", agent="a") is None
    assert server.api("claim", **turn) == claimed
    assert server.api("recall", key="total", **turn) == {}
    effects = {
        "result": "done",
        "remember": {"total": 1},
        "append": [{"log": "seen", "value": 1}],
        "send": [{"to": "b", "body": "x"}, {"to": "b", "body": "y"}],
        "assign": [{"to": "b", "body": "z"}],
        "set_timers": [{"name": "later", "body": None, "delay": 3600}],
    }
    following = server.api("commit", next={"agent": "a"}, **turn, **effects)
    assert following["id"] == second
    assert server.api("commit", next={"agent": "a"}, **turn, **effects) == following
    server.kill()

    server = serve("--store", store)
    assert server.api("commit", **turn, **effects) is None
    assert refusal(server, "commit", agent="a", lease=following["lease"]) == (409, "LeaseLost")
    assert server.api("get_task", task_id=first)["result"] == "done"
    assert server.api("read_log", agent="a", log="seen") == [1]
    assert [timer["name"] for timer in server.api("list_timers", agent="a")] == ["later"]
    numbers = [f"{(int(claimed['seed'], 16) + index) % 16**20:020x}" for index in range(2)]
    assert [m["id"] for m in server.api("list_messages", agent="b")] == [
        f"msg_{number}" for number in numbers
    ]
    assert [t["id"] for t in server.api("list_tasks", queue="b")] == [f"task_{numbers[0]}@b"]
    again, _ = claim(server)
    assert (again["id"], again["seed"], again["attempt"]) == (second, following["seed"], 2)


def test_a_turn_that_does_not_commit_comes_again(serve):
    server = serve("a", "--no-persist")
    server.api("send", to="a", body="work")

    claimed, turn = claim(server)
    assert server.api("recall", key="k", **turn) == {}
    assert server.api("save_once", name="paid", value=1, **turn) == 1
    assert server.api("save_once", name="paid", value=2, **turn) == 1
    server.api("remember", agent="a", key="k", value="theirs")
    assert refusal(server, "commit", remember={"k": "mine"}, **turn) == (409, "Conflict")

    claimed, turn = claim(server)
    assert (claimed["attempt"], claimed["once"]) == (1, {"paid": 1})
    assert refusal(server, "commit", remembr={}, **turn) == (422, "Invalid")
    assert server.api("renew", leases=[turn["lease"], "unknown"]) == ["unknown"]
    server.api("release", **turn)

    claimed, turn = claim(server)
    assert claimed["attempt"] == 1
    server.api("release", error="it broke", **turn)

    claimed, silent = claim(server, lease_time=0.05)
    assert claimed["attempt"] == 2
    claimed, turn = claim(server)
    assert (claimed["attempt"], claimed["once"]) == (3, {"paid": 1})
    assert server.api("renew", leases=[silent["lease"]]) == [silent["lease"]]
    assert refusal(server, "commit", remember={"k": "late"}, **silent) == (409, "LeaseLost")
    assert refusal(server, "recall", key="k", **silent) == (409, "LeaseLost")
    server.api("commit", **turn)
    assert server.api("read_memory", agent="a") == {"k": "theirs"}
    assert server.api("claim", agent="a") is None


def test_a_worker_that_leaves_its_long_poll_takes_nothing_with_it(serve):
    server = serve("a", "--no-persist")
    for target in ({"agent": "a"}, {"kinds": ["worker"]}):
        begin(server, "claim", timeout=None, lease_time=3600, **target).close()
        staying = begin(server, "claim", timeout=20, **target)
        sent = server.api("send", to="a", body="work")
        claimed = finish(staying)[1]["result"]
        assert (claimed["id"], claimed["attempt"]) == (sent, 1)
        server.api("commit", agent="a", lease=claimed["lease"])
    assert server.log() == ""


def test_sigterm_ends_long_polls_and_streams_and_costs_no_attempt(serve):
    server = serve("a")
    task = server.api("assign", to="a", body="work")
    claim(server)
    polls = [
        begin(server, "claim", kinds=["worker"], timeout=None),
        begin(server, "wait_for_task", task_id=task),
        begin(server, "read_events", timeout=None),
    ]
    with server.http.stream("GET", "/api/v1/events") as stream:
        server.process.send_signal(signal.SIGTERM)
        stream.read()
    assert [finish(poll)[0] for poll in polls] == [503] * 3
    assert (server.process.wait(60), server.log()) == (0, "")
    assert claim(serve())[0]["attempt"] == 1


def test_the_worker_in_the_docs_answers_a_waited_task(serve):
    server = serve("a", "--no-persist")
    refused = waited(server, "/task", "nobody is there")
    assert (refused.status_code, "no behavior or model" in refused.json()["error"]) == (500, True)
    assert waited(server, "/message", "kept").json() == {"ok": True}

    manual = (ROOT / "docs/reference/http.md").read_text(encoding="utf-8")
    [script] = re.findall(r"```sh\n(api\(\).*?)```", manual, re.DOTALL)
    if not all(map(shutil.which, ("curl", "jq"))):
        pytest.skip("the example needs curl and jq")
    script = script.replace("localhost:4040", server.url)
    with subprocess.Popen(["sh", "-ec", script], env={"PATH": os.environ["PATH"]}) as worker:
        try:
            eventually(lambda: server.api("read_memory", agent="a") == {"count": 2})
            assert waited(server, "/task", "x").json()["result"]["final_text"] == "3"
        finally:
            server.stop()
            worker.kill()
