"""What each node shows the others: work that only they can do, and receivers that are full.

Every node keeps one call waiting at each other, which returns when the digest has changed. A digest
is a hint, so one that is out of date costs a wasted question or a second's delay.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, ClassVar, cast

import trio

from perdure.actors.core.mail import Call
from perdure.actors.core.operation import Operation, step
from perdure.actors.core.records import TaskPriority
from perdure.actors.scheduling.backlog import Backlog, Members
from perdure.persist.errors import Error

if TYPE_CHECKING:
    from perdure.actors.cluster.node import ClusterNode
    from perdure.actors.node import Node

# Between two looks at one digest, so that a busy queue does not keep both nodes talking.
_REST_S = 0.005
_RETRY_S = 0.05
_BRIEF_S = 1


@dataclass
class SharedQueue:
    queue: str
    waiting: int
    priority: TaskPriority
    since: float
    # The members on other nodes, with their kinds. Left out for one who knows their stamp.
    stamp: int
    members: dict[str, str] | None


@dataclass
class Digest:
    version: int
    # How many agents and queues have work, of each kind for which the node has no behavior.
    offers: dict[str, int]
    queues: list[SharedQueue]
    # The actors at which letters wait for room, each as its table and name. Released nodes send
    # the field under this name.
    jammed: list[tuple[str, str]]


@step("status")
class Look(Operation[Digest]):
    scheduled: ClassVar[bool] = True

    seen: int | None
    stamps: dict[str, int]
    # The asking node, if it is to be told of each change that is committed.
    listener: int | None

    def arrive(self, node: Node, call: Call) -> None:
        cast("ClusterNode", node).gossip.show(self, call)


@dataclass
class _View:
    """Of one other node."""

    following: trio.CancelScope = field(default_factory=trio.CancelScope)
    digest: Digest = field(default_factory=lambda: Digest(-1, {}, [], []))
    backlogs: dict[str, Backlog] = field(default_factory=dict)
    stamps: dict[str, int] = field(default_factory=dict)


class Gossip:
    def __init__(self, node: ClusterNode) -> None:
        # The other nodes that hold shards.
        self.peers: dict[int, _View] = {}
        self.updates = 0
        self._node = node
        self._version = 0
        # Whether another node may have been shown a digest that is not empty.
        self._has_told = False
        self._looking: dict[Call, None] = {}

    def changed(self) -> None:
        self._version += 1
        while self._looking:
            # By the bus, so that the change under way is complete by then.
            self._node.bus.carry(self._looking.popitem()[0])

    def tick(self) -> None:
        """Repeat what there is to tell, which mends any stale view. Idle nodes say nothing."""
        scheduler = self._node.scheduler
        has_news = bool(scheduler.shared or self._node.bus.blocked or scheduler.unhosted_offers())
        if has_news or self._has_told:
            self.changed()
        self._has_told = has_news

    def show(self, look: Look, call: Call) -> None:
        node = self._node
        if look.listener is not None:
            node.feed.add_listener(look.listener)
        if look.seen == self._version:
            self._looking[call] = None
            call.on_abandon = partial(self._looking.pop, call, None)
            return
        queues = []
        for name, backlog in node.scheduler.shared.items():
            stamp = backlog.members.stamp
            members = None if look.stamps.get(name) == stamp else backlog.members.elsewhere
            queues.append(
                SharedQueue(name, backlog.waiting, backlog.priority, backlog.since, stamp, members)
            )
        full = [(to[0].table, to[1]) for to in node.bus.blocked if to]
        call.value = Digest(self._version, node.scheduler.unhosted_offers(), queues, full)
        self._has_told |= bool(call.value.offers or queues or full)
        call.release()

    def follow(self, peers: set[int]) -> None:
        for peer in self.peers.keys() - peers:
            view = self.peers.pop(peer)
            view.following.cancel()
            self._update_backlogs(view, [])
            if view.digest.jammed:
                self._node.announce_room()
        for peer in peers - self.peers.keys():
            self.peers[peer] = _View()
            self._follow_anew(peer)

    def ask_anew(self) -> None:
        """An idle node keeps a look for ever, and so would not hear that this one now listens."""
        for peer in self.peers:
            self._follow_anew(peer)

    def _follow_anew(self, peer: int) -> None:
        view = self.peers[peer]
        view.following.cancel()
        view.following = trio.CancelScope()
        self._node.start_soon(partial(self._follow, peer, view, view.following))

    @trio.lowlevel.enable_ki_protection
    async def _follow(self, peer: int, view: _View, following: trio.CancelScope) -> None:
        with following:
            while True:
                try:
                    await self._look(peer, view, view.digest.version)
                except Error:
                    await trio.sleep(_RETRY_S)
                await trio.sleep(_REST_S)

    async def refresh(self) -> None:
        async with trio.open_nursery() as nursery:
            for peer, view in self.peers.items():
                nursery.start_soon(self._look, peer, view, None)

    async def refresh_briefly(self) -> None:
        with trio.move_on_after(_BRIEF_S), suppress(Error, ExceptionGroup):
            await self.refresh()

    @trio.lowlevel.enable_ki_protection
    async def _look(self, peer: int, view: _View, seen: int | None) -> None:
        node = self._node
        look = Look(seen, view.stamps, node.lease.id if node.feed.listening else None)
        digest: Digest = await node.ask(peer, look)
        if digest.version < view.digest.version or self.peers.get(peer) is not view:
            return
        former, view.digest = view.digest, digest
        self.updates += 1
        self._update_backlogs(view, digest.queues)
        for kind, count in list(digest.offers.items()):
            self._send_workers(kind, count)
        if set(former.jammed) - set(digest.jammed):
            node.announce_room()

    def _send_workers(self, kind: str, count: int) -> None:
        for call in self._node.scheduler.dismiss(kind, count):
            self._node.alarms.clear(call)
            self._node.deliver(call)

    def _update_backlogs(self, view: _View, queues: list[SharedQueue]) -> None:
        node = self._node
        listed = {shared.queue for shared in queues}
        for name, backlog in view.backlogs.items():
            if backlog.waiting and name not in listed:
                self._empty(backlog)
        for shared in queues:
            if node.owns(shared.queue):
                continue
            backlog = view.backlogs.setdefault(shared.queue, Backlog(shared.queue))
            if shared.members is not None:
                backlog.members, view.stamps[shared.queue] = Members(), shared.stamp
                for agent, kind in shared.members.items():
                    if node.owns(agent):
                        backlog.members.add(agent, kind)
            backlog.waiting, backlog.priority, backlog.since = (
                shared.waiting,
                shared.priority,
                shared.since,
            )
            node.scheduler.update_backlog(backlog)

    def _empty(self, backlog: Backlog) -> None:
        backlog.waiting = 0
        if self._node.scheduler.backlogs.get(backlog.queue) is backlog:
            self._node.scheduler.update_backlog(backlog)

    def note_empty(self, queue: str, updates: int) -> None:
        """A queue had nothing. A digest that has come since the asking may know better."""
        if updates == self.updates:
            for view in self.peers.values():
                if queue in view.backlogs:
                    self._empty(view.backlogs[queue])

    def note_drained(self, peer: int, kinds: Iterable[str], updates: int) -> None:
        if updates == self.updates and (view := self.peers.get(peer)):
            for kind in kinds:
                view.digest.offers.pop(kind, None)

    def peers_offering(self, kinds: Iterable[str]) -> list[tuple[int, str, int]]:
        return [
            (peer, kind, count)
            for peer, view in self.peers.items()
            for kind in kinds
            if (count := view.digest.offers.get(kind))
        ]

    def count_out(self, peer: int, kind: str) -> None:
        self.peers[peer].digest.offers[kind] -= 1

    def count_in(self, peer: int, kind: str) -> None:
        """A queue is one offer, however many tasks it has, so each loan may call for two more."""
        if view := self.peers.get(peer):
            view.digest.offers[kind] = view.digest.offers.get(kind, 0) + 2
            self._send_workers(kind, 2)

    def full_receivers(self) -> set[tuple[str, str]]:
        return {receiver for view in self.peers.values() for receiver in view.digest.jammed}
