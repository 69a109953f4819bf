"""A real server, killed at random, against the replies that its clients got."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx2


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
