"""Large bodies, and clients that are many, silent or do not read."""

import asyncio
import json
import random
import resource
import socket
from contextlib import ExitStack, asynccontextmanager
from types import SimpleNamespace

import pytest

import perdure
from perdure.actors.agents.memory import Remember
from perdure.actors.agents.spawning import Spawn
from perdure.actors.events import ReadEvents
from perdure.http import connections, exchange
from perdure.http.app import build_server
from perdure.http.guard import Policy
from perdure.links.wire import BODY_ITEMS_MAX
from perdure.opening.engine import start_engine
from perdure.settings import Settings
from tests.runtime.server.support import eventually

JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
EVENTS = b"GET /api/v1/events?%b HTTP/1.1\r\nHost: localhost\r\n\r\n"


def any_value(rng, depth=0):
    def text():
        return "".join(rng.choices('",[]{}\\ é:', k=rng.randrange(6)))

    kind, size = rng.randrange(4 if depth < 3 else 2), rng.randrange(4)
    if kind < 2:
        return text() if kind else size
    items = [any_value(rng, depth + 1) for _ in range(size)]
    return items if kind == 2 else {text(): item for item in items}


def items_in(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return len(inner) + sum(map(items_in, inner)) if isinstance(inner, list) else 0


def test_items_are_counted_exactly_whatever_the_strings_hold(monkeypatch):
    rng = random.Random(1)
    for _ in range(1000):
        value = [0, any_value(rng)]
        text = json.dumps(value, indent=rng.choice([None, 1]), ensure_ascii=False)
        body = bytearray(text, rng.choice(["utf-8", "utf-16"]))
        monkeypatch.setattr(exchange, "BODY_ITEMS_MAX", items_in(value))
        assert exchange.parse_json(body) == value
        monkeypatch.setattr(exchange, "BODY_ITEMS_MAX", items_in(value) - 1)
        with pytest.raises(perdure.TooLarge):
            exchange.parse_json(body)


def test_every_route_refuses_too_many_items(serve):
    server = serve("a", "--tools", "agents")
    body = b'{"value":[%b{}]}' % (b"{}," * BODY_ITEMS_MAX)
    for path in ("/api/v1/remember", "/message", "/task", "/mcp"):
        refused = server.http.post(path, content=body, headers=JSON)
        assert (refused.status_code, "500,000 items" in refused.text) == (413, True), path
    for value in ([0] * (BODY_ITEMS_MAX - 3), "{}," * BODY_ITEMS_MAX):
        server.api("remember", agent="a", key="k", value=value)
        assert server.api("recall", agent="a", key="k") == {"k": value}


def test_a_crowd_leaves_descriptors_for_the_store_and_room_for_others(serve):
    server = serve("a", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    with ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30))

        for _ in range(150):
            connect()
        server.api("remember", agent="a", key="k", value=1)
        statuses = []
        for _ in range(60):
            (client := connect()).sendall(EVENTS % b"")
            statuses.append(int(client.recv(100).split()[1]))
        assert statuses == [200] * 56 + [503] * 4
        assert server.http.get("/health").status_code == 200
    eventually(lambda: server.http.get("/status").is_success)
    assert server.stop() == 0
    assert server.log().count("\n") == 1 and "connections are in use" in server.log()


@asynccontextmanager
async def serving():
    """In this process, with a link that notes its calls."""
    async with start_engine(Settings(runtime_persist=False)) as running:
        calls, writers = [], []

        async def call(op):
            calls.append(op)
            return await running.link.call(op)

        async def connect(sent):
            reader, writer = await asyncio.open_connection(*listener.getsockname(), limit=1024)
            writer.write(sent)
            writers.append(writer)
            return reader

        link, listener = SimpleNamespace(call=call), socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        server = build_server(running.engine, link, Policy(on_loopback=True), asyncio.Event())
        task = asyncio.create_task(server.serve([listener]))
        await call(Spawn("a"))
        yield SimpleNamespace(call=call, calls=calls, connect=connect, state=server.server_state)
        server.should_exit = True
        await task
        for writer in writers:
            writer.close()


def test_a_client_that_stalls_is_dropped_and_one_that_waits_for_us_is_not(monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_S", 0.3)
    post = b"POST /api/v1/send HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"

    async def main():
        async with serving() as server:
            stream = await server.connect(EVENTS % b"")
            for reader in [await server.connect(sent) for sent in (b"", post[:30], post)]:
                assert await reader.read() == b""
            await server.call(Remember("a", "k", b"1"))
            await stream.readuntil(b"event: memory")

    asyncio.run(main())


def test_a_commit_is_read_once_for_all_streams():
    async def main():
        async with serving() as server:
            names = [b"agent=a", b"", *(b"agent=other%d" % n for n in range(50))]
            streams = [await server.connect(EVENTS % name) for name in names]
            for stream in streams:
                await stream.readuntil(b"id: ")
            server.calls.clear()
            for key in "xyz":
                await server.call(Remember("a", key, b"1"))
                for stream in streams[:2]:
                    await stream.readuntil(b'"key":"%b"' % key.encode())
            assert sum(isinstance(op, ReadEvents) for op in server.calls) < 10

    asyncio.run(main())


def test_a_reader_that_never_reads_does_not_hold_up_a_shutdown(monkeypatch, caplog):
    monkeypatch.setattr(connections, "_STOPPING_PATIENCE_S", 0.3)

    async def main():
        async with serving() as server:
            await (await server.connect(EVENTS % b"")).readuntil(b"id: ")
            [connection] = server.state.connections
            while not connection.flow.write_paused:
                await asyncio.gather(
                    *(server.call(Remember("a", f"{n:01000}", b"1")) for n in range(200))
                )
        assert not server.state.connections

    asyncio.run(main())
    assert "graceful shutdown exceeded" not in caplog.text
