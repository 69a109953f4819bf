"""A write that a host has handed over is settled by the time a cancellation returns."""

import asyncio
from typing import TypeVar

import anyio
import anyio.lowlevel
import trio

from perdure.actors.core.operation import Operation
from perdure.links.link import Link

__all__ = ["ShieldedLink"]

R = TypeVar("R")


class ShieldedLink:
    """Holds a cancellation back until a write has succeeded or failed. Reads stop at once."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def call(self, op: Operation[R]) -> R:
        if not op.spec.writes:
            return await self._link.call(op)
        await anyio.lowlevel.checkpoint_if_cancelled()
        with anyio.CancelScope(shield=True):
            if trio.lowlevel.in_trio_task():
                result = await self._link.call(op)
            else:
                result = await _outlast_cancels(asyncio.ensure_future(self._link.call(op)))
        return result


async def _outlast_cancels(write: "asyncio.Future[R]") -> R:
    # A scope's shield does not stop `Task.cancel`.
    cancelled = None
    while not write.done():
        try:
            await asyncio.wait([write])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled from (None if write.cancelled() else write.exception())
    return write.result()
