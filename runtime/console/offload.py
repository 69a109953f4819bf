"""Rendering and comparing pages, without holding up the server.

A large page takes seconds, and a contrived one far longer. A thread would compete with the actors
for the interpreter and could not be stopped, so such work gets a process and a deadline.
"""

import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import anyio
import orjson
from anyio import to_thread
from anyio.lowlevel import RunVar

from perdure.console.lines import diff
from perdure.console.markup import link_forms, to_html
from perdure.console.urls import ROOT

T = TypeVar("T")

DEADLINE_S = 15
THREAD_CHARS_MAX = 16 * 1024
PROCESSES_MAX = 2

_THREAD_CELLS_MAX = 5000
_JOBS: dict[str, Callable[..., Any]] = {job.__name__: job for job in (diff, link_forms, to_html)}
_limiter = RunVar[anyio.CapacityLimiter]("console processes")


def _is_light(text: str) -> bool:
    if len(text) > THREAD_CHARS_MAX:
        return False
    # A table's short rows are filled up with cells, so a small page can have a million.
    lines = re.split(r"\r\n?|\n", text)
    return len(lines) * max((line.count("|") for line in lines), default=0) <= _THREAD_CELLS_MAX


async def offload(job: Callable[..., T], *arguments: object) -> T | None:
    """None if it could not be done in time."""
    if all(_is_light(text) for text in arguments if isinstance(text, str)):
        return await to_thread.run_sync(job, *arguments)
    if (limiter := _limiter.get(None)) is None:
        _limiter.set(limiter := anyio.CapacityLimiter(PROCESSES_MAX))
    command = [sys.executable, "-P", "-m", __name__, job.__name__, ROOT.get()]
    with anyio.move_on_after(DEADLINE_S):
        async with limiter:
            done = await anyio.run_process(command, input=orjson.dumps(arguments), check=False)
        result: T | None = None if done.returncode else orjson.loads(done.stdout)
        return result
    return None


if __name__ == "__main__":
    import signal

    # In case the server is killed, and cannot enforce the deadline.
    signal.alarm(DEADLINE_S)
    ROOT.set(sys.argv[2])
    sys.stdout.buffer.write(
        orjson.dumps(_JOBS[sys.argv[1]](*orjson.loads(sys.stdin.buffer.read())))
    )
