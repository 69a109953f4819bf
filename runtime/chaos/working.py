"""Runs a workload until something ends the process."""

import functools
from collections.abc import Callable
from random import Random
from typing import Any

import anyio
import anyio.lowlevel

from perdure.api.runtime import Runtime
from perdure.chaos.acks import appending_acks, read_acks
from perdure.chaos.app import Subject
from perdure.chaos.run import Life
from perdure.persist.local.disk import Disk
from perdure.task_group import open_task_group

# A workload that has acknowledged nothing after so long counts as begun all the same.
_SILENCE_S = 1


async def work(
    subject: Subject,
    random: Random,
    *,
    on_begun: Callable[[], object],
    on_open: Callable[[], object] = lambda: None,
    on_error: Callable[[Exception], object] = lambda error: None,
    disk: Disk | None = None,
    fold_after_s: float | None = None,
) -> None:
    """Never returns. `on_begun` is called once, at the first acknowledgement."""
    begun = anyio.Event()

    @functools.cache
    def begin() -> None:
        on_begun()
        begun.set()

    def record(value: Any) -> None:
        append(value)
        begin()

    async def fold(rt: Runtime) -> None:
        with anyio.move_on_after(_SILENCE_S):
            await begun.wait()
        begin()
        if fold_after_s is not None:
            await anyio.sleep(fold_after_s)
            await rt.compact()

    earlier = read_acks(subject.acks) if subject.acks.exists() else []
    with appending_acks(subject.acks) as append:
        life = Life(random, earlier, record)
        async with subject.open(disk) as rt, open_task_group() as group:
            on_open()
            group.start_soon(fold, rt)
            while True:
                try:
                    await subject.app.workload(rt, life)
                except Exception as error:
                    # Told now, since the kill may come before the store has closed.
                    on_error(error)
                    raise
                begin()
                await anyio.lowlevel.checkpoint()
