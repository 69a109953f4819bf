"""Kills and checks, one store after another, until the count is reached or something is wrong."""

import gc
import importlib
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from perdure.chaos import dal
from perdure.chaos.app import BUILT_IN, Subject, load_app
from perdure.chaos.checking import check
from perdure.chaos.children import Tell, child_running
from perdure.chaos.killing import live_and_kill
from perdure.chaos.plans import Plan, plan_stores
from perdure.chaos.violations import Violation, require
from perdure.persist.backend import Kind
from perdure.persist.local.location import DiskKind

_STORE_NAMES = {"file": "state.json", "sqlite": "state.db"}


@dataclass(kw_only=True)
class Report:
    seed: int
    backend: Kind
    kills: int = 0
    acknowledged: int = 0
    lost: int = 0
    duplicated: int = 0
    points: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    violation: str | None = None
    # The point of the kill before the violation, and the folder with the store that it left.
    last_point: str | None = None
    kept: str | None = None


@dataclass(frozen=True, kw_only=True)
class Campaign:
    spec: str
    backend: DiskKind
    kills: int
    seed: int
    lifetime_s: float
    timeout_s: float

    def run(self, on_kill: Callable[[Report], object]) -> Report:
        self._preload()
        report, started = Report(seed=self.seed, backend=self.backend), time.monotonic()
        migrating = self.spec == BUILT_IN
        stores = plan_stores(self.seed, self.backend, self.lifetime_s, migrating=migrating)
        while report.kills < self.kills and report.violation is None:
            folder = Path(tempfile.mkdtemp(prefix="perdure-chaos-")).resolve()
            try:
                self._wear_out(folder, next(stores)[: self.kills - report.kills], report, on_kill)
            except Violation as violation:
                report.violation, report.kept = str(violation), str(folder)
                report.lost, report.duplicated = violation.lost, violation.duplicated
            finally:
                if report.kept is None:
                    shutil.rmtree(folder)
        report.seconds = round(time.monotonic() - started, 1)
        return report

    def _preload(self) -> None:
        """What is imported here, no child has to import."""
        load_app(self.spec)
        for loop in ("asyncio", "trio"):
            importlib.import_module(f"anyio._backends._{loop}")
        importlib.import_module("perdure.actors.repair.row_types")
        gc.freeze()

    def _wear_out(
        self, folder: Path, plans: list[Plan], report: Report, on_kill: Callable[[Report], object]
    ) -> None:
        store, output = folder / _STORE_NAMES[self.backend], folder / "output.log"
        subject = Subject(self.spec, store, folder / "acks", self.backend)
        subject.acks.touch()
        if plans[0].from_dal:
            dal.leave_store(subject)
        before = report.acknowledged - _count_lines(subject.acks)
        for plan in plans:
            report.last_point = live_and_kill(subject, plan, output, self.timeout_s).value
            report.kills += 1
            report.points[report.last_point] += 1
            report.acknowledged = before + _count_lines(subject.acks)
            with child_running(partial(_check, subject, self.timeout_s), output) as child:
                # The check has the same limit on its wait for the behaviors, and then says more.
                patience_s = 2 * self.timeout_s
                ended = child.listen(patience_s) is not None
                require(ended, f"the check had not ended after {patience_s:g} s")
            on_kill(report)


def _check(subject: Subject, timeout_s: float, tell: Tell) -> None:
    # If this process is killed, its copy goes with the store's folder.
    tempfile.tempdir = str(subject.store.parent)
    tell(check(subject, timeout_s) or "sound")


def _count_lines(path: Path) -> int:
    return path.read_bytes().count(b"\n")
