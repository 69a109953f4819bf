"""Wall time, which is what outlives a restart, made to follow a test's mock clock."""

import time
from collections.abc import Callable

import trio

_epoch: trio.lowlevel.RunVar[float] = trio.lowlevel.RunVar("epoch")


def is_mock() -> bool:
    return hasattr(trio.lowlevel.current_clock(), "jump")


def wall_clock() -> Callable[[], float]:
    """A source of Unix time for this trio run."""
    if not is_mock():
        return time.time
    # Kept for the whole run, so that mock time also passes between two runtimes.
    epoch = _epoch.get(round(time.time() - trio.current_time()))
    _epoch.set(epoch)
    return lambda: epoch + trio.current_time()
