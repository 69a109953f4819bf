"""`idle()` on several nodes: each is asked to answer once it is idle, in waves.

A node that has answered can be given work by one that has not. So the answer stands only once a
second wave finds that nothing has happened since the first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, cast

import trio

from perdure.actors.core.mail import Call
from perdure.actors.core.operation import Operation, step
from perdure.actors.turns.working import hold_while_busy
from perdure.persist.errors import Error
from perdure.persist.postgres.roster import SHARDS

if TYPE_CHECKING:
    from perdure.actors.cluster.node import ClusterNode
    from perdure.actors.node import Node

# Agents of other kinds may never stop sending. No chain of letters has so many without a turn.
_WAVES_WITHOUT_A_TURN = 5
_RETRY_S = 0.02


@dataclass(frozen=True)
class IdleReport:
    token: int
    shards: int
    behaviors: list[str]
    turns: int
    crossings: int


@step("wait_idle")
class Settle(Operation[IdleReport]):
    scheduled: ClassVar[bool] = True

    kinds: Sequence[str]
    # Whether the node has looked at the others' digests for it.
    informed: bool = False

    def arrive(self, any_node: Node, call: Call) -> None:
        node = cast("ClusterNode", any_node)
        if not self.informed:
            node.attend(call, partial(self._inform, node))
        elif not hold_while_busy(node, call, self.kinds):
            turns = sum(node.scheduler.turns_ended.get(kind, 0) for kind in self.kinds)
            report = IdleReport(
                node.lease.token, len(node.shards), node.behaviors, turns, node.bus.crossings
            )
            node.answer(call, report)

    async def _inform(self, node: ClusterNode) -> IdleReport:
        await node.gossip.refresh()
        return await node.ask(None, Settle(self.kinds, informed=True))


async def wait_idle(node: ClusterNode, asked: Sequence[str]) -> bool:
    """The kinds for which any node has a behavior count too."""
    kinds, former, waves = set(asked), None, 0
    while True:
        reports = await _wave(node, sorted(kinds))
        known = len(kinds)
        kinds.update(*(report.behaviors for report in reports))
        if sum(report.shards for report in reports) != SHARDS:
            former = None
            await trio.sleep(_RETRY_S)
            continue
        if len(kinds) > known:
            former = None
            continue
        no_turn = former is not None and _turns(former) == _turns(reports)
        waves = waves + 1 if no_turn else 0
        if reports == former or waves == _WAVES_WITHOUT_A_TURN:
            return True
        former = reports


def _turns(reports: list[IdleReport]) -> list[tuple[int, int]]:
    return [(report.token, report.turns) for report in reports]


async def _wave(node: ClusterNode, kinds: list[str]) -> list[IdleReport]:
    """This node too is asked by mail, which brings in the letters that wait for it."""
    reports: list[IdleReport] = []

    @trio.lowlevel.enable_ki_protection
    async def ask(peer: int) -> None:
        reports.append(await node.ask(peer, Settle(kinds)))

    try:
        async with trio.open_nursery() as nursery:
            for member in node.lease.roster:
                nursery.start_soon(ask, member.id)
    except* Error:
        reports.clear()
    return sorted(reports, key=lambda report: report.token)
