"""Kills from within, at a named point of the work on disk."""

import math
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

from perdure.chaos.plans import Plan, Point
from perdure.persist.local.disk import Disk

# Any step of opening a store belongs to one of these, whichever the plan knows it to be.
_OPENING = (Point.RECOVERY, Point.MIGRATION)


class Trap:
    """Is told of each step, by the thread that takes it, and kills at the planned one."""

    def __init__(self, plan: Plan, last_words: Callable[[Point], None]) -> None:
        self._plan = plan
        self._last_words = last_words
        self._passes = plan.passes
        self._opening = True
        self._set_at = -math.inf if plan.in_opening else math.inf

    def note_open(self) -> None:
        self._opening = False
        self._set_at = math.inf

    def note_begun(self) -> None:
        if not self._plan.in_opening:
            self._set_at = time.monotonic() + self._plan.delay_s

    def step(self, *points: Point) -> None:
        if self._is_due(points):
            self._spring()

    def step_in_write(
        self, size: int, write_start: Callable[[int], object], *points: Point
    ) -> None:
        """A kill here leaves some of the bytes written, and never all."""
        if self._is_due(points):
            write_start(Random(self._plan.seed).randrange(1, size) if size > 1 else 0)
            self._spring()

    def _is_due(self, points: tuple[Point, ...]) -> bool:
        here = points + _OPENING if self._opening else points
        if self._plan.point not in here or time.monotonic() < self._set_at:
            return False
        self._passes -= 1
        return self._passes < 0

    def _spring(self) -> None:
        self._last_words(self._plan.point)
        os.kill(os.getpid(), signal.SIGKILL)


class TrappedDisk(Disk):
    """The real disk. Whatever is not an append to a journal is a step of a fold."""

    def __init__(self, trap: Trap) -> None:
        self._trap = trap
        self._paths: dict[int, Path] = {}

    def _work_on(self, path: Path) -> tuple[Point, ...]:
        return () if path.suffix == ".wal" else (Point.FOLD,)

    def create(self, path: Path, like: Path | None, *, private: bool = False) -> int:
        self._paths[descriptor := super().create(path, like, private=private)] = path
        self._trap.step(*self._work_on(path))
        return descriptor

    def open(self, path: Path) -> int:
        self._paths[descriptor := super().open(path)] = path
        return descriptor

    def write(self, descriptor: int, data: memoryview, offset: int) -> int:
        write = super().write
        points = self._work_on(self._paths[descriptor]) or (Point.APPEND,)
        self._trap.step_in_write(len(data), lambda n: write(descriptor, data[:n], offset), *points)
        return write(descriptor, data, offset)

    def truncate(self, descriptor: int, size: int) -> None:
        super().truncate(descriptor, size)
        self._trap.step()

    def sync(self, descriptor: int) -> None:
        self._trap.step(Point.BEFORE_SYNC, *self._work_on(self._paths[descriptor]))
        super().sync(descriptor)
        self._trap.step(Point.AFTER_SYNC)

    def rename(self, source: Path, target: Path) -> None:
        self._trap.step(Point.BEFORE_RENAME, Point.FOLD)
        super().rename(source, target)
        self._trap.step(Point.AFTER_RENAME, Point.FOLD)

    def remove(self, path: Path) -> None:
        self._trap.step(Point.FOLD)
        super().remove(path)
        self._trap.step(Point.FOLD)
