"""`perdure.connect`, against real servers."""

import http.server
import socket
import threading
import time

import anyio
import pytest

import perdure
from tests.support import cli, on_asyncio_and_trio, until


def restart(serve, server):
    server.kill()
    return serve("--port", server.port)


@on_asyncio_and_trio
async def test_callers_and_workers_ride_out_kills_and_all_happens_once(serve):
    async def count(turn):
        turn.remember("total", await turn.recall("total", 0) + 1)
        turn.append("seen", turn.body)

    async def feed(name):
        for n in range(60):
            await rt.send(name, n)
            await rt.agent(name).append("sent", n)
            progress.append(n)

    server, progress, names = serve(), [], ["a", "b", "c", "d"]
    async with (
        perdure.connect(server.url, behaviors={"counter": count}),
        perdure.connect(server.url, behaviors={"counter": count}) as rt,
    ):
        agents = [await rt.spawn(name, kind="counter") for name in names]
        async with anyio.create_task_group() as group:
            for name in names:
                group.start_soon(feed, name)
            for enough in (40, 140):
                while len(progress) < enough:
                    await anyio.sleep(0.001)
                server = await anyio.to_thread.run_sync(restart, serve, server)
        await rt.idle()
        for agent in agents:
            assert await agent.log("seen") == await agent.log("sent") == list(range(60))
            assert await agent.recall("total") == 60


async def test_a_lease_lasts_through_a_blocked_loop_and_ends_with_its_block(serve):
    with open("agent.toml", "w") as file:
        file.write("[agent]\nlease_time = 1\n")
    async with perdure.connect(serve().url) as rt:
        agent = await rt.spawn("a")
        task = await rt.assign("a", None)
        with anyio.CancelScope() as scope:
            async with agent.turn():
                scope.cancel()
                await anyio.sleep_forever()
        async with agent.turn(timeout=10) as turn:
            time.sleep(2)
            turn.set_result(turn.attempt)
        assert await rt.result(task) == 1


async def test_idle_waits_for_the_servers_own_behaviors(serve):
    with open("slow.py", "w") as file:
        file.write("import asyncio\nasync def f(t):\n await asyncio.sleep(.3)\n t.remember('k', 1)")
    async with perdure.connect(serve("a", "--behavior", "slow.py").url) as rt:
        await rt.send("a", None), await rt.idle()
        assert await rt.agent("a").recall("k") == 1


async def test_a_token_decides_the_role_and_an_absent_server_is_named(serve):
    token = cli("token", "create", "reader", "--role", "read-only").stdout
    server = serve()
    with pytest.raises(perdure.NotAllowed):
        async with perdure.connect(server.url, token="wrong"):
            pass
    async with perdure.connect(server.url, token=token, retry_for=0.1) as rt:
        with pytest.raises(perdure.NotAllowed):
            await rt.spawn("a")
        server.kill()
        with pytest.raises(perdure.StoreUnavailable, match=server.url):
            await rt.status()
    with pytest.raises(perdure.StoreUnavailable, match="closed"):
        await rt.status()
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        url = f"http://127.0.0.1:{placeholder.getsockname()[1]}"
    for bad, error in ((url, perdure.StoreUnavailable), ("state.json", perdure.Invalid)):
        with pytest.raises(error, match=bad):
            async with perdure.connect(bad, retry_for=0):
                pass


async def test_workers_that_leave_while_busy_give_back_their_turns_at_no_cost(serve):
    async def note(turn):
        attempts.append(turn.attempt)

    url, attempts, names = serve().url, [], "abcdefgh"
    async with perdure.connect(url) as rt:
        agents = [await rt.spawn(name, kind="noter") for name in names]
        for name in names * 20:
            await rt.send(name, None)
        for enough in (20, 40, 60):
            async with perdure.connect(url, behaviors={"noter": note}):
                await until(lambda: len(attempts) >= enough)
        for agent in agents:
            await rt.send(agent.name, None)
            async with agent.turn(timeout=10) as turn:
                attempts.append(turn.attempt)
    assert set(attempts) == {1}


@pytest.mark.parametrize(("status", "body"), [(502, b'{"message": "down"}'), (200, b"[]")])
def test_another_programs_answer_is_not_taken_for_the_servers(status, body):
    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status), self.end_headers(), self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Stranger) as stranger:
        threading.Thread(target=stranger.handle_request).start()
        with pytest.raises(perdure.StoreUnavailable, match=f"{status} is not perdure's"):
            perdure.sync.connect(f"http://127.0.0.1:{stranger.server_port}", retry_for=0)


@pytest.mark.parametrize("url", ["http://", "http://[", "http://127.0.0.1:port", 4040])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(perdure.Invalid, match="the url must be"):
        perdure.sync.connect(url)
