"""Turns whose worker is on another node than their agent.

A node's workers take its own agents' turns. Of a kind for which it has no behavior, it lends the
turns to the workers of other nodes.
"""

from __future__ import annotations

import random
from functools import partial
from typing import TYPE_CHECKING, Any

import trio
from cachetools import LRUCache

from perdure.actors.agents.agent import CRASHED
from perdure.actors.core.checks import NUMBER_MAX
from perdure.actors.core.mail import Call
from perdure.actors.core.operation import Forward, Operation, step
from perdure.actors.scheduling.context import SchedulingContext
from perdure.actors.turns.claim import Claim, Open
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.release import Release
from perdure.actors.turns.working import Renew
from perdure.persist.errors import Invalid, OutcomeUnknown, StoreUnavailable

if TYPE_CHECKING:
    from perdure.actors.cluster.node import ClusterNode

_TOKENS_KEPT = 10_000


@step("claim", writes=True)
class Borrow(Claim, Operation[Claimed | None]):
    """A claim for some kinds, among one node's agents. It does not wait."""

    def arrive(self, node: SchedulingContext, call: Call) -> None:
        token = self.lease or node.new_token()
        call.undo = partial(node.leases.give_back, token)
        lease = node.leases.by_token.get(token)
        if lease is None and not node.scheduler.closed:
            lease = node.scheduler.find(self.kinds, self.rules, token)
        if lease is None:
            call.release()
        else:
            call.op = Open(lease.agent, token, self, 0)
            node.deliver(call)


@step("renew")
class RenewHere(Renew, Operation[list[str]]):
    """Among one node's leases."""


class RemoteTurns:
    def __init__(self, node: ClusterNode) -> None:
        self._node = node
        # The leases that last as long as the node that has borrowed them.
        self._lent: dict[str, int] = {}
        # Where a claim with a token of its own was sent, which is where its repeat must go.
        self._borrowed: LRUCache[str, int] = LRUCache(_TOKENS_KEPT)

    def claim(self, call: Call, claim: Claim) -> bool:
        """Whether the call is taken care of. If not, it is for this node's scheduler."""
        node = self._node
        if node.scheduler.closed or claim.lease in node.leases.by_token or not node.gossip.peers:
            return False
        try:
            claim.check()
        except Invalid as error:
            call.fail(error)
            return True
        own = sum(map(node.scheduler.count_offers, claim.kinds))
        if claim.timeout == 0 and call.deadline is None and not own:
            # It will not wait for news from the other nodes, so it must ask for that first.
            node.start_timeout(call)
            node.attend(call, partial(self._look_around, claim))
            return True
        peer = self._borrowed.get(claim.lease) if claim.lease else None
        if peer is None and (peers_offering := node.gossip.peers_offering(claim.kinds)):
            weights = [own, *(count for _, _, count in peers_offering)]
            if chosen := random.choices([None, *peers_offering], weights)[0]:
                peer, kind, _ = chosen
                node.gossip.count_out(peer, kind)
        if peer is not None:
            self._borrow(call, claim, peer)
        return peer is not None

    async def _look_around(self, claim: Claim) -> Forward:
        await self._node.gossip.refresh_briefly()
        return Forward(claim)

    def _borrow(self, call: Call, claim: Claim, peer: int) -> None:
        node, seen = self._node, self._node.gossip.updates

        def answered(claimed: Claimed | None, error: Exception | None) -> None:
            if claimed is not None and claimed.others_wait:
                node.gossip.count_in(peer, claimed.kind)
            if claimed or not isinstance(error, StoreUnavailable | OutcomeUnknown | None):
                self.conclude(call, claimed, error, wrote_here=call.wrote is not None)
                return
            self._borrowed.pop(claim.lease or "", None)
            node.gossip.note_drained(peer, claim.kinds, seen)
            if not call.done:
                call.on_abandon = None
                node.deliver(call)

        node.start_timeout(call)
        if claim.lease is not None:
            self._borrowed[claim.lease] = peer
        outgoing = node.rpc.ask(peer, Borrow(**vars(claim)), answered)
        call.on_abandon = partial(node.rpc.abandon, outgoing)

    def conclude(
        self, call: Call, value: Any, error: Exception | None, *, wrote_here: bool
    ) -> None:
        """Pass another node's answer on. A lease in it goes back if the caller has gone."""
        if isinstance(value, Claimed):
            call.undo = partial(self._release, value.agent, value.lease, None)
            if call.done:
                call.undo()
        if call.done:
            return
        call.value, call.error = value, error
        if wrote_here:
            self._node.store.newest.then(call.release)
        else:
            call.release()

    def _release(self, agent: str, token: str, error: str | None) -> None:
        self._node.deliver(Call(Release(agent, token, error), lambda _: None))

    def note(self, peer: int, answer: object) -> None:
        if isinstance(answer, Claimed) and answer.lease_time >= NUMBER_MAX:
            self._lent[answer.lease] = peer

    def recall(self, peer: int) -> None:
        """End the turns of a node that is gone."""
        self.tidy()
        for token in [token for token, borrower in self._lent.items() if borrower == peer]:
            self._release(self._node.leases.by_token[token].agent, token, CRASHED)

    def tidy(self) -> None:
        held = self._node.leases.by_token
        self._lent = {token: peer for token, peer in self._lent.items() if token in held}

    def renew(self, call: Call, renew: Renew) -> bool:
        """A token does not say where its lease is, so all nodes are asked."""
        if self._node.leases.by_token.keys() >= set(renew.leases):
            return False
        # Noted now, since a change of shards forgets the digests for a moment.
        peers = list(self._node.gossip.peers)
        self._node.attend(call, partial(self._renew_everywhere, RenewHere(renew.leases), peers))
        return True

    async def _renew_everywhere(self, renew: RenewHere, peers: list[int]) -> list[str]:
        node = self._node
        lost = set(renew.leases)

        @trio.lowlevel.enable_ki_protection
        async def ask(peer: int | None) -> None:
            # A node that is leaving has given its leases back, and one that failed has lost them.
            try:
                lost.intersection_update(await node.ask(peer, renew))
            except (StoreUnavailable, OutcomeUnknown):
                return

        async with trio.open_nursery() as nursery:
            for peer in (None, *peers):
                nursery.start_soon(ask, peer)
        return [token for token in renew.leases if token in lost]
