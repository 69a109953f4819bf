"""The committed changes, as a stream and as a long poll."""

import json
from contextlib import contextmanager

import pytest
import trio
import trio.testing

import perdure
from perdure.actors.core.feed import EVENTS_KEPT
from perdure.actors.events import ReadEvents
from tests.support import ControlledBackend, running


def frames(response):
    frame = {}
    for line in response.iter_lines():
        if line.startswith(":"):
            continue
        if line:
            name, _, value = line.partition(": ")
            frame[name] = json.loads(value) if name == "data" else value
        else:
            yield frame
            frame = {}


@contextmanager
def watch(server, after="", headers=None, **query):
    headers = {"Last-Event-ID": after} | (headers or {})
    with server.http.stream("GET", "/api/v1/events", params=query, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield frames(response)


def next_event(stream):
    return next(frame for frame in stream if "data" in frame)


def test_a_stream_resumes_where_it_left_off_or_says_that_it_cannot(serve):
    server = serve("a")
    server.api("spawn", agent="b")
    with watch(server) as stream:
        start = next(stream)
    assert list(start) == ["id"]
    server.api("remember", agent="a", key="two\nlines", value=1)
    server.api("remember", agent="b", key="k", value=2)

    with watch(server, start["id"]) as stream, watch(server, start["id"], agent="b") as only_b:
        first = next_event(stream)
        assert first["event"] == "memory"
        assert first["data"] == {"type": "memory", "agent": "a", "key": "two\nlines"}
        second = next_event(stream)
        assert next_event(only_b) == second

        sent = server.api("send", to="a", body="work")
        assert next_event(stream)["data"]["id"] == sent
        turn = {"agent": "a", "lease": server.api("claim", agent="a")["lease"]}
        server.api("recall", key="k", **turn)
        server.api("remember", agent="a", key="k", value=3)
        refused = server.http.post("/api/v1/commit", json=turn | {"remember": {"never": 1}})
        assert refused.status_code == 409
        task = server.api("assign", to="b", body="last")
        assert [next_event(stream)["data"] for _ in range(3)] == [
            {"type": "memory", "agent": "a", "key": "k"},
            {"type": "turn", "agent": "a", "outcome": "conflict"},
            {"type": "task", "queue": "b", "id": task, "status": "pending"},
        ]
        assert next_event(only_b)["data"]["id"] == task
    with watch(server, first["id"]) as stream:
        assert next_event(stream) == second
    with watch(server, "nonsense") as stream:
        assert next_event(stream)["event"] == "missed"
    assert server.log() == ""
    server.kill()

    server = serve()
    with watch(server, first["id"]) as stream:
        assert next_event(stream)["event"] == "missed"
        server.api("forget", agent="a", key="k")
        assert next_event(stream)["data"] == {"type": "memory", "agent": "a", "key": "k"}


def test_a_restore_is_a_gap_and_a_revoked_token_ends_its_stream(serve):
    server = serve("a", env={"PERDURE_ADMIN_TOKEN": "an-admin-token-for-tests"})
    server.http.headers["Authorization"] = "Bearer an-admin-token-for-tests"
    token = server.api("create_token", name="viewer", role="read-only")
    server.api("backup", target="copy.json")
    with watch(server) as stream:
        server.api("restore", source="copy.json")
        assert next_event(stream)["event"] == "missed"
    with watch(server, headers={"Authorization": f"Bearer {token}"}) as stream:
        server.api("revoke_token", name="viewer")
        server.api("remember", agent="a", key="k", value=1)
        assert [frame for frame in stream if "data" in frame] == []


async def test_a_change_is_told_only_once_it_is_synced():
    backend = ControlledBackend()
    async with running(backend) as (runtime, engine):
        agent = await runtime.spawn("a")
        cursor = (await engine.call(ReadEvents())).cursor
        backend.hold()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(agent.remember, "k", 1)
            await trio.testing.wait_all_tasks_blocked()
            early = await engine.call(ReadEvents(cursor))
            backend.release()
        assert (early.events, early.missed) == ([], False)
        told = await engine.call(ReadEvents(cursor))
        assert [event.about["key"] for event in told.events] == ["k"]

        backend.failing = True
        with pytest.raises(perdure.OutcomeUnknown):
            await agent.remember("doubtful", 1)
        backend.failing = False
        while engine.node is None:
            await trio.sleep(0.01)
        after = await engine.call(ReadEvents(told.cursor))
        assert (after.events, after.missed) == ([], True)


async def test_a_reader_that_falls_too_far_behind_is_told():
    async with running(ControlledBackend()) as (runtime, engine):
        agent = await runtime.spawn("a")
        await runtime.send("a", "work")
        cursor = (await engine.call(ReadEvents())).cursor
        async with agent.turn() as turn:
            for number in range(EVENTS_KEPT):
                turn.remember(str(number), number)
        behind = await engine.call(ReadEvents(cursor))
        assert (behind.events, behind.missed) == ([], True)
        assert not (await engine.call(ReadEvents(behind.cursor))).missed
