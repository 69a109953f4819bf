"""Synced `POST /message` on `perdure agent serve`, beside a Starlette route that does nothing."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import orjson
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.measure import SECONDS, VALUE, Result, benchmark, ratio, scratch

CONNECTIONS = 64

_BODY = orjson.dumps({"sender_id": "bench", "content": VALUE})
_REQUEST = (
    b"POST /message HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n%b" % (len(_BODY), _BODY)
)


async def nothing(request: Request) -> Response:
    return Response(b"{}", media_type="application/json")


empty = Starlette(routes=[Route("/message", nothing, methods=["POST"])])


@contextmanager
def serving(folder: Path, *arguments: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *arguments, "--port", str(port)]
    # The cap is raised, so that no request evicts a message.
    (folder / "agent.toml").write_text("[agent]\nqueue_cap = 1_000_000\n")
    settings = {"PYTHONPATH": os.getcwd()}
    server = subprocess.Popen(
        command, cwd=folder, env=os.environ | settings, stdout=subprocess.DEVNULL
    )
    try:
        while server.poll() is None:
            try:
                asyncio.run(requests_a_second(port))
                break
            except ConnectionRefusedError:
                time.sleep(0.1)
        yield port
    finally:
        server.terminate()
        server.wait()


async def requests_a_second(port: int) -> float:
    """A client too plain to be what is measured. Each reply's body is one flat object."""

    async def keep_posting() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        count = 0
        while time.perf_counter() < start + SECONDS:
            writer.write(_REQUEST)
            if not (reply := await reader.readuntil(b"}")).startswith(b"HTTP/1.1 200"):
                raise RuntimeError(reply)
            count += 1
        writer.close()
        return count

    start = time.perf_counter()
    counts = await asyncio.gather(*(keep_posting() for _ in range(CONNECTIONS)))
    return sum(counts) / (time.perf_counter() - start)


@benchmark
def http() -> Iterator[Result]:
    def measure(port: int) -> float:
        return asyncio.run(requests_a_second(port))

    bare = ("--no-access-log", "--no-proxy-headers", "--no-server-header", "--log-level=error")
    with (
        scratch() as folder,
        serving(folder, "perdure", "agent", "serve") as ours,
        serving(folder, "uvicorn", f"{__name__}:empty", *bare) as theirs,
    ):
        figure, detail = ratio(partial(measure, ours), partial(measure, theirs))
    yield Result("POST /message, 64 connections / an empty route", figure, ">=", 0.5, detail)
