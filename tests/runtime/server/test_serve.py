"""`perdure agent serve`, as a real process."""

import json
import resource
import signal
import socket
from pathlib import Path

import pytest
from openapi_spec_validator import validate

from perdure.links.catalog import OPERATIONS
from tests.support import cli, cli_json, sample

JSON = {"Content-Type": "application/json"}
HELLO = {"sender_id": "user", "content": "hello"}


def test_dals_routes_keep_dals_shapes_through_a_kill(serve, store):
    server = serve("desk", "--store", store)
    assert server.http.get("/health").json() == {"status": "ok"}
    status = server.http.get("/status").json()
    assert status == {"id": "desk", "name": "desk", "type": "worker", "status": "idle"}
    assert server.http.post("/message", json=HELLO | {"objective": None, "x": 1}).json() == {
        "ok": True
    }
    task = {"description": "file it", "task_id": "t1", "priority": "HIGH"}
    assert server.http.post("/task", json=task).json() == {"ok": True, "task_id": "t1"}
    other = server.http.post("/task", json={"description": "", "priority": "normal"}).json()
    server.kill()

    server = serve("--store", store)
    assert server.http.get("/status").json() == status
    for _ in range(2):
        assert len(server.api("list_messages", agent="desk")) == 1
        assert len(server.api("list_tasks", queue="desk")) == 2
    assert server.http.head("/messages").status_code == 405
    [message] = server.http.get("/messages").json()
    assert message.pop("message_id").startswith("msg_")
    assert message == {"sender_id": "user", "message_type": "user", "content": "hello"}
    first, second = server.http.get("/tasks").json()
    assert first.pop("assigned_at").endswith("+00:00")
    assert first == task | {"priority": "high", "status": "pending"}
    assert (second["task_id"], second["priority"]) == (other["task_id"], "medium")
    server.kill()

    server = serve("--store", store)
    assert server.http.get("/messages").json() == server.http.get("/tasks").json() == []


@pytest.mark.parametrize("name", [[], ["front-desk"]])
def test_dals_served_agent_is_served_again(serve, name):
    sample("dal/serve.json")
    sample("dal/agent.toml")
    server = serve(*name)
    status = server.http.get("/status").json()
    assert (status["id"], status["name"]) == ("agent_1772442900123456789", "front-desk")
    assert (
        server.http.get("/tasks").json()[0]["assigned_at"] == "2026-03-02T09:17:00.000412733+00:00"
    )


def test_native_values_are_exact_and_dals_are_plain(serve):
    server = serve("a", "--no-persist")
    value = {"big": 2**70, "set": ["$perdure.set", "x"], "nan": ["$perdure.float", "nan"]}
    server.api("remember", agent="a", key="x/y", value=value)
    assert server.http.get("/api/v1/recall", params={"agent": "a", "key": "x/y"}).json() == {
        "result": {"x/y": value | {"big": ["$perdure.int", str(2**70)]}}
    }
    assert server.http.get("/api/v1/read_log?agent=a&log=1&last=2").json() == {"result": []}
    server.api("send", to="a", body=value)
    assert server.http.get("/messages").json()[0]["content"] == {
        "big": 2**70,
        "set": ["x"],
        "nan": 0,
    }
    assert list(Path().iterdir()) == []


def test_an_idempotency_key_survives_a_kill(serve):
    replies = []
    for _ in range(2):
        server, headers = serve("a"), {"Idempotency-Key": "k"}
        replies.append(server.http.post("/task", json={"description": "x"}, headers=headers).json())
        server.http.post("/api/v1/send", json={"to": "a", "body": 1}, headers=headers)
        assert (
            server.http.post("/task", json={"description": "y"}, headers=headers).status_code == 409
        )
        info = server.api("get_agent", agent="a")
        assert (info["tasks_waiting"], info["messages_waiting"]) == (1, 1)
        server.kill()
    assert replies[0] == replies[1]


def test_bad_requests_name_their_cause_and_change_nothing(serve):
    server = serve("a")
    before = server.api("status")

    def remember(value):
        return "/api/v1/remember", f'{{"agent": "a", "key": "k", "value": {value}}}'

    for (path, body), status, cause in [
        (("/message", '{"sender_id": '), 400, "malformed JSON"),
        (("/message", b"\xff\xfe\xfd"), 400, "malformed JSON"),
        (("/message", '{"sender_id": "u"}'), 422, "content"),
        (("/message", '{"sender_id": "u", "content": 5}'), 422, "expected str"),
        (("/message", '{"sender_id": "\\ud800", "content": ""}'), 422, "surrogate"),
        (("/message", "[]"), 422, "expected dict"),
        (("/task", '{"description": "x", "priority": null}'), 422, "priority"),
        (("/task", '{"description": "x", "wait": "yes"}'), 422, "wait"),
        (("/task", '{"description": "x", "sub_tasks": "ab"}'), 422, "sub_tasks"),
        (("/task", json.dumps({"description": "x" * 2**22})), 413, "4 MiB"),
        (remember(json.dumps("x" * 2**22)), 413, "4 MiB"),
        (remember("[" * 129 + "]" * 129), 413, "nesting"),
        (remember("[" * 10**5), 413, "nesting"),
        (remember("[" * 10**6), 413, "items"),
        (remember("NaN"), 400, "NaN"),
        (remember("1e999"), 400, "1e999"),
        (remember('["$perdure.nope"]'), 422, "tag"),
        (remember('1, "typo": 2'), 422, "typo"),
        (("/api/v1/send", '{"to": "nobody", "body": 1}'), 404, "'nobody'"),
        (("/api/v1/assign", '{"to": "a", "body": 1, "priority": "x"}'), 422, "'critical'"),
        (("/api/v1/nothing", "{}"), 404, "no operation"),
        (("/status", "{}"), 405, "Method"),
    ]:
        response = server.http.post(path, content=body, headers=JSON)
        assert (response.status_code, cause in response.json()["error"]) == (status, True), (
            response.text
        )
    assert server.http.post("/message", data=HELLO).status_code == 415
    assert server.http.get("/api/v1/spawn?agent=b").status_code == 405
    assert server.api("status") == before
    assert server.log() == ""


def test_openapi_is_valid_and_covers_every_operation(serve):
    document = serve().http.get("/api/v1/openapi.json").json()
    validate(document)
    assert set(document["paths"]) == {f"/api/v1/{name}" for name in OPERATIONS}
    body = document["paths"]["/api/v1/remember"]["post"]["requestBody"]
    assert body["content"]["application/json"]["schema"]["required"] == ["agent", "key", "value"]


def test_sigterm_finishes_the_request_in_flight_and_exits_clean(serve, store):
    server, body = serve("--store", store), json.dumps(HELLO).encode()
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(
            b"POST /message HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
        )
        assert b"100 Continue" in client.recv(1000)
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(OSError):
            while True:
                socket.create_connection(("127.0.0.1", server.port)).close()
        client.sendall(body)
        assert b"200 OK" in client.recv(1000)
    assert server.process.wait(30) == 0
    assert sorted(path.name for path in store.parent.iterdir()) == [
        store.name,
        store.name + ".lock",
    ]
    assert cli_json("status", "--store", store)["messages_waiting"] == 1


def test_a_second_server_and_a_busy_port_are_refused(serve):
    server = serve()
    assert f"process {server.process.pid}" in cli("agent", "serve", "--port", "0", code=1).stderr
    assert "in use" in cli("agent", "serve", "--no-persist", "--port", server.port, code=1).stderr


def test_a_damaged_store_is_set_aside_unless_strict(serve):
    Path("state.json").write_text("{ damaged")
    cli("agent", "serve", "--store", "state.json", "--strict", code=1)
    [kept] = serve("--store", "state.json").api("status")["set_aside"]
    assert Path(kept).read_text() == "{ damaged"


def test_a_newer_store_is_left_alone_and_writes_are_marked_not_durable(serve):
    last = {"number": 1, "checksum": "00000000"}
    text = json.dumps({"version": 99, "last_batch": last, "rows": {"host/served": "old"}})
    Path("state.json").write_text(text)
    cli("agent", "serve", "--store", "state.json", "--strict", code=1)
    server = serve("--store", "state.json")
    assert server.http.post("/message", json=HELLO).json() == {"ok": True, "durable": False}
    assert (
        server.http.post("/api/v1/send", json={"to": "old", "body": 1}).json()["durable"] is False
    )
    assert server.http.get("/messages").headers["Perdure-Durable"] == "false"
    assert server.api("status")["health"] == "degraded"
    assert server.stop() == 0
    assert Path("state.json").read_text() == text


def test_a_write_that_the_disk_refuses_is_an_error_and_the_server_recovers(serve, store):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    server = serve("a", "--store", store, preexec_fn=limit_file_size)
    server.api("remember", agent="a", key="before", value=1)
    refused = server.http.post("/message", json=HELLO | {"content": "x" * 10**6})
    assert (refused.status_code, refused.json()["type"]) == (500, "OutcomeUnknown")
    while server.api("status")["health"] != "ok":
        pass
    server.api("remember", agent="a", key="after", value=2)
    server.kill()
    server = serve("--store", store)
    assert server.api("read_memory", agent="a") == {"before": 1, "after": 2}
    assert server.http.get("/messages").json() == []
