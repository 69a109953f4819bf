"""Runs a scenario again and again, each time with a crash one call of the disk later."""

import math
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from inspect import isawaitable
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any, Self, cast

import trio
from trio.abc import Instrument

from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behaviors
from perdure.persist.errors import Invalid, StoreUnavailable
from perdure.testing.disk import CRASHES, Crash, SimulatedDisk, check_crash
from perdure.testing.simulation import simulate

Step = Callable[[Runtime, list[Any]], Awaitable[object]]

# Ten years on the mock clock, which a wait that nothing will end reaches at once.
_FOR_EVER_S = 10 * 365 * 24 * 3600
# A run that takes so many times the steps of one with no crash is going in circles.
_STEPS_FACTOR = 20
_STEPS_MAX_AT_LEAST = 20_000


def crash_everywhere(
    scenario: Step,
    check: Step,
    *,
    setup: Callable[[Runtime], Awaitable[object]] | None = None,
    behaviors: Behaviors | None = None,
    crashes: Sequence[Crash] = CRASHES,
    during_recovery: bool = True,
    seed: int = 0,
    only: str | None = None,
    **settings: Any,
) -> int:
    """Crash `scenario` at each call of the disk in turn, restart, and `check`. Returns how often.

    Both get a runtime and a list that outlives the crash, in which the scenario notes what was
    acknowledged. Each run has a new store, which `setup` prepares. The last of `crashes` is also
    repeated at each call of the recovery. `check` raises, or returns False, if something is wrong.
    The first failure raises an `AssertionError` that gives the value of `only` with which to
    repeat that run alone.
    """
    __tracebackhide__ = True
    if trio.lowlevel.in_trio_run():
        raise Invalid("crash_everywhere starts its own runs of trio, so call it from a plain def")
    if isinstance(crashes, str) or not crashes:
        raise Invalid(f"crashes is a list of one or more of {CRASHES}, not {crashes!r}")
    for how in crashes:
        check_crash(how)
    if type(seed) is not int:
        raise Invalid(f"seed is a whole number, not {seed!r}")
    trials = _Trials(scenario, check, setup, {"behaviors": behaviors, **settings}, seed)
    chosen = None if only is None else _Plan.parse(only)
    trials.rehearse()
    if chosen is not None:
        if not trials.run(chosen):
            raise Invalid(f"the scenario ends before the crash {only!r}; has it changed since?")
        return trials.crashed

    for how in crashes:
        for call in count():
            if not trials.run(plan := _Plan(how, call)):
                break
            if during_recovery and how == crashes[-1]:
                for again in count():
                    if not trials.run(replace(plan, again=again)):
                        break
    return trials.crashed


@dataclass(frozen=True)
class _Plan:
    """A crash after so many calls, and perhaps another after so many of the recovery's."""

    how: Crash
    call: int
    again: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(rf"({'|'.join(CRASHES)})@(\d+)(?:\+(\d+))?", str(text))
        if found is None:
            raise Invalid(f"only names a crash as a failure does, like 'cut@7', not {text!r}")
        return cls(cast(Crash, found[1]), int(found[2]), int(found[3]) if found[3] else None)

    def __str__(self) -> str:
        return f"{self.how}@{self.call}" + (f"+{self.again}" if self.again is not None else "")


@dataclass
class _Trials:
    scenario: Step
    check: Step
    setup: Callable[[Runtime], Awaitable[object]] | None
    options: dict[str, Any]
    seed: int
    crashed: int = 0
    steps_max: float = math.inf

    def rehearse(self) -> None:
        """What fails with no crash comes out as itself."""
        __tracebackhide__ = True
        run = _Run(self, None)
        try:
            run.start()
        except BaseException as error:
            error.add_note("This happened with no crash, and a clean exit before the check.")
            raise
        self.steps_max = max(_STEPS_FACTOR * run.steps, _STEPS_MAX_AT_LEAST)

    def run(self, plan: _Plan) -> bool:
        """Returns whether the scenario lasted until the plan's last crash."""
        __tracebackhide__ = True
        run = _Run(self, plan)
        try:
            reached = run.start()
        except Exception as error:
            raise AssertionError(self._account(run, plan, error)) from error
        except BaseException as error:
            # What `pytest.fail` and `pytest.raises` raise is no `Exception`.
            error.add_note(self._account(run, plan, error))
            raise
        self.crashed += reached
        return reached

    def _account(self, run: "_Run", plan: _Plan, error: BaseException) -> str:
        return (
            f"after {' and '.join(run.story) or 'no crash'}: {error!r:.1000}\n"
            f"The scenario had noted {run.notes!r:.1000}\n"
            f"To repeat this run alone, pass seed={self.seed}, only={str(plan)!r}"
        )


class _Run(Instrument):
    """One life of a store. It counts the scheduler's steps, to end a wait that goes in circles."""

    def __init__(self, trials: _Trials, plan: _Plan | None) -> None:
        self._trials = trials
        self._plan = plan
        self._waiting = trio.CancelScope()
        self.steps = 0
        self.story: list[str] = []
        self.notes: list[Any] = []

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        self.steps += 1
        if self.steps > self._trials.steps_max:
            self._waiting.cancel()

    def start(self) -> bool:
        __tracebackhide__ = True
        seed, call = self._trials.seed, self._plan.call if self._plan else 0
        with TemporaryDirectory(prefix="perdure-") as folder:
            # Each call gets a tear of its own, and every run the same order of events.
            disk = SimulatedDisk(folder, seed=hash((seed, call)))
            return simulate(partial(self._live, disk), seed=seed, instruments=[self])

    async def _live(self, disk: SimulatedDisk) -> bool:
        trials, plan = self._trials, self._plan
        async with disk.open_runtime(**trials.options) as runtime:
            if trials.setup is not None:
                await self._finish("setup", trials.setup(runtime))
            if plan is not None:
                disk.crash(plan.how, after=plan.call)
            await self._finish("scenario", trials.scenario(runtime, self.notes))
        if plan is not None:
            if not disk.crashed:
                return False
            self.story.append(f"a {plan.how} {_moment(disk, plan.call)} of the scenario")
            if plan.again is not None:
                if not await self._crash_recovery(disk, plan.how, plan.again):
                    return False
                self.story.append(f"another {_moment(disk, plan.again)} of the recovery")
        async with disk.open_runtime(**trials.options) as runtime:
            if await self._finish("check", trials.check(runtime, self.notes)) is False:
                raise AssertionError("the check returned False")
        return True

    async def _crash_recovery(self, disk: SimulatedDisk, how: Crash, after: int) -> bool:
        disk.crash(how, after=after)
        with suppress(StoreUnavailable):
            async with disk.open_runtime(**self._trials.options):
                disk.heal()
        return disk.crashed

    async def _finish(self, name: str, called: object) -> object:
        if not isawaitable(called):
            raise Invalid(f"{name} must be an async function")
        with trio.move_on_after(_FOR_EVER_S) as self._waiting:
            return await called
        raise AssertionError(f"the {name} waits for something that never happens")


def _moment(disk: SimulatedDisk, calls: int) -> str:
    return f"at call {calls} (the last was {disk.calls[-1]!r})"
