"""Real processes, killed at random, against acknowledgements recorded outside them."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx2
import pytest

import perdure
from tests.chaos import writers
from tests.support import ROOT, output_until_killed


async def test_every_acknowledged_write_survives_a_kill(store):
    chance, told = random.Random(4), ""
    for _ in range(7):
        command = ["-m", "tests.chaos.writers", "write", store, "/dev/stdout"]
        told += output_until_killed(*command, lines=chance.randrange(1, 800), cwd=ROOT)
        # Otherwise the next writers start from the crash's own files.
        if chance.random() < 0.5:
            await writers.check(store, told)
    await writers.check(store, told)
    assert len({line.split()[0] for line in told.splitlines()}) == writers.WRITERS


async def test_the_check_notices_a_write_that_is_missing():
    async with perdure.open_runtime("state.json") as rt:
        await rt.spawn("w0")
    with pytest.raises(AssertionError, match="was told of message 0"):
        await writers.check("state.json", "w0 message 0\n")


def test_every_acknowledged_request_survives_a_killed_server(serve, store):
    chance, told, numbers = random.Random(5), set(), count()

    def post(server, enough, target):
        with httpx2.Client(base_url=server.url, trust_env=False, verify=False) as http:
            while True:
                content = str(next(numbers))
                try:
                    reply = http.post("/message", json={"sender_id": "u", "content": content})
                except httpx2.TransportError:
                    return
                assert reply.json() == {"ok": True}
                told.add(content)
                if len(told) >= target:
                    enough.set()

    for _ in range(3):
        server, enough = serve("--store", store), threading.Event()
        target = len(told) + chance.randrange(50, 300)
        with ThreadPoolExecutor(32) as pool:
            clients = [pool.submit(post, server, enough, target) for _ in range(32)]
            assert enough.wait(60)
            server.kill()
        for client in clients:
            client.result()
    stored = [
        message["content"] for message in serve("--store", store).http.get("/messages").json()
    ]
    assert told <= set(stored)
    assert len(stored) == len(set(stored))
