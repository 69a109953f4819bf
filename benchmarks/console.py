"""The console's overview and lists, served from SQLite with 100,000 agents and with 100."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx2
import trio

from benchmarks.measure import SECONDS, VALUE, Result, benchmark, ratio, scratch
from perdure.actors.core.records import Counters, Message, Profile
from perdure.actors.seed import Seed
from perdure.console.urls import url
from perdure.persist.opening import open_backend
from perdure.persist.values.codec import encode
from perdure.persist.values.records import NULL

BUSY_AGENTS = 20


async def populate(store: Path, count: int) -> None:
    seed = Seed(now := time.time())
    for n in range(count):
        name = f"a{n:06}"
        profile = Profile(name=name, kind="ai", label=name, created_at=now, metadata=NULL)
        seed.agent(profile, Counters(), now)
        if n < BUSY_AGENTS:
            seed.message(name, Message(id=name, body=encode(VALUE), sent_at=now, metadata=NULL))
    async with open_backend(store) as opened:
        await opened.backend.commit(seed.rows())


@contextmanager
def signed_in(folder: Path, count: int) -> Iterator[httpx2.Client]:
    trio.run(populate, store := folder / f"{count}.db", count)
    command = [sys.executable, "-m", "perdure", "agent", "serve", "--port", "0", "--store", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as server:
        try:
            server.stdout.readline()
            link = server.stdout.readline().split()[-1]
            with httpx2.Client(base_url=link.partition(url())[0], trust_env=False) as client:
                client.get(link)
                yield client
        finally:
            server.terminate()


def microseconds(client: httpx2.Client, address: str) -> float:
    count, start = 0, time.perf_counter()
    while time.perf_counter() < start + SECONDS / 2:
        client.get(address).raise_for_status()
        count += 1
    return (time.perf_counter() - start) / count * 1e6


@benchmark
def console() -> Iterator[Result]:
    with scratch() as folder, signed_in(folder, 100_000) as many, signed_in(folder, 100) as few:
        for screen, of_many, of_few in (
            ("overview", url(), url()),
            ("one agent", url("/agent", name="a000001"), url("/agent", name="a000001")),
            ("first agents", url("/agents"), url("/agents")),
            ("last agents", url("/agents", after="a099949"), url("/agents", after="a000049")),
        ):
            figure, detail = ratio(
                partial(microseconds, many, of_many), partial(microseconds, few, of_few), "µs"
            )
            yield Result(f"Console, {screen}: 100,000 agents / 100", figure, "<=", 1.5, detail)
