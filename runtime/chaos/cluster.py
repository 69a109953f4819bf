"""Several nodes on one database, through one fault after another.

After each fault, every node must acknowledge work again. After each round of all the faults, the
nodes are killed, and the store is checked against what they have acknowledged.
"""

import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from random import Random

import anyio

from perdure.chaos.acks import read_acks
from perdure.chaos.app import Subject
from perdure.chaos.campaign import Report
from perdure.chaos.checking import judge
from perdure.chaos.children import Child, Tell, child_running
from perdure.chaos.nodes import FREEZE, run_node
from perdure.chaos.postgres import ScratchPostgres, scratch_postgres
from perdure.chaos.violations import Violation, require

FAULTS = ("node-killed", "node-frozen", "node-added", "node-left", "database-crashed")

_TRAP_S = 0.3
_POLL_S = 0.02


@dataclass(frozen=True)
class _Node:
    child: Child
    acks: Path
    alive: ExitStack


@dataclass(frozen=True, kw_only=True)
class ClusterCampaign:
    spec: str
    nodes: int
    kills: int
    seed: int
    lifetime_s: float
    timeout_s: float

    def run(self, on_fault: Callable[[Report], object]) -> Report:
        report, started = Report(seed=self.seed, backend="postgresql"), time.monotonic()
        chance = Random(self.seed)
        with scratch_postgres() as server:
            while report.kills < self.kills and report.violation is None:
                folder = Path(tempfile.mkdtemp(prefix="perdure-chaos-")).resolve()
                url = f"{server.url}&schema=round_{report.kills}"
                subject = Subject(self.spec, folder / "state.json", folder / "acks", url=url)
                try:
                    _Round(self, server, subject, chance).run(report, on_fault)
                except Violation as violation:
                    report.violation, report.kept = str(violation), str(folder)
                    report.lost, report.duplicated = violation.lost, violation.duplicated
                finally:
                    if report.kept is None:
                        shutil.rmtree(folder)
        report.seconds = round(time.monotonic() - started, 1)
        return report


class _Round:
    def __init__(
        self, campaign: ClusterCampaign, server: ScratchPostgres, subject: Subject, chance: Random
    ) -> None:
        self._campaign = campaign
        self._server = server
        self._subject = subject
        self._chance = chance
        self._folder = subject.acks.parent
        self._output = self._folder / "output.log"
        self._numbers = count(1)
        self._nodes: list[_Node] = []

    def run(self, report: Report, on_fault: Callable[[Report], object]) -> None:
        campaign, before = self._campaign, report.acknowledged
        faults = self._chance.sample(FAULTS, len(FAULTS))[: campaign.kills - report.kills]
        try:
            for _ in range(campaign.nodes):
                self._add()
            self._await_work(self._nodes, "start")
            for fault in faults:
                time.sleep(self._chance.uniform(0, campaign.lifetime_s))
                report.kills, report.last_point = report.kills + 1, fault
                report.points[fault] += 1
                self._strike(fault)
                self._await_work(self._nodes, "recover")
                report.acknowledged = before + len(self._acknowledged())
                on_fault(report)
        finally:
            while self._nodes:
                self._nodes.pop().alive.close()
            report.acknowledged = before + len(self._acknowledged())
        with child_running(self._check, self._output) as child:
            ended = child.listen(2 * campaign.timeout_s) is not None
            require(ended, f"the check had not ended after {2 * campaign.timeout_s:g} s")

    def _add(self) -> None:
        acks, alive = self._folder / f"acks-{next(self._numbers)}", ExitStack()
        acks.touch()
        job = partial(run_node, replace(self._subject, acks=acks), self._chance.getrandbits(64))
        self._nodes.append(
            _Node(alive.enter_context(child_running(job, self._output)), acks, alive)
        )

    def _strike(self, fault: str) -> None:
        victim = self._chance.choice(self._nodes)
        others = [node for node in self._nodes if node is not victim]
        match fault:
            case "node-added":
                self._add()
            case "database-crashed":
                self._server.crash()
                self._server.start()
            case "node-frozen":
                self._freeze(victim, others)
            case _:
                if fault == "node-left":
                    victim.child.signal(signal.SIGTERM)
                    left = victim.child.listen(self._campaign.timeout_s) is not None
                    require(left, "a node did not exit at SIGTERM")
                victim.alive.close()
                self._nodes = others
                self._await_work(others, "take over")
                while len(self._nodes) < self._campaign.nodes:
                    self._add()

    def _freeze(self, victim: _Node, others: list[_Node]) -> None:
        victim.child.signal(FREEZE)
        time.sleep(_TRAP_S)
        victim.child.signal(signal.SIGSTOP)
        time.sleep(self._subject.settings.node_lease)
        # Twice, since the first acknowledgements may owe nothing to the frozen node's shards.
        for _ in range(2):
            self._await_work(others, "take over")
            time.sleep(_TRAP_S)
        victim.child.signal(signal.SIGCONT)

    def _await_work(self, nodes: list[_Node], what: str) -> None:
        timeout_s = self._campaign.timeout_s
        sizes, deadline = [node.acks.stat().st_size for node in nodes], time.monotonic() + timeout_s
        for node, size in zip(nodes, sizes, strict=True):
            while node.acks.stat().st_size == size:
                node.child.listen(_POLL_S)
                require(time.monotonic() < deadline, f"a node did not {what} in {timeout_s:g} s")

    def _acknowledged(self) -> list[object]:
        return [value for acks in sorted(self._folder.glob("acks-*")) for value in read_acks(acks)]

    def _check(self, tell: Tell) -> None:
        async def check() -> None:
            async with subject.open() as rt:
                await rt.backup(subject.store)
            await judge(subject, self._acknowledged(), self._campaign.timeout_s)

        subject = self._subject
        try:
            anyio.run(check, backend=subject.app.loop)
        except Exception as error:
            tell(Violation.from_error("the check", error))
        else:
            tell("sound")
