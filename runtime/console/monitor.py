"""The runtime's health and totals, cheap enough to be asked for every second."""

import asyncio
import time
from dataclasses import dataclass

from perdure.actors.census import count_dead_letters
from perdure.actors.core.operation import Operation, step
from perdure.actors.waits.parked import APPROVALS, PARKED
from perdure.admin.status import cluster_of, survey
from perdure.engine import Engine
from perdure.links.link import Running
from perdure.persist.postgres.roster import Member

DEEPEST = 5

# A count that took long is reused, so that counting takes at most this share of the time.
_COUNTING_SHARE_MAX = 0.1
# Under load a count is slow for waiting its turn, which is no reason to let the figures stand.
_REUSE_S_AN_AGENT = 0.0002
# No screen waits for a count that takes longer, once there is an earlier one.
_PATIENCE_S = 0.25


@dataclass(frozen=True, kw_only=True)
class Health:
    state: str
    reason: str | None
    durable: bool
    location: str
    backend: str
    behaviors: list[str]


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Counted as `perdure status` counts."""

    at: float
    agents: int
    messages: int
    tasks: int
    parked: int
    approvals: int
    warnings: list[str]
    failing: list[tuple[str, int]]
    deepest_inboxes: list[tuple[str, int]]
    deepest_queues: list[tuple[str, int]]


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Turns, commits and their time count from the start of the process."""

    at: float
    turns: int
    open_turns: int
    commits: int
    failed_commits: int
    sync_s: float
    dead_letters: int


@step("status")
class _Count(Operation[Totals]):
    async def perform(self, engine: Engine) -> Totals:
        status, depths = await survey(engine)
        return Totals(
            at=time.time(),
            agents=status.agents,
            messages=status.messages_waiting,
            tasks=status.tasks_waiting,
            parked=await engine.backend.count(PARKED),
            approvals=await engine.backend.count(APPROVALS),
            warnings=status.warnings,
            failing=depths.failing.most_common(DEEPEST),
            deepest_inboxes=depths.messages.most_common(DEEPEST),
            deepest_queues=depths.tasks.most_common(DEEPEST),
        )


@step("status")
class _TakeSample(Operation[Sample]):
    async def perform(self, engine: Engine) -> Sample:
        meters, node = engine.meters, engine.node
        return Sample(
            at=time.time(),
            turns=meters.turns["committed"],
            open_turns=len(node.leases.by_agent) if node else 0,
            commits=meters.commits,
            failed_commits=meters.failed_commits,
            sync_s=meters.sync_seconds.total,
            dead_letters=await count_dead_letters(engine.backend),
        )


class Monitor:
    def __init__(self, running: Running) -> None:
        self._engine, self._link = running.engine, running.link
        self._counting: asyncio.Task[Totals] | None = None
        self._totals: Totals | None = None
        self._good_until = self._took_s = 0.0

    def health(self) -> Health:
        """Read with no call, so that it is known while calls fail."""
        engine, opened = self._engine, self._engine.opened
        outage = (engine.outage if engine.node is None else None) or engine.shortage.reason
        return Health(
            state="recovering" if outage else "degraded" if opened.degraded else "ok",
            reason=outage or opened.degraded,
            durable=engine.durable,
            location=opened.location,
            backend=engine.backend.kind,
            behaviors=engine.behaviors,
        )

    def nodes(self) -> list[tuple[Member, bool]]:
        """As of this node's last renewal, each with whether it is this one."""
        if (cluster := cluster_of(self._engine)) is None:
            return []
        return [(member, member.id == cluster.lease.id) for member in cluster.lease.roster]

    async def sample(self) -> Sample:
        return await self._link.call(_TakeSample())

    async def totals(self) -> Totals:
        if self._totals is not None and time.monotonic() < self._good_until:
            return self._totals
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(self._count())
            # Nobody may be left to hear of its failure, and the next screen counts again.
            self._counting.add_done_callback(lambda task: task.cancelled() or task.exception())
        if self._totals is not None and self._took_s > _PATIENCE_S:
            return self._totals
        return await asyncio.shield(self._counting)

    async def _count(self) -> Totals:
        began = time.monotonic()
        self._totals = await self._link.call(_Count())
        self._took_s = time.monotonic() - began
        reuse_s = min(self._took_s / _COUNTING_SHARE_MAX, self._totals.agents * _REUSE_S_AN_AGENT)
        self._good_until = began + reuse_s
        return self._totals
