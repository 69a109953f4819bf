"""The live actors of one store, from a boot until a failed commit or the close."""

import math
import random
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Protocol

import trio

from perdure.actors.agents.agent import REJOIN, TURN, Agent
from perdure.actors.core.actor import Actor
from perdure.actors.core.alarms import Alarms
from perdure.actors.core.bus import MessageBus
from perdure.actors.core.clock import is_mock, wall_clock
from perdure.actors.core.feed import Feed
from perdure.actors.core.limits import Limits
from perdure.actors.core.machine import ROOM, read_record
from perdure.actors.core.mail import Call, Mail
from perdure.actors.core.meters import Meters
from perdure.actors.core.operation import Address
from perdure.actors.core.retention import SWEPT_KEY
from perdure.actors.indexes.registry import Indexes
from perdure.actors.kb.pool import Processes
from perdure.actors.scheduling.leases import Lease, Leases
from perdure.actors.scheduling.scheduler import Scheduler
from perdure.actors.turns.release import EndIsolation, Release
from perdure.actors.turns.resuming import read_calendar, resume
from perdure.persist.backend import Backend
from perdure.persist.errors import Error
from perdure.persist.store import Store

# Past this many, idle actors are passivated without waiting for their time.
ACTIVE_MAX = 10_000

# Timers follow wall time, and notice within this long that it has jumped.
_TIMER_NAP_S_MAX = 10


class Supervisor(Protocol):
    """What outlives a node, and is shared with the next one."""

    backend: Backend
    limits: Limits
    meters: Meters
    feed: Feed
    process: str
    processes: set[str]

    def start_job(self, call: Mail) -> None: ...


class Node:
    def __init__(
        self, system: Supervisor, nursery: trio.Nursery, store: type[Store] = Store
    ) -> None:
        self.backend = backend = system.backend
        self.limits = limits = system.limits
        self.meters = meters = system.meters
        self.feed = system.feed
        self.process = system.process
        self.processes = system.processes
        self.now = wall_clock()
        self.store = store(backend, more_coming=lambda: self.in_motion > 0, on_commit=meters.commit)
        self.bus = MessageBus(self)
        # The same time as `trio.current_time`, in one call and not three.
        self.clock = trio.lowlevel.current_clock().current_time
        self.alarms = Alarms(self.clock)
        self._timers = Alarms(self.now, math.inf if is_mock() else _TIMER_NAP_S_MAX)
        self.leases = Leases(limits, self.clock, self.alarms, self._release)
        self.scheduler = Scheduler(
            self.leases,
            self._timers,
            self.deliver,
            self._nudge,
            self._end_isolation,
            self._read_calendar,
        )
        self.prolog = Processes(limits, self.alarms)
        self.indexes = Indexes(limits.index_memory * 1024**2)
        self.actors: OrderedDict[Address, Actor] = OrderedDict()
        # How much mail is in mailboxes or being handled. Mail that is set aside does not count.
        self.in_motion: int = 0
        self.waiting_for_room: dict[Actor, None] = {}
        self.swept_at = 0.0
        # Once it is, mail is dropped: the system answers calls, and a boot finds letters.
        self.stopped = False
        self._nursery = nursery
        self._perform = system.start_job
        self._random = random.Random()
        self._sweeping = False

    async def boot(self) -> None:
        self._nursery.start_soon(self.store.run, name="persistence")
        self._nursery.start_soon(self.alarms.run, name="timeouts")
        self._nursery.start_soon(self._timers.run, name="timers")
        self.swept_at = read_record(SWEPT_KEY, await self.backend.get(SWEPT_KEY) or b"0", float)
        self._nursery.start_soon(self.bus.run, name="message bus")
        await self.load()
        await self.wait_settled()

    async def load(self) -> None:
        await resume(self)
        await self.bus.load()

    def owns(self, name: str) -> bool:
        """Whether the actors of that name are this node's."""
        return True

    async def listen(self) -> None:
        """Return once the feed has the changes of all nodes."""

    async def depart(self) -> None:
        """Leave the other nodes, once all calls are answered."""

    async def wind_down(self) -> None:
        """Give every lease back, so that a clean exit costs no input an attempt."""
        self.scheduler.close()
        self.prolog.interrupt_reads()
        await self.wait_settled()
        for token in list(self.leases.by_token):
            self.leases.give_back(token)
        await self.wait_settled()

    def new_token(self) -> str:
        return self._random.getrandbits(80).to_bytes(10).hex()

    def new_id(self, kind: str) -> str:
        return f"{kind}_{self.new_token()}"

    def deliver(self, mail: Mail) -> None:
        if self.stopped:
            return
        address = mail.op.owner()
        if address is not None:
            (self.actors.get(address) or self._activate(address)).post(mail)
        elif not (mail.op.scheduled and isinstance(mail, Call)):
            self._perform(mail)
        elif not mail.done:
            try:
                mail.op.arrive(self, mail)
            except Error as error:
                mail.fail(error)

    def start_soon(self, job: Callable[[], Awaitable[object]]) -> None:
        self._nursery.start_soon(job)

    def answer(self, call: Call, value: object) -> None:
        """Reply from outside any actor. The answer may depend on anything that is staged."""
        call.value = value
        self.store.release(self.store.newest, call.release)

    def hold(self, call: Call, let_go: Callable[[], object]) -> None:
        """Watch over a call that waits. Whoever takes it up again clears its alarm."""

        def abandon() -> None:
            self.alarms.clear(call)
            let_go()

        def time_out() -> None:
            let_go()
            self.answer(call, None)

        call.on_abandon = abandon
        self.start_timeout(call)
        if call.deadline is not None:
            self.alarms.set(call, call.deadline, time_out)

    def start_timeout(self, call: Call) -> None:
        if call.deadline is None and call.op.timeout is not None:
            call.deadline = self.clock() + call.op.timeout

    def _release(self, lease: Lease, error: str | None) -> None:
        self.deliver(Call(Release(lease.agent, lease.token, error), lambda _: None))

    def _end_isolation(self, agent: str) -> None:
        self.deliver(Call(EndIsolation(agent), lambda _: None))

    def _read_calendar(self) -> None:
        self._nursery.start_soon(read_calendar, self, name="calendar")

    def _nudge(self, agent: str) -> None:
        if actor := self.actors.get((Agent, agent)):
            actor.wake(TURN)
            if isinstance(actor.machine, Agent) and (waits := actor.machine.state.waits):
                actor.wake((REJOIN, waits.next_turn))

    def announce_room(self) -> None:
        if self.waiting_for_room:
            waiting, self.waiting_for_room = self.waiting_for_room, {}
            for actor in waiting:
                actor.wake(ROOM)

    def announce_idle(self) -> None:
        self.scheduler.notify_idle()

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
        own_task = address[0].may_wait
        actor = self.actors[address] = Actor(address, self, own_task=own_task)
        if own_task:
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
        busy = True
        while busy:
            await trio.sleep(self.limits.passivate_after / 2)
            # Those that only have someone waiting are looked at again once another is activated.
            busy = False
            for actor in list(self.actors.values()):
                busy = busy or actor.used or not actor.has_waiters
                self._passivate_if_unused(actor)
        self._sweeping = False
