"""The live actors of one store, from a boot until a failed commit or the close."""

import random
from collections import OrderedDict
from collections.abc import Callable

import trio

from perdure.actors.actor import Actor
from perdure.actors.bus import MessageBus
from perdure.actors.clock import wall_clock
from perdure.actors.limits import Limits
from perdure.actors.machine import ROOM
from perdure.actors.mail import Mail
from perdure.actors.meters import Meters
from perdure.actors.operation import Address
from perdure.persist.backend import Backend
from perdure.persist.store import Store

# Past this many, idle actors are passivated without waiting for their time.
ACTIVE_MAX = 10_000


class Node:
    def __init__(
        self,
        backend: Backend,
        limits: Limits,
        meters: Meters,
        nursery: trio.Nursery,
        perform: Callable[[Mail], None],
    ) -> None:
        self.backend = backend
        self.limits = limits
        self.meters = meters
        self.now = wall_clock()
        self.store = Store(backend, more_coming=lambda: self.in_motion > 0, on_commit=meters.commit)
        self.bus = MessageBus(self)
        self.actors: OrderedDict[Address, Actor] = OrderedDict()
        # How much mail is in mailboxes or being handled. Mail that is set aside does not count.
        self.in_motion = 0
        self.waiting_for_room: dict[Actor, None] = {}
        self._nursery = nursery
        self._perform = perform
        self._random = random.Random()
        self._sweeping = False

    async def boot(self) -> None:
        self._nursery.start_soon(self.store.run, name="persistence")
        await self.bus.load()
        self._nursery.start_soon(self.bus.run, name="message bus")
        await self.wait_settled()

    def new_id(self, kind: str) -> str:
        return f"{kind}_{self._random.getrandbits(80):020x}"

    def deliver(self, mail: Mail) -> None:
        address = mail.op.owner()
        if address is None:
            self._perform(mail)
        else:
            (self.actors.get(address) or self._activate(address)).post(mail)

    def announce_room(self) -> None:
        if self.waiting_for_room:
            waiting, self.waiting_for_room = self.waiting_for_room, {}
            for actor in waiting:
                actor.wake(ROOM)

    async def wait_settled(self) -> None:
        """Return at a moment when no mail is in motion and all that is staged is synced."""
        while self.in_motion or not self.store.newest.synced:
            await self.store.newest.wait_synced()
            await trio.lowlevel.checkpoint()

    def _activate(self, address: Address) -> Actor:
        for _ in range(2):
            if len(self.actors) >= ACTIVE_MAX:
                oldest = next(iter(self.actors.values()))
                self.actors.move_to_end(oldest.address)
                self._passivate_if_unused(oldest)
        actor = self.actors[address] = Actor(address, self)
        self._nursery.start_soon(actor.run, name=f"{address[0].table} {address[1]}")
        if not self._sweeping:
            self._sweeping = True
            self._nursery.start_soon(self._sweep, name="passivation")
        return actor

    def _passivate_if_unused(self, actor: Actor) -> None:
        if actor.used:
            actor.used = False
        elif actor.retire_if_idle():
            del self.actors[actor.address]

    @trio.lowlevel.enable_ki_protection
    async def _sweep(self) -> None:
        while self.actors:
            await trio.sleep(self.limits.passivate_after / 2)
            for actor in list(self.actors.values()):
                self._passivate_if_unused(actor)
        self._sweeping = False
