"""One node among several, from its joining until it loses its lease or leaves.

When its share of the shards changes, it holds new calls back, lets the mail in motion settle and
drops its actors. The store then has all there is to know, so handing a shard over is one update.
Turns on the shards that it keeps go on meanwhile.
"""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import trio

from perdure.actors.census import count_dead_letters
from perdure.actors.cluster.bus import ClusterBus
from perdure.actors.cluster.feed import SharedFeed
from perdure.actors.cluster.gossip import Gossip
from perdure.actors.cluster.idle import wait_idle
from perdure.actors.cluster.relay import Relay
from perdure.actors.cluster.remote_turns import RemoteTurns
from perdure.actors.cluster.rpc import IncomingCall, Rpc
from perdure.actors.cluster.scheduler import ClusterScheduler
from perdure.actors.core.actor import as_reply
from perdure.actors.core.mail import Call, Mail
from perdure.actors.core.operation import Forward, Operation
from perdure.actors.node import Node
from perdure.actors.system import System, first_of
from perdure.actors.turns.claim import Claim, Open
from perdure.actors.turns.release import Release
from perdure.actors.turns.working import Renew, WaitIdle
from perdure.persist.errors import Error, StoreUnavailable
from perdure.persist.postgres.backend import PostgresBackend
from perdure.persist.postgres.roster import shard_of, share_of
from perdure.persist.postgres.store import FencedStore
from perdure.persist.postgres.transport import Transport

R = TypeVar("R")

_TICK_S = 1
# How long a handover waits for a Prolog query, or to hear that a letter has been applied.
_GRACE_S = 1
_LEASES_OF_PATIENCE = 3
_MOVED = "its shard has moved"


async def _wait_while(busy: Callable[[], object], patience_s: float) -> None:
    with trio.move_on_after(patience_s):
        while busy():
            await trio.sleep(0.005)


class ClusterNode(Node):
    backend: PostgresBackend
    store: FencedStore
    bus: ClusterBus
    scheduler: ClusterScheduler
    feed: SharedFeed

    def __init__(self, system: System, nursery: trio.Nursery) -> None:
        super().__init__(system, nursery, FencedStore)
        self.lease = self.backend.lease
        self.shards: frozenset[int] = frozenset()
        # How long a call waits for a shard to find its next holder.
        self.patience_s = _LEASES_OF_PATIENCE * self.lease.seconds
        self._system = system
        self._transport = Transport(self.backend.database, self.lease)
        self.rpc = Rpc(self, self._transport)
        self.bus = ClusterBus(self, self._transport)
        self.gossip = Gossip(self)
        self.remote_turns = RemoteTurns(self)
        self.feed = SharedFeed(system.feed, self.rpc.tell)
        self._renew_scheduler()
        self._holders: dict[int, int] = {}
        self._others: set[int] = set()
        # The calls that wait for the shards to stop changing.
        self._held: list[Call] | None = None
        self._news = trio.Event()
        self._resharding = trio.Lock()

    @property
    def behaviors(self) -> list[str]:
        return self._system.behaviors

    def owns(self, name: str) -> bool:
        return shard_of(name) in self.shards

    def holder_of(self, name: str) -> int | None:
        return self._holders.get(shard_of(name))

    def nudge_holder(self, shard: int) -> None:
        if peer := self._holders.get(shard):
            self.rpc.nudge(peer)

    # Calls

    def deliver(self, mail: Mail) -> None:
        op = mail.op
        if not isinstance(mail, Call) or self.stopped:
            super().deliver(mail)
        elif self._held is not None:
            self._held.append(mail)
        elif (address := op.owner()) is None:
            if not (mail.done or self._spread(mail)):
                super().deliver(mail)
        elif address in self.actors or self.owns(address[1]):
            (self.actors.get(address) or self._activate(address)).post(mail)
        elif isinstance(mail, IncomingCall) and isinstance(op, Open):
            # If it were passed on, its lease would last as long as this node, not as its worker's.
            mail.fail(StoreUnavailable(_MOVED))
        else:
            Relay(self, mail, address).start()

    def _spread(self, call: Call) -> bool:
        """Whether the call concerns the other nodes' schedulers too, and has been seen to."""
        op = call.op
        if type(op) is Claim:
            return self.remote_turns.claim(call, op)
        if type(op) is Renew:
            return self.remote_turns.renew(call, op)
        if type(op) is WaitIdle:
            self.attend(call, partial(wait_idle, self, op.kinds), op.timeout)
        return type(op) is WaitIdle

    def hold(self, call: Call, let_go: Callable[[], object]) -> None:
        super().hold(call, let_go)
        # It may wait only because no turn starts now, so a timeout would say what is not true.
        if self.scheduler.closed:
            self.alarms.clear(call)

    def take_call(self, call: Call) -> None:
        """From another node, which asks again if it was wrong about who holds the shard."""
        address = call.op.owner()
        if address is None or self._held is not None or self.owns(address[1]):
            self._system.submit(call)
        else:
            call.fail(StoreUnavailable(_MOVED))

    async def ask(self, peer: int | None, op: Operation[R]) -> R:
        """With no peer, this node is asked directly."""
        done = trio.Event()
        call = Call(op, lambda _: done.set())

        def answered(value: Any, error: Exception | None) -> None:
            call.value, call.error = value, error
            call.release()

        if peer is None:
            self.deliver(call)
        else:
            call.on_abandon = partial(self.rpc.abandon, self.rpc.ask(peer, op, answered))
        try:
            await done.wait()
        finally:
            if not self.stopped:
                call.abandon()
        return cast(R, call.result())

    def attend(
        self, call: Call, job: Callable[[], Awaitable[Any]], timeout: float | None = None
    ) -> None:
        """Answer a call with what a task of its own returns, or with None after the timeout."""

        @trio.lowlevel.enable_ki_protection
        async def run() -> None:
            outcome = None
            try:
                with scope:
                    outcome = await job()
            except Exception as error:
                call.fail(as_reply(cast(Exception, first_of(error)), call.op.spec.name))
            if isinstance(outcome, Forward):
                call.op, call.on_abandon = outcome.to, None
                self.deliver(call)
            elif not call.done:
                call.value = outcome
                call.release()

        # Even a timeout of 0 allows for the asking itself.
        scope = trio.move_on_after(math.inf if timeout is None else max(timeout, 0.1))
        call.on_abandon = scope.cancel
        self.start_soon(run)

    async def listen(self) -> None:
        if not self.feed.listening:
            self.feed.wanted = self.feed.listening = True
            self.gossip.ask_anew()
            await self.gossip.refresh_briefly()

    # Shards

    async def boot(self) -> None:
        self.lease.on_change = self._hear_news
        self.lease.describe(process=self.process)
        await self._nursery.start(self._listen)
        self.shards = await self.backend.take(self._share())
        self._read_roster()
        await super().boot()
        for job in (self.rpc.keep_sending, self.rpc.keep_receiving, self._mind_roster):
            self._nursery.start_soon(job)

    @trio.lowlevel.enable_ki_protection
    async def _listen(self, task_status: trio.TaskStatus[None]) -> None:
        try:
            await self._transport.listen(self.rpc.hint)
            task_status.started()
            await trio.sleep_forever()
        finally:
            await self._transport.aclose()

    def _hear_news(self) -> None:
        self._news.set()
        self.rpc.hint()

    def _read_roster(self) -> None:
        if self.lease.failure is not None:
            raise self.lease.failure
        others = [member for member in self.lease.roster if member.id != self.lease.id]
        self._holders = {shard: member.id for member in others for shard in member.shards}
        self.processes.clear()
        self.processes.update([self.process, *(member.process for member in others)])
        if (ids := {member.id for member in others}) != self._others:
            # One that listened before the roster had it was dropped, and says so at its next look.
            self._others = ids
            self.gossip.changed()
        self.feed.keep_listeners(ids)
        if (peers := set(self._holders.values())) != self.gossip.peers.keys():
            self.gossip.follow(peers)
            self._system.feed.miss()

    @trio.lowlevel.enable_ki_protection
    async def _mind_roster(self) -> None:
        while True:
            self._news = trio.Event()
            self._read_roster()
            async with self._resharding:
                if not self.bus.closed and self._share() != self.shards:
                    await self._reshard()
                    continue
            await self._tick()
            with trio.move_on_after(_TICK_S):
                await self._news.wait()

    async def _tick(self) -> None:
        self.gossip.tick()
        self.remote_turns.tidy()
        self.lease.describe(behaviors=list(self.behaviors), model_agent=self._system.model_agent)
        # The dead letters may be another node's, which wakes nobody here when it makes room.
        if self.waiting_for_room:
            with suppress(Error):
                if await count_dead_letters(self.backend) < self.limits.dead_letter_cap:
                    self.announce_room()

    def _share(self) -> set[int]:
        return share_of(self.lease.id, self.lease.roster)

    async def _reshard(self) -> None:
        async with self.rpc.receiving:
            held = self._held = self.scheduler.hand_over()
            self.gossip.follow(set())
            self.bus.suspending = True
            await self._settle()
            share = self._share()
            for lease in list(self.leases.by_token.values()):
                if not lease.started or shard_of(lease.agent) not in share:
                    super().deliver(Call(Release(lease.agent, lease.token), lambda _: None))
            await self._settle()
            self.bus.leave_jobs()
            # A letter that was set aside is found again in the store, by its next holder.
            for actor in self.actors.values():
                held += (mail for mail in actor.retire() if isinstance(mail, Call))
            for call in held:
                self.alarms.clear(call)
            self.actors.clear()
            self.waiting_for_room.clear()
            self.shards = await self.backend.take(share)
            self.store.forget()
            self.indexes.keep_only(self.owns)
            self._renew_scheduler()
            await self.load()
            self._read_roster()
            self._held = None
            self.gossip.changed()
            for call in held:
                call.on_abandon = None
                self.deliver(call)

    async def _settle(self) -> None:
        with trio.move_on_after(_GRACE_S):
            await self.wait_settled()
        self.prolog.interrupt_reads()
        await self.wait_settled()
        self.prolog.closing = False

    def _renew_scheduler(self) -> None:
        self.scheduler = ClusterScheduler(
            self.leases,
            self._timers,
            self.deliver,
            self._nudge,
            self._end_isolation,
            self._read_calendar,
            hosted=lambda: self._system.behaviors,
            changed=self.gossip.changed,
        )

    async def wind_down(self) -> None:
        async with self._resharding, self.rpc.receiving:
            self.bus.closed = True
            self.scheduler.close()
        await super().wind_down()
        # A letter may call for one back to this node, which takes none in now. Both are stored.
        await _wait_while(lambda: self.bus.awaited, _GRACE_S)
        await _wait_while(self._has_changes_elsewhere, self.lease.seconds)
        for key in list(self.bus.awaited):
            self.bus.hear_applied(key)
        await self.wait_settled()

    def _has_changes_elsewhere(self) -> bool:
        """A claim does not count while its worker waits, which may be for ever."""
        return any(
            outgoing.op.spec.writes and (outgoing.abandoned or type(outgoing.op) is not Claim)
            for outgoing in self.rpc.outgoing_calls.values()
        )

    async def depart(self) -> None:
        """All calls are answered by now. Nothing that happens here can lose a change."""
        self.stopped = True
        self.lease.on_change = lambda: None
        with suppress(Error):
            async with self.rpc.receiving:
                await self.rpc.flush()
                self._nursery.cancel_scope.cancel()
                await self.lease.leave()
