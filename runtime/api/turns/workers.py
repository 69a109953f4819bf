"""The pool of workers that runs a program's behaviors."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from typing import Any

import anyio
import sniffio
import trio
from anyio.abc import TaskGroup

from perdure.actors.core.mail import CLOSED
from perdure.actors.registry.kinds import DeclareKind
from perdure.actors.scheduling.leases import Rule, overtime
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.release import Release
from perdure.actors.turns.working import Renew
from perdure.api.turns.attempt import Attempt, Unwound
from perdure.api.turns.behaviors import Behavior, rules_of
from perdure.api.turns.cancel_scope import TurnScope
from perdure.api.turns.failures import reason_of, release_after
from perdure.api.turns.leasing import give_back, local_claim
from perdure.api.turns.migrating import Migration
from perdure.api.turns.places import Places, Seat, current_seat
from perdure.api.turns.renewing import renew_while
from perdure.api.turns.tab import release_for
from perdure.api.turns.taking import attempt_at, behave
from perdure.api.turns.tracing import span_of
from perdure.api.turns.turn import Turn
from perdure.links.futures import now, outcome_of, sleep
from perdure.links.link import Link
from perdure.persist.errors import (
    Conflict,
    Error,
    LeaseLost,
    NotFound,
    OutcomeUnknown,
    QueueFull,
    RetryAfter,
    StoreDamaged,
    StoreUnavailable,
    TurnCancelled,
)
from perdure.task_group import in_background, open_task_group

logger = logging.getLogger("perdure")

_RENEWAL_S = 1
_PAUSE_S = 0.1
_DRAIN_POLL_S = 0.02
# A worker ends after so long with nothing to do, unless it is the only free one.
_PATIENCE_S = 5
# So many turns may wait in memory, or else as many as may run.
_LINGERING_MIN = 256

# How a turn ends.
Ending = Commit | Release


async def declare(link: Link, behaviors: Mapping[str, Behavior]) -> None:
    """Agents that are spawned after this start at their behavior's state version."""
    for kind, behavior in behaviors.items():
        await link.call(DeclareKind(kind, behavior.version))


@asynccontextmanager
async def run_behaviors(
    link: Link,
    behaviors: Mapping[str, Behavior],
    concurrency: int,
    claim: Claim | None = None,
    *,
    deps: Any = None,
    start: bool = True,
    grace_s: float | None = None,
) -> AsyncIterator["Workers"]:
    """On exit, running turns get `grace_s`. The rest are released, at no attempt's cost."""
    if claim is None:
        await declare(link, behaviors)
    workers = Workers(link, behaviors, concurrency, claim, deps=deps, start=start)
    if not behaviors:
        yield workers
        return
    async with in_background(workers.run):
        yield workers
        if grace_s:
            await workers.drain(link, grace_s)


class Workers:
    """Each takes one turn after another. Their number follows the load.

    `start`, `drain` and `migrate` may be called from any thread, with that thread's link.
    """

    _group: TaskGroup
    # That of the workers' loop, for any thread.
    clock: Callable[[], float]

    def __init__(
        self,
        link: Link,
        behaviors: Mapping[str, Behavior],
        concurrency: int = 1,
        claim: Claim | None = None,
        *,
        deps: Any = None,
        start: bool = True,
    ) -> None:
        self.behaviors = behaviors
        self.deps = deps
        self._link = link
        self._concurrency = concurrency
        claim = claim or local_claim(kinds=tuple(behaviors))
        self.rules: Sequence[Rule] = rules_of(behaviors)
        self._claim = replace(claim, rules=self.rules)
        everyones = Places(concurrency)
        self._places = {
            kind: [Places(behavior.concurrency), everyones] if behavior.concurrency else [everyones]
            for kind, behavior in behaviors.items()
        }
        self._accepting = start
        # The running turns by lease, and the leases whose end is not yet known to be stored.
        self._running: dict[str, TurnScope] = {}
        self._open: set[str] = set()
        # The turns that only wait. Each may have another worker in its stead.
        self._vacant: set[Seat] = set()
        self._errands: deque[tuple[Callable[[], Awaitable[Any]], Future[Any]]] = deque()
        self._news: Future[None] = Future()
        self._size = self._free = 0
        self._renewing = self._closed = False
        self._host: asyncio.Task[Any] | None = None
        self._complaint = ""

    def start(self) -> None:
        self._accepting = True
        self._notify()

    async def drain(self, link: Link, timeout: float | None) -> bool:
        self._accepting = False
        own = seat.turn._attempt.claimed.lease if (seat := current_seat.get()) else None
        ends = math.inf if timeout is None else now(link) + timeout
        while leases := self._open - {own}:
            # A commit that carries a claim is not answered until that is, so the leases are asked.
            with suppress(Error):
                self._open -= set(await link.call(Renew([*leases]))) - self._running.keys()
            if self._open - {own}:
                if now(link) >= ends:
                    return False
                await sleep(_DRAIN_POLL_S, link)
        return True

    async def migrate(self, link: Link, kind: str) -> int:
        if kind not in self.behaviors:
            raise NotFound(f"this runtime has no behavior for the kind {kind!r}")
        done: Future[int] = Future()
        self._errands.append(
            (Migration(self._link, kind, self.behaviors[kind], self.deps).run, done)
        )
        self._notify()
        if self._closed:
            raise StoreUnavailable(CLOSED)
        return await outcome_of(done, link)

    def _notify(self) -> None:
        with suppress(InvalidStateError):
            self._news.set_result(None)

    def note_vacancy(self, seat: Seat, vacant: bool) -> None:
        if vacant:
            self._vacant.add(seat)
            self._notify()
        else:
            self._vacant.discard(seat)

    def may_linger(self) -> bool:
        return self._accepting and len(self._vacant) < max(self._concurrency, _LINGERING_MIN)

    def unwatch(self, lease: str) -> None:
        self._running.pop(lease, None)
        self._open.discard(lease)

    def watch(self, claimed: Claimed, scope: TurnScope) -> bool:
        """A part has begun. False if none may."""
        if self._accepting:
            scope.deadline = self.clock() + claimed.time_limit
            self._running[claimed.lease] = scope
            self._open.add(claimed.lease)
        return self._accepting

    async def run(self) -> None:
        """Its own task takes no turn, so that no behavior can cancel it."""
        self._host = (
            asyncio.current_task() if sniffio.current_async_library() == "asyncio" else None
        )
        self.clock = (
            asyncio.get_running_loop().time
            if self._host
            else trio.lowlevel.current_clock().current_time
        )
        try:
            # asyncio ends the group if anyone cancels a worker between turns.
            while True:
                self._size, self._free, self._renewing = 0, 0, False
                async with open_task_group() as self._group:
                    await self._supervise()
        finally:
            self._closed = True
            for _, done in self._errands:
                done.set_exception(StoreUnavailable(CLOSED))

    async def _supervise(self) -> None:
        while True:
            self._news = Future()
            while self._errands:
                self._group.start_soon(_run_errand, *self._errands.popleft())
            if self._accepting and not self._free:
                self._grow()
            await outcome_of(self._news, self._link)

    def _grow(self) -> None:
        room = self._concurrency + len(self._vacant) - self._size
        for _ in range(min(max(self._size, 1), room)):
            claim = replace(self._claim, timeout=_PATIENCE_S) if self._size else self._claim
            self._size, self._free = self._size + 1, self._free + 1
            self._group.start_soon(self._work, claim)

    async def _work(self, claim: Claim, ending: Ending | None = None) -> None:
        with closing(TurnScope()) as scope:
            while claimed := await self._next_turn(claim, ending):
                self._free -= 1
                if claimed.others_wait or not self._free:
                    self._grow()
                ending = await self._attempt(claimed, claim, scope)
                self._free += 1
                if self._host is not None:
                    # The behavior may have kept its task, and could cancel another's turn with it.
                    self._group.start_soon(self._work, claim, ending)
                    return
        self._size, self._free = self._size - 1, self._free - 1
        if self._accepting and not self._free:
            self._notify()

    def _is_needed(self) -> bool:
        return self._accepting and self._size <= self._concurrency + len(self._vacant)

    async def _next_turn(self, claim: Claim, ending: Ending | None) -> Claimed | None:
        """A commit carries the next claim, so a turn costs one call. None ends the worker."""
        while ending is not None or self._is_needed():
            op: Any = ending or claim
            ending = None
            try:
                found: Claimed | None = await self._link.call(op)
            except Error as error:
                await self._recover(error, op)
                continue
            except anyio.get_cancelled_exc_class():
                # The ending may never have left, and a server would wait out the lease.
                if not isinstance(op, Claim):
                    release = op if isinstance(op, Release) else Release(op.agent, op.lease)
                    await give_back(self._link, release)
                raise
            if not isinstance(op, Claim):
                self._open.discard(op.lease)
            if found is not None and self._accepting:
                self._open.add(found.lease)
                return found
            if found is not None:
                ending = Release(found.agent, found.lease)
            elif isinstance(op, Claim) or getattr(op, "next", None):
                if self._free > 1:
                    break
                claim = self._claim
        return None

    async def _commit_later(self, commit: Commit) -> None:
        """It waits outside the pool, whose workers are needed to make the room that it lacks."""
        try:
            await self._link.call(commit)
            self._open.discard(commit.lease)
        except Error as error:
            await self._recover(error, commit)

    async def _recover(self, error: Error, op: Claim | Ending) -> None:
        if isinstance(op, Commit):
            if isinstance(error, QueueFull | StoreUnavailable) and not op.wait_for_room:
                self._group.start_soon(
                    self._commit_later, replace(op, next=None, wait_for_room=True)
                )
                return
            if isinstance(error, Conflict):
                if op.unrecorded:
                    await give_back(self._link, release_for(op))
                self._open.discard(op.lease)
                return
        if not isinstance(error, StoreUnavailable | OutcomeUnknown):
            self._complain(f"a turn could not be claimed or committed: {error}")
            if isinstance(op, Commit):
                await give_back(self._link, release_for(op, reason_of(error)))
        if not isinstance(op, Claim):
            self._open.discard(op.lease)
        await anyio.sleep(_PAUSE_S)

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            logger.error("%s", complaint)
        self._complaint = complaint

    async def _attempt(self, claimed: Claimed, claim: Claim, scope: TurnScope) -> Ending | None:
        behavior = self.behaviors[claimed.kind]
        try:
            turn = Turn(attempt := attempt_at(self._link, claimed, behavior, self.deps))
        except StoreDamaged as error:
            return release_after(error, claimed)
        seat = attempt.seat = Seat(turn, self._places[claimed.kind], self, scope)
        entered = current_seat.set(seat)
        if not self._renewing:
            self._renewing = True
            shortest_s = min(claimed.lease_time, claimed.time_limit)
            self._group.start_soon(self._renew, min(_RENEWAL_S, shortest_s / 3))
        try:
            with scope, span_of(claimed):
                scope.deadline = self.clock() + claimed.time_limit
                self._running[claimed.lease] = scope
                await seat.take(self._link)
                await behave(turn, behavior)
                if not attempt.is_parked:
                    return await attempt.finish(claim if self._is_needed() else None)
            if attempt.is_parked:
                return self._parking(attempt, claim)
            reason = overtime(claimed.time_limit)
            if self.clock() >= scope.deadline:
                logger.warning("%r was cancelled: %s", turn, reason)
            return attempt.releasing(Release(claimed.agent, attempt.claimed.lease, reason))
        except GeneratorExit:
            raise
        except BaseException as error:
            if self._is_stop(error):
                stop = Release(claimed.agent, attempt.claimed.lease)
                await give_back(self._link, attempt.releasing(stop))
                raise
            if attempt.is_parked:
                return self._parking(attempt, claim)
            if isinstance(error, RetryAfter):
                if claimed.state_version > behavior.version:
                    self._complain(str(error.__cause__))
            elif not isinstance(error, LeaseLost):
                logger.warning("%r failed", turn, exc_info=error)
            fatal = behavior.retry.give_up_on if behavior.retry else ()
            return attempt.releasing(release_after(error, attempt.claimed, fatal))
        finally:
            attempt.is_over, attempt.seat = True, None
            seat.leave()
            # What outlives a turn by a commit is scanned by the garbage collector, twice.
            current_seat.reset(entered)
            self._running.pop(attempt.claimed.lease, None)

    def _parking(self, attempt: Attempt, claim: Claim) -> Ending | None:
        if isinstance(attempt.ending, Commit) and self._is_needed():
            return replace(attempt.ending, next=claim, wait_for_room=False)
        return attempt.ending

    def _is_stop(self, error: BaseException) -> bool:
        """A sys.exit(), or a cancellation of its own task, is the behavior's failure alone."""
        if isinstance(error, Exception | SystemExit):
            return False
        if isinstance(error, BaseExceptionGroup):
            return any(map(self._is_stop, error.exceptions))
        if isinstance(error, Unwound | TurnCancelled):
            return False
        if isinstance(error, asyncio.CancelledError):
            return self._host is not None and (
                self._host.cancelling() > 0 or anyio.current_effective_deadline() == -math.inf
            )
        return True

    async def _renew(self, every_s: float) -> None:
        await renew_while(
            lambda: self._running or self._vacant, self._link, self._running, every_s, self.clock
        )
        self._renewing = False


async def _run_errand(errand: Callable[[], Awaitable[Any]], done: Future[Any]) -> None:
    try:
        done.set_result(await errand())
    except Exception as error:
        done.set_exception(error)
    finally:
        if not done.done():
            done.set_exception(StoreUnavailable(CLOSED))
