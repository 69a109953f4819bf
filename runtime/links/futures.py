"""Waiting in the way that a link's caller can: on trio, on asyncio, or by blocking its thread."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import anyio
import trio

from perdure.links.link import Link, blocks

T = TypeVar("T")


async def outcome_of(future: Future[T], link: Link) -> T:
    """Any thread may resolve the future. A cancellation leaves it as it is."""
    if not (future.done() or blocks(link)):
        done, soon = anyio.Event(), _caller_on_this_loop()

        def wake(_: object) -> None:
            # The loop may have ended meanwhile.
            with suppress(RuntimeError):
                soon(done.set)

        future.add_done_callback(wake)
        await done.wait()
    return future.result()


def _caller_on_this_loop() -> Callable[[Callable[[], object]], object]:
    if trio.lowlevel.in_trio_task():
        return trio.lowlevel.current_trio_token().run_sync_soon
    return asyncio.get_running_loop().call_soon_threadsafe


async def sleep(seconds: float, link: Link) -> None:
    if blocks(link):
        time.sleep(seconds)
    else:
        await anyio.sleep(seconds)


def now(link: Link) -> float:
    """By the clock that `sleep` follows."""
    return time.monotonic() if blocks(link) else anyio.current_time()
