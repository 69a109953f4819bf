"""A trio run in which time jumps ahead, and a seed decides the order of events."""

import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import trio
from trio.abc import Instrument
from trio.testing import MockClock, active_thread_count

from perdure.persist import threads

T = TypeVar("T")

# How long, in real time, a thread, a socket or a child process may be silent before time jumps.
_PATIENCE_S = 1
# The mean length of a job on the disk, in rounds of the scheduler.
_JOB_ROUNDS = 6


def simulate(
    main: Callable[[], Awaitable[T]],
    *,
    seed: int = 0,
    clock: trio.abc.Clock | None = None,
    instruments: Sequence[Instrument] = (),
) -> T:
    """Like `trio.run`. A `clock` of the caller's is left to its own pace."""
    if clock is None:
        clock = MockClock(autojump_threshold=0)
        instruments = [*instruments, _Patience(clock)]
    lengths = random.Random(seed)

    async def without_a_thread(job: Callable[[], Any]) -> Any:
        # Other tasks get ahead of the disk, as they would beside a thread.
        for _ in range(1 + int(lengths.expovariate(1 / _JOB_ROUNDS))):
            await trio.lowlevel.cancel_shielded_checkpoint()
        return job()

    async def start() -> T:
        threads.stand_in.set(without_a_thread)
        return await main()

    with _seeded(seed):
        return trio.run(start, clock=clock, instruments=instruments)


class _Patience(Instrument):
    """Holds the clock back during real I/O, or a turn that does some would time out at once."""

    def __init__(self, clock: MockClock) -> None:
        self._clock = clock

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        statistics = trio.lowlevel.current_statistics()
        if not statistics.tasks_runnable:
            # One of the tasks that wait for I/O is always trio's own.
            busy = active_thread_count() or _waiting_for_io(statistics.io_statistics) > 1
            self._clock.autojump_threshold = _PATIENCE_S if busy else 0


def _waiting_for_io(io: Any) -> int:
    if io.backend == "kqueue":
        return int(io.tasks_waiting)
    return int(io.tasks_waiting_read + io.tasks_waiting_write)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed `random` and trio's scheduler, through the switch that trio keeps for Hypothesis."""
    scheduler: Any = trio._core._run
    allowed, state = scheduler._ALLOW_DETERMINISTIC_SCHEDULING, random.getstate()
    scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True
    scheduler._r.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = allowed
        random.setstate(state)
