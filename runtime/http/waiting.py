"""Requests that may wait for long: they end when the client leaves or the server stops."""

import asyncio
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from perdure.actors.core.operation import Operation
from perdure.links.link import Link
from perdure.links.wire import STOPPING
from perdure.persist.errors import OutcomeUnknown, StoreUnavailable

R = TypeVar("R")


def may_wait(op: Operation[Any]) -> bool:
    return vars(op).get("timeout", 0) != 0 or _waits_after_a_change(op)


def _waits_after_a_change(op: Operation[Any]) -> bool:
    return (following := vars(op).get("next")) is not None and may_wait(following)


async def _disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _stopped(stopping: asyncio.Event, grace_s: float) -> None:
    await stopping.wait()
    await asyncio.sleep(grace_s)


async def call_while_connected(
    link: Link, op: Operation[R], request: Request, stopping: asyncio.Event, *, grace_s: float = 0
) -> R:
    call, left = asyncio.ensure_future(link.call(op)), asyncio.ensure_future(_disconnected(request))
    racing: list[asyncio.Future[Any]] = [call, left]
    racing.append(asyncio.ensure_future(_stopped(stopping, grace_s)))
    try:
        await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        if call.done():
            return call.result()
        if left.done():
            raise ClientDisconnect
        raise (OutcomeUnknown if _waits_after_a_change(op) else StoreUnavailable)(STOPPING)
    finally:
        for task in racing:
            task.cancel()


async def call_until_stopped(link: Link, op: Operation[R], stopping: asyncio.Event) -> R:
    """For a client that has no one request to watch. Only a read that waits is cut short."""
    if op.spec.writes or not may_wait(op):
        return await link.call(op)
    call, stopped = asyncio.ensure_future(link.call(op)), asyncio.ensure_future(stopping.wait())
    racing: list[asyncio.Future[Any]] = [call, stopped]
    try:
        await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        if call.done():
            return call.result()
        raise StoreUnavailable(STOPPING)
    finally:
        for task in racing:
            task.cancel()
