"""One life of a workload, from both sides: the process that dies, and the one that sees to it."""

from functools import partial
from pathlib import Path
from random import Random

import anyio

from perdure.chaos.app import Subject
from perdure.chaos.children import Tell, child_running
from perdure.chaos.plans import TIMED, Plan, Point
from perdure.chaos.sqlite_traps import trap_sqlite
from perdure.chaos.traps import Trap, TrappedDisk
from perdure.chaos.violations import Violation, require
from perdure.chaos.working import work

# A workload that has stopped writing never reaches its trap, and is killed from outside.
_TRAP_PATIENCE_S = 3
_BEGUN = "begun"


def live_and_kill(subject: Subject, plan: Plan, output: Path, timeout_s: float) -> Point:
    """Gives the point at which the kill landed, which is not always the planned one."""
    with child_running(partial(_live, subject, plan), output) as child:
        heard = child.listen(timeout_s)
        require(heard is not None, f"the workload had not begun after {timeout_s:g} s")
        if heard == _BEGUN:
            trap_is_ahead = not (plan.in_opening or plan.point in TIMED)
            heard = child.listen(plan.delay_s + _TRAP_PATIENCE_S * trap_is_ahead)
    if isinstance(heard, Point):
        return heard
    return plan.point if plan.point in TIMED else Point.RANDOM


def _live(subject: Subject, plan: Plan, tell: Tell) -> None:
    def on_begun() -> None:
        if plan.point is not Point.STARTUP:
            tell(_BEGUN)
            trap.note_begun()

    def on_error(error: Exception) -> None:
        tell(Violation.from_error("the workload", error))

    trap, app = Trap(plan, tell), subject.app
    if subject.backend == "sqlite" and plan.point not in TIMED:
        trap_sqlite(trap, subject.store)
    if plan.point is Point.STARTUP:
        tell(_BEGUN)
    life = partial(
        work,
        subject,
        Random(plan.seed),
        on_begun=on_begun,
        on_open=trap.note_open,
        on_error=on_error,
        disk=TrappedDisk(trap),
        fold_after_s=plan.fold_after_s,
    )
    try:
        anyio.run(life, backend=app.loop)
    except Exception as error:
        on_error(error)
