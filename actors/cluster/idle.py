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
class Lull:
    token: int
    shards: int
    behaviors: list[str]
    turns: int
    crossings: int


@step("wait_idle")
class Settle(Operation[Lull]):
    scheduled: ClassVar[bool] = True

    kinds: Sequence[str]
    # Whether the node has looked at the others' boards for it.
    informed: bool = False

    def arrive(self, any_node: Node, call: Call) -> None:
        node = cast("ClusterNode", any_node)
        if not self.informed:
            node.attend(call, partial(self._inform, node))
        elif not hold_while_busy(node, call, self.kinds):
            turns = sum(node.scheduler.turns_ended.get(kind, 0) for kind in self.kinds)
            lull = Lull(
                node.lease.token, len(node.shards), node.behaviors, turns, node.bus.crossings
            )
            node.answer(call, lull)

    async def _inform(self, node: ClusterNode) -> Lull:
        await node.boards.refresh()
        return await node.ask(None, Settle(self.kinds, informed=True))


async def wait_idle(node: ClusterNode, asked: Sequence[str]) -> bool:
    """The kinds for which any node has a behavior count too."""
    kinds, former, waves = set(asked), None, 0
    while True:
        lulls = await _wave(node, sorted(kinds))
        known = len(kinds)
        kinds.update(*(lull.behaviors for lull in lulls))
        if sum(lull.shards for lull in lulls) != SHARDS:
            former = None
            await trio.sleep(_RETRY_S)
            continue
        if len(kinds) > known:
            former = None
            continue
        no_turn = former is not None and _turns(former) == _turns(lulls)
        waves = waves + 1 if no_turn else 0
        if lulls == former or waves == _WAVES_WITHOUT_A_TURN:
            return True
        former = lulls


def _turns(lulls: list[Lull]) -> list[tuple[int, int]]:
    return [(lull.token, lull.turns) for lull in lulls]


async def _wave(node: ClusterNode, kinds: list[str]) -> list[Lull]:
    """This node too is asked by mail, which brings in the letters that wait for it."""
    lulls: list[Lull] = []

    @trio.lowlevel.enable_ki_protection
    async def ask(peer: int) -> None:
        lulls.append(await node.ask(peer, Settle(kinds)))

    try:
        async with trio.open_nursery() as nursery:
            for member in node.lease.roster:
                nursery.start_soon(ask, member.id)
    except* Error:
        lulls.clear()
    return sorted(lulls, key=lambda lull: lull.token)
