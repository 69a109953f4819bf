"""The top supervisor: takes outside calls, and starts a new node after a failed commit."""

import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar, cast

import trio

from perdure.actors.core.actor import as_reply
from perdure.actors.core.checks import check_fields
from perdure.actors.core.feed import Feed
from perdure.actors.core.limits import Limits
from perdure.actors.core.mail import CLOSED, Call, Mail
from perdure.actors.core.meters import Meters
from perdure.actors.core.operation import Forward, Operation
from perdure.actors.core.shortage import Shortage
from perdure.actors.indexes.meaning import Meaning
from perdure.actors.node import Node
from perdure.persist.backend import Backend
from perdure.persist.errors import Error, OutcomeUnknown, StoreUnavailable

R = TypeVar("R")

logger = logging.getLogger("perdure")

_RECOVERY_DELAYS_S = (0.02, 2.0)


def first_of(group: BaseException) -> BaseException:
    while isinstance(group, BaseExceptionGroup):
        group = group.exceptions[0]
    return group


class _Pause:
    def __init__(self) -> None:
        self.begun, self.ended, self.over = trio.Event(), trio.Event(), trio.Event()


class _TaskCall(Call):
    """A call whose caller is a task of the same trio run."""

    sleeper: trio.lowlevel.Task | None = None

    def wake(self) -> None:
        if self.sleeper is not None:
            trio.lowlevel.reschedule(self.sleeper)

    def abort(self, _: object) -> trio.lowlevel.Abort:
        self.abandon()
        return trio.lowlevel.Abort.SUCCEEDED


class System:
    def __init__(
        self,
        backend: Backend,
        limits: Limits,
        new_node: "Callable[[System, trio.Nursery], Node]" = Node,
    ) -> None:
        self._new_node = new_node
        self.token = trio.lowlevel.current_trio_token()
        self.backend = backend
        self.limits = limits
        self.meters = Meters()
        self.feed = Feed()
        self.shortage = Shortage()
        self.meaning = Meaning()
        # Tells this opening of the store from all others.
        self.process = secrets.token_hex(6)
        # That of each node that shares the store, this one included.
        self.processes = {self.process}
        # The kinds whose behaviors run in this process, and the agent for whom a model answers.
        self.behaviors: list[str] = []
        self.model_agent: str | None = None
        # None while calls are refused, for the reason in `outage`.
        self.node: Node | None = None
        self.outage = "the runtime is starting"
        self._pending: set[Call] = set()
        self._jobs: set[Call] = set()
        self._closing = False
        self._stop = trio.Event()
        self._pause: _Pause | None = None
        self._after_boot: list[Callable[[], object]] = []
        # From the first boot on.
        self.serving = False

    def submit(self, call: Call) -> None:
        """Start a call whose arguments have been checked."""
        if self._closing:
            call.fail(StoreUnavailable(CLOSED))
        elif self.node is not None:
            call.pending = self._pending
            self._pending.add(call)
            if self.shortage.until is not None and self.shortage.excludes(call.op):
                self._hold_back(self.node, call, self.shortage.until)
            else:
                (self.node.bus.carry if call.op.by_bus else self.node.deliver)(call)
        elif call.op.owner() is None and not call.op.scheduled:
            self.start_job(call)
        else:
            call.fail(StoreUnavailable(self.outage))

    def _hold_back(self, node: Node, call: Call, until: float) -> None:
        if call.op.is_patient:
            node.alarms.set(call, until, partial(node.deliver, call))
        else:
            call.fail(StoreUnavailable(self.shortage.reason))

    async def call(self, op: Operation[R]) -> R:
        """The direct link, for callers in the same trio run."""
        if not op.vetted:
            check_fields(op)
        await trio.lowlevel.checkpoint_if_cancelled()
        call = _TaskCall(op, _TaskCall.wake)
        self.submit(call)
        if call.done:
            await trio.lowlevel.cancel_shielded_checkpoint()
        else:
            call.sleeper = trio.lowlevel.current_task()
            await trio.lowlevel.wait_task_rescheduled(call.abort)
        result: R = call.result()
        return result

    def close(self) -> None:
        """Refuse new calls. `run` returns once those under way are answered."""
        self._closing = True
        self._stop.set()

    @asynccontextmanager
    async def paused(self, reason: str) -> AsyncIterator[None]:
        """Stop every actor and leave the backend to the caller. Then boot again."""
        if self.node is None:
            raise StoreUnavailable(self.outage)
        pause = self._pause = _Pause()
        self.node, self.outage = None, reason
        self._stop.set()
        try:
            await pause.begun.wait()
            yield
        finally:
            pause.ended.set()
        await pause.over.wait()

    @trio.lowlevel.enable_ki_protection
    async def run(self, started: Callable[[], object]) -> None:
        """Serve until `close`. Only a failure of the first boot is raised."""
        self._after_boot.append(started)
        async with trio.open_nursery() as self._nursery:
            try:
                failure = await self._supervise()
                await self._finish_writing_jobs()
            finally:
                self._closing = True
                self._halt(CLOSED)
                for job in list(self._jobs):
                    job.fail(StoreUnavailable(CLOSED))
                self._nursery.cancel_scope.cancel()
        # Outside the nursery, which would wrap it in a group.
        if failure is not None:
            raise failure

    async def _finish_writing_jobs(self) -> None:
        """A restore that has replaced the state must be able to say so."""
        while self.serving and self._after_boot:
            self._after_boot.pop()()
        while any(job.op.spec.writes for job in self._jobs):
            await trio.sleep(0.01)

    async def _supervise(self) -> BaseException | None:
        delay_s, doubtful = 0.0, False
        while not self._closing:
            try:
                if doubtful:
                    await self.backend.recover()
                await self._live()
                doubtful = False
            except Exception as group:
                if not self.serving:
                    return first_of(group)
                error = as_reply(cast(Exception, first_of(group)), "the runtime")
                shortest_s, longest_s = _RECOVERY_DELAYS_S
                delay_s = shortest_s if self.node else min(max(2 * delay_s, shortest_s), longest_s)
                if self.node:
                    self.meters.failed_commits += 1
                    self.shortage.note_failure(error, self.node.store.committing_bytes)
                    logger.error("the store failed, and is being recovered: %s", error)
                self._halt(f"the store is being recovered after a failure: {error}", cause=error)
                doubtful = True
                await trio.sleep(delay_s)
            if pause := self._pause:
                self._pause, doubtful = None, True
                pause.begun.set()
                await pause.ended.wait()
                self._after_boot.append(pause.over.set)
        return None

    async def _live(self) -> None:
        async with trio.open_nursery() as nursery:
            node = self._new_node(self, nursery)
            try:
                await self._serve(node)
            finally:
                node.stopped = True
                node.prolog.close()
            nursery.cancel_scope.cancel()

    async def _serve(self, node: Node) -> None:
        await node.boot()
        # A boot can end without noticing that its opener has gone, and nobody would close it.
        await trio.lowlevel.checkpoint_if_cancelled()
        self.node, self.serving = node, True
        while self._after_boot:
            self._after_boot.pop()()
        while not (self._closing or self._pause):
            await self._stop.wait()
            self._stop = trio.Event()
        self.node = None
        await node.wind_down()
        self._halt(CLOSED if self._closing else self.outage)
        await node.depart()

    def _halt(self, reason: str, cause: Error | None = None) -> None:
        """Answer every call that an actor still holds."""
        self.node, self.outage = None, reason
        for call in list(self._pending):
            if call.wrote is not None and call.wrote.started:
                call.fail(OutcomeUnknown(str(cause or reason)))
            else:
                call.fail(StoreUnavailable(reason))

    def start_job(self, call: Mail) -> None:
        if not isinstance(call, Call):
            raise TypeError("a letter always has an actor to receive it")
        self._pending.discard(call)
        if not call.done:
            call.pending = self._jobs
            self._jobs.add(call)
            self._nursery.start_soon(self._perform, call, name=call.op.spec.name)

    @trio.lowlevel.enable_ki_protection
    async def _perform(self, call: Call) -> None:
        with trio.CancelScope() as scope:
            call.on_abandon = scope.cancel
            try:
                outcome: Any = None if call.done else await call.op.perform(self)
            except Exception as error:
                call.fail(as_reply(cast(Exception, first_of(error)), call.op.spec.name))
                return
            if type(outcome) is Forward and not call.done:
                self._jobs.discard(call)
                call.op = outcome.to
                self.submit(call)
            else:
                call.value = outcome
                call.release()
