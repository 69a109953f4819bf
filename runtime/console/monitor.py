"""The runtime's health and totals, cheap enough to be asked for every few seconds."""

import asyncio
import time
from dataclasses import dataclass

from perdure.actors.agents.agent import PROFILES
from perdure.actors.census import count_dead_letters, measure_depths
from perdure.actors.core.operation import Operation, step
from perdure.admin.status import cluster_of
from perdure.engine import Engine
from perdure.links.link import Running
from perdure.persist.postgres.roster import Member

DEEPEST = 5

# A count that took long is reused, so that counting takes at most this share of the time.
_COUNTING_SHARE_MAX = 0.05


@dataclass(frozen=True, kw_only=True)
class Health:
    state: str
    reason: str | None
    durable: bool
    location: str
    backend: str
    behaviors: list[str]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Totals:
    at: float
    agents: int
    messages: int
    tasks: int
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
        depths = await measure_depths(engine.backend, engine.processes)
        return Totals(
            at=time.time(),
            agents=await engine.backend.count(PROFILES),
            messages=depths.messages.total(),
            tasks=depths.tasks.total(),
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
        self._counting = asyncio.Lock()
        self._totals: Totals | None = None
        self._good_until = 0.0

    def health(self) -> Health:
        """Read with no call, so that it is known while calls fail."""
        engine, opened = self._engine, self._engine.opened
        outage = engine.outage if engine.node is None else None
        return Health(
            state="recovering" if outage else "degraded" if opened.degraded else "ok",
            reason=outage or opened.degraded,
            durable=engine.durable,
            location=opened.location,
            backend=engine.backend.kind,
            behaviors=engine.behaviors,
            warnings=opened.warnings + engine.skill_warnings,
        )

    def nodes(self) -> list[tuple[Member, bool]]:
        """As of this node's last renewal, each with whether it is this one."""
        if (cluster := cluster_of(self._engine)) is None:
            return []
        return [(member, member.id == cluster.lease.id) for member in cluster.lease.roster]

    async def sample(self) -> Sample:
        return await self._link.call(_TakeSample())

    async def totals(self) -> Totals:
        async with self._counting:
            began = time.monotonic()
            if self._totals is None or began >= self._good_until:
                self._totals = await self._link.call(_Count())
                self._good_until = began + (time.monotonic() - began) / _COUNTING_SHARE_MAX
            return self._totals
