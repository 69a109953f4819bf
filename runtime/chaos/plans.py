"""Where each kill is to land. All of it follows from the seed."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import cycle
from random import Random

from perdure.persist.local.location import DiskKind


class Point(StrEnum):
    RANDOM = "random"
    STARTUP = "startup"
    APPEND = "append"
    BEFORE_SYNC = "before-sync"
    AFTER_SYNC = "after-sync"
    BEFORE_RENAME = "before-rename"
    AFTER_RENAME = "after-rename"
    FOLD = "fold"
    RECOVERY = "recovery"
    MIGRATION = "migration"


# These come from outside, by the clock. At the others the process kills itself.
TIMED = (Point.RANDOM, Point.STARTUP)
RENAMES = (Point.BEFORE_RENAME, Point.AFTER_RENAME)

# About how long a small store takes to open, and how many steps on disk each of these has.
_STARTUP_S = 0.04
_STEPS: dict[DiskKind, dict[Point, int]] = {
    "file": {Point.FOLD: 10, Point.RECOVERY: 10, Point.MIGRATION: 18},
    "sqlite": {Point.APPEND: 12, Point.FOLD: 30, Point.RECOVERY: 20, Point.MIGRATION: 40},
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    point: Point
    seed: int
    # From the first acknowledgement to the kill, or to the setting of its trap.
    delay_s: float
    # How many times the point is passed unharmed.
    passes: int = 0
    # Whether the trap is set for the opening of the store, and not for the work that follows.
    in_opening: bool = False
    # From the first acknowledgement to a fold, if there is to be one.
    fold_after_s: float | None = None
    # Whether the store is one of dal's when this life begins.
    from_dal: bool = False


def plan_stores(
    seed: int, backend: DiskKind, lifetime_s: float, *, migrating: bool
) -> Iterator[list[Plan]]:
    """The kills of one store after another. A store lasts for one kill at each point."""
    chance = Random(seed)

    def plan(point: Point, *, first: bool) -> Plan:
        delay_s = chance.uniform(0, _STARTUP_S if point is Point.STARTUP else lifetime_s)
        fold_after_s = chance.uniform(0, delay_s) if chance.random() < 0.25 else None
        return Plan(
            point=point,
            seed=chance.getrandbits(64),
            delay_s=delay_s,
            passes=chance.randrange(_STEPS[backend].get(point, 1)),
            in_opening=first or point is Point.RECOVERY,
            fold_after_s=delay_s if point in (Point.FOLD, *RENAMES) else fold_after_s,
            from_dal=point is Point.MIGRATION,
        )

    firsts = [Point.MIGRATION, Point.BEFORE_RENAME, Point.MIGRATION, Point.AFTER_RENAME]
    # Once it is open, SQLite renames nothing.
    left_out = (Point.MIGRATION, *RENAMES) if backend == "sqlite" else (Point.MIGRATION,)
    later = [Point.RANDOM, *(point for point in Point if point not in left_out)]
    for first in cycle(firsts if migrating else RENAMES):
        chance.shuffle(later)
        yield [plan(first, first=True), *(plan(point, first=False) for point in later)]
