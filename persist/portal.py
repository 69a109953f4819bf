"""A private asyncio loop in a thread, for libraries that need one."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import TypeVar, TypeVarTuple

import trio
from anyio.from_thread import start_blocking_portal
from trio.lowlevel import Abort

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Portal:
    """Creating and closing one block, so both belong in a thread."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        portal = self._stack.enter_context(start_blocking_portal(name="perdure-asyncio"))
        self._loop = portal.call(asyncio.get_running_loop)

    @trio.lowlevel.enable_ki_protection
    async def call(self, job: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
        """Run `job` on the loop, to its end: like `in_thread`, this never raises `Cancelled`.

        anyio's own calls block until the loop has answered, which would take one more thread.
        """
        token, caller = trio.lowlevel.current_trio_token(), trio.lowlevel.current_task()
        result: T
        failure: BaseException | None = None

        async def run() -> None:
            nonlocal result, failure
            try:
                result = await job(*args)
            except BaseException as error:
                failure = error
            token.run_sync_soon(trio.lowlevel.reschedule, caller)

        # The loop holds its tasks weakly.
        running: list[asyncio.Task[None]] = []
        self._loop.call_soon_threadsafe(lambda: running.append(self._loop.create_task(run())))
        await trio.lowlevel.wait_task_rescheduled(lambda _: Abort.FAILED)
        if failure:
            raise failure
        return result

    def close(self) -> None:
        self._stack.close()
