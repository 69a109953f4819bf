"""An input's stream, as server-sent events."""

import asyncio
import signal
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from starlette.requests import Request

from perdure.actors.agents.inbox import Send
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.commit import Commit
from perdure.http.streams import StreamReader
from perdure.opening.engine import start_engine
from perdure.persist.values.codec import encode
from perdure.persist.values.records import NULL
from perdure.settings import Settings
from tests.runtime.http.test_events import frames
from tests.support import cli


@contextmanager
def follow(server, to, id, headers=None, **query):
    params = {"to": to, "id": id, **query}
    with server.http.stream("GET", "/api/v1/stream", params=params, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield ((int(each["id"]), each["event"], each["data"]) for each in frames(response) if each)


def claim(server, agent):
    return {"agent": agent, "lease": server.api("claim", agent=agent, timeout=30)["lease"]}


def test_a_reader_resumes_after_a_kill_and_is_told_what_no_longer_counts(serve):
    server = serve("a")
    sent = server.api("send", to="a", body=1)
    with follow(server, "a", sent) as events:
        server.api("emit", first=0, values=["two\nlines", {"n": 1}], **claim(server, "a"))
        assert [next(events), next(events)] == [(1, "data", "two\nlines"), (2, "data", {"n": 1})]
    server.kill()

    server = serve()
    with follow(server, "a", sent, {"Last-Event-ID": "1"}, after=0) as events:
        server.api("commit", emit=["again"], result=7, **claim(server, "a"))
        end = 5, "end", {"status": "completed", "result": 7, "error": None}
        assert [*events] == [(2, "data", {"n": 1}), (3, "retract", 0), (4, "data", "again"), end]
    with follow(server, "a", sent, after=4) as events:
        assert [*events] == [end]

    for query, status in (
        ({"id": sent, "after": 5}, 204),
        ({"id": "msg_unknown"}, 404),
        ({"id": sent, "after": "x"}, 422),
        ({"id": sent, "afer": 1}, 422),
        ({}, 422),
    ):
        assert server.http.get("/api/v1/stream", params={"to": "a"} | query).status_code == status


def test_either_node_serves_a_stream_and_it_outlasts_the_other(serve, url):
    nodes = [serve("--store", url) for _ in range(2)]
    agents = [f"a{n}" for n in range(6)]
    for agent in agents:
        nodes[0].api("assign", to=agent, body=1, kind="manual", task_id=f"for {agent}")
        nodes[0].api("emit", first=0, values=[agent], **claim(nodes[0], agent))
    with ExitStack() as stack:
        streams = [stack.enter_context(follow(nodes[1], a, f"for {a}")) for a in agents]
        assert [next(events) for events in streams] == [(1, "data", agent) for agent in agents]
        assert nodes[0].stop() == 0
        for agent, events in zip(agents, streams, strict=True):
            nodes[1].api("cancel", task_id=f"for {agent}")
            assert [kind for _, kind, _ in events] == ["retract", "end"]


def test_a_stream_ends_with_its_token_and_with_the_server(serve):
    server = serve("a")
    secret = cli("token", "create", "r", "--role", "read-only").stdout.strip()
    reader = {"Authorization": f"Bearer {secret}"}
    sent = server.api("send", to="a", body=1)
    with follow(server, "a", sent, reader) as revoked, follow(server, "a", sent) as other:
        cli("token", "revoke", "r")
        assert [*revoked] == []
        assert server.http.get("/api/v1/stream", headers=reader).status_code == 401
        server.process.send_signal(signal.SIGTERM)
        assert [*other] == []
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log()


def test_following_a_message_leaves_its_reply_in_the_senders_mailbox(serve):
    server = serve("a")
    first, second = [server.api("send", to="a", body=1, sender="ann") for _ in range(2)]
    server.api("wait_for_message", agent="a", message_id=second, timeout=0)
    with follow(server, "a", first):
        for _ in range(2):
            server.api("commit", send=[{"body": "hello"}], **claim(server, "a"))
    assert [message["body"] for message in server.api("list_messages", agent="ann")] == [
        "hello"
    ] * 2


@dataclass
class Usage:
    tokens: int


def test_a_reader_that_stalls_holds_one_excerpt_and_delays_no_turn():
    class Counting:
        events = 0

        async def call(self, op):
            excerpt = await running.link.call(op)
            self.events += len(excerpt.events) if excerpt else 0
            return excerpt

    async def allowed():
        return True

    async def main():
        nonlocal running
        async with start_engine(Settings(runtime_persist=False)) as running:
            sent = await running.link.call(Send("a", NULL, kind="manual"))
            query = {"type": "http", "headers": [], "query_string": f"to=a&id={sent}".encode()}
            reader = StreamReader(link := Counting(), asyncio.Event(), allowed)
            chunks = (await reader.respond(Request(query))).body_iterator
            await anext(chunks)
            lease = (await running.link.call(Claim(agent="a"))).lease
            await running.link.call(Commit("a", lease, emit=[encode(Usage(1))] * 5000))
            assert link.events == 0
            text = await anext(chunks)
            assert link.events == 1024
            text += b"".join([chunk async for chunk in chunks])
            assert text.count(b'event: data\ndata: {"tokens":1}\n\n') == 5000

    running = None
    asyncio.run(main())
