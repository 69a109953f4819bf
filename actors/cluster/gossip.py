"""What each node shows the others: work that only they can do, and receivers that are jammed.

Every node keeps one call waiting at each other, which returns when the board has changed. A board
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
from perdure.actors.core.operation import Address, Operation, step
from perdure.actors.core.records import TaskPriority
from perdure.actors.scheduling.backlog import Members, Stock
from perdure.persist.errors import Error

if TYPE_CHECKING:
    from perdure.actors.cluster.node import ClusterNode
    from perdure.actors.node import Node

# Between two looks at one board, so that a busy queue does not keep both nodes talking.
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
class Board:
    version: int
    # How many agents and queues have work, of each kind for which the node has no behavior.
    offers: dict[str, int]
    queues: list[SharedQueue]
    # The actors at which letters wait for room, each as its table and name.
    jammed: list[tuple[str, str]]


@step("status")
class Look(Operation[Board]):
    scheduled: ClassVar[bool] = True

    seen: int | None
    stamps: dict[str, int]
    # The asking node, if it is to be told of each change that is committed.
    listener: int | None

    def arrive(self, node: Node, call: Call) -> None:
        cast("ClusterNode", node).boards.show(self, call)


@dataclass
class _View:
    """Of one other node."""

    following: trio.CancelScope = field(default_factory=trio.CancelScope)
    board: Board = field(default_factory=lambda: Board(-1, {}, [], []))
    stocks: dict[str, Stock] = field(default_factory=dict)
    stamps: dict[str, int] = field(default_factory=dict)


class Boards:
    def __init__(self, node: ClusterNode) -> None:
        # The other nodes that hold shards.
        self.peers: dict[int, _View] = {}
        self.updates = 0
        self._node = node
        self._version = 0
        self._looking: dict[Call, None] = {}

    def changed(self) -> None:
        self._version += 1
        while self._looking:
            # By the bus, so that the change under way is complete by then.
            self._node.bus.carry(self._looking.popitem()[0])

    def show(self, look: Look, call: Call) -> None:
        node = self._node
        if look.listener is not None:
            node.feed.add_listener(look.listener)
        if look.seen == self._version:
            self._looking[call] = None
            call.on_abandon = partial(self._looking.pop, call, None)
            return
        queues = []
        for name, stock in node.scheduler.shared.items():
            stamp = stock.members.stamp
            members = None if look.stamps.get(name) == stamp else stock.members.elsewhere
            queues.append(
                SharedQueue(name, stock.waiting, stock.priority, stock.since, stamp, members)
            )
        waiting = (actor.address for actor in node.waiting_for_room)
        jammed = [(to[0].table, to[1]) for to in waiting if to in node.bus.in_transit]
        call.value = Board(self._version, node.scheduler.unstaffed_offers(), queues, jammed)
        call.release()

    def follow(self, peers: set[int]) -> None:
        for peer in self.peers.keys() - peers:
            view = self.peers.pop(peer)
            view.following.cancel()
            self._take_stock(view, [])
            if view.board.jammed:
                self._node.announce_room()
        for peer in peers - self.peers.keys():
            self.peers[peer] = view = _View()
            self._node.start_soon(partial(self._follow, peer, view))

    @trio.lowlevel.enable_ki_protection
    async def _follow(self, peer: int, view: _View) -> None:
        with view.following:
            while True:
                try:
                    await self._look(peer, view, view.board.version)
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
        board: Board = await node.ask(peer, look)
        if board.version < view.board.version or self.peers.get(peer) is not view:
            return
        former, view.board = view.board, board
        self.updates += 1
        self._take_stock(view, board.queues)
        for kind, count in list(board.offers.items()):
            self._send_workers(kind, count)
        if board.jammed:
            node.jammed = True
        if set(former.jammed) - set(board.jammed):
            node.announce_room()

    def _send_workers(self, kind: str, count: int) -> None:
        for call in self._node.scheduler.dismiss(kind, count):
            self._node.alarms.clear(call)
            self._node.deliver(call)

    def _take_stock(self, view: _View, queues: list[SharedQueue]) -> None:
        node = self._node
        listed = {shared.queue for shared in queues}
        for name, stock in view.stocks.items():
            if stock.waiting and name not in listed:
                self._empty(stock)
        for shared in queues:
            if node.owns(shared.queue):
                continue
            stock = view.stocks.setdefault(shared.queue, Stock(shared.queue))
            if shared.members is not None:
                stock.members, view.stamps[shared.queue] = Members(), shared.stamp
                for agent, kind in shared.members.items():
                    if node.owns(agent):
                        stock.members.add(agent, kind)
            stock.waiting, stock.priority, stock.since = (
                shared.waiting,
                shared.priority,
                shared.since,
            )
            node.scheduler.restock(stock)

    def _empty(self, stock: Stock) -> None:
        stock.waiting = 0
        if self._node.scheduler.stocks.get(stock.queue) is stock:
            self._node.scheduler.restock(stock)

    def note_empty(self, queue: str, updates: int) -> None:
        """A queue had nothing. A board that has come since the asking may know better."""
        if updates == self.updates:
            for view in self.peers.values():
                if queue in view.stocks:
                    self._empty(view.stocks[queue])

    def note_drained(self, peer: int, kinds: Iterable[str], updates: int) -> None:
        if updates == self.updates and (view := self.peers.get(peer)):
            for kind in kinds:
                view.board.offers.pop(kind, None)

    def lenders(self, kinds: Iterable[str]) -> list[tuple[int, str, int]]:
        return [
            (peer, kind, count)
            for peer, view in self.peers.items()
            for kind in kinds
            if (count := view.board.offers.get(kind))
        ]

    def count_out(self, peer: int, kind: str) -> None:
        self.peers[peer].board.offers[kind] -= 1

    def count_in(self, peer: int, kind: str) -> None:
        """A queue is one offer, however many tasks it has, so each loan may call for two more."""
        if view := self.peers.get(peer):
            view.board.offers[kind] = view.board.offers.get(kind, 0) + 2
            self._send_workers(kind, 2)

    def is_jammed(self, receiver: Address | None) -> bool:
        name = receiver and (receiver[0].table, receiver[1])
        return any(name in view.board.jammed for view in self.peers.values())
