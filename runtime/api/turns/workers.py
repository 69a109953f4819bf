"""Takes turns on the caller's side of the link, so that no actor ever runs a user's code."""

import asyncio
import logging
import math
import traceback
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from inspect import isawaitable
from types import CoroutineType
from typing import Any

import anyio
import sniffio
from anyio.abc import TaskGroup

from perdure.actors.core.checks import NUMBER_MAX
from perdure.actors.registry.kinds import DeclareKind
from perdure.actors.scheduling.leases import overtime
from perdure.actors.turns.claim import Claim, Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.release import Release
from perdure.actors.turns.working import Renew
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.cancel_scope import TurnScope
from perdure.api.turns.tracing import span_of
from perdure.api.turns.turn import Turn, close, commit_of
from perdure.links.link import Link, shielded
from perdure.persist.errors import (
    Conflict,
    Error,
    LeaseLost,
    OutcomeUnknown,
    QueueFull,
    StoreUnavailable,
    TimedOut,
)
from perdure.task_group import in_background, open_task_group

logger = logging.getLogger("perdure")

_REASON_CHARS_MAX = 4000
_RENEWAL_S = 1
# While a server is away, the time limits of the other turns must still be set.
_RENEWAL_PATIENCE_S = 5
_PAUSE_S = 0.1
# A worker ends after so long with nothing to do, unless it is the only free one.
_PATIENCE_S = 5


def local_claim(*, timeout: float | None = None, **fields: Any) -> Claim:
    """A worker in the runtime's own process lives as long as the leases do, however busy it is."""
    return Claim(timeout=timeout, lease_time=NUMBER_MAX, prefetch=True, **fields)


def reason_of(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(reason_of, error.exceptions))[:_REASON_CHARS_MAX]
    text = "".join(traceback.format_exception_only(error)).strip()
    return text.encode(errors="backslashreplace").decode()[:_REASON_CHARS_MAX]


async def _release(link: Link, claimed: Claimed, error: str | None) -> None:
    # If the store is away, its recovery releases the lease.
    with shielded(link), suppress(StoreUnavailable, OutcomeUnknown):
        await link.call(Release(claimed.agent, claimed.lease, error))


@asynccontextmanager
async def take_turn(link: Link, claim: Claim) -> AsyncIterator[Turn]:
    if (claimed := await link.call(claim)) is None:
        raise TimedOut(f"the agent {claim.agent!r} had no input within {claim.timeout:g} s")
    turn = Turn(link, claimed)
    try:
        with span_of(claimed):
            yield turn
            await link.call(await commit_of(turn))
    except BaseException as error:
        close(turn)
        await _release(link, claimed, reason_of(error) if isinstance(error, Exception) else None)
        raise


async def declare(link: Link, behaviors: Mapping[str, Behavior]) -> None:
    """Agents that are spawned after this start at their behavior's state version."""
    for kind, behavior in behaviors.items():
        await link.call(DeclareKind(kind, behavior.version))


@asynccontextmanager
async def run_behaviors(
    link: Link, behaviors: Mapping[str, Behavior], concurrency: int, claim: Claim | None = None
) -> AsyncIterator[None]:
    """On exit, running turns are cancelled and released, which costs them no attempt."""
    if not behaviors:
        yield
        return
    if claim is None:
        claim = local_claim(kinds=tuple(behaviors))
        await declare(link, behaviors)
    async with in_background(_WorkerPool(link, behaviors, concurrency, claim).run):
        yield


class _WorkerPool:
    """Workers that each take one turn after another. Their number follows the load."""

    _group: TaskGroup

    def __init__(
        self, link: Link, behaviors: Mapping[str, Behavior], concurrency: int, claim: Claim
    ) -> None:
        self._link = link
        self._behaviors = behaviors
        self._concurrency = concurrency
        self._claim = claim
        self._size = 1
        # The running turns, by lease.
        self._running: dict[str, TurnScope] = {}
        self._free = 0
        self._renewing = False
        self._complaint = ""

    async def run(self) -> None:
        async with open_task_group() as self._group:
            self._free += 1
            await self._work(self._claim)

    def _grow(self) -> None:
        for _ in range(min(self._size, self._concurrency - self._size)):
            self._size, self._free = self._size + 1, self._free + 1
            self._group.start_soon(self._work, replace(self._claim, timeout=_PATIENCE_S))

    async def _work(self, claim: Claim) -> None:
        with closing(TurnScope()) as scope:
            await self._take_turns(claim, scope)

    async def _take_turns(self, claim: Claim, scope: TurnScope) -> None:
        """A commit carries the next claim, so a turn costs one call."""
        op: Claim | Commit = claim
        claimed = None
        while True:
            try:
                found = await self._link.call(op)
            except Error as error:
                if isinstance(error, QueueFull) and isinstance(op, Commit):
                    self._group.start_soon(self._commit_later, op, claimed)
                else:
                    await self._recover(error, claimed if op is not claim else None)
                op = claim
                continue
            except anyio.get_cancelled_exc_class():
                # The commit may never have left, and a server would wait out the lease.
                if op is not claim and claimed is not None:
                    await _release(self._link, claimed, None)
                raise
            if found is None and self._free == 1:
                op = claim
                continue
            self._free -= 1
            if (claimed := found) is None:
                self._size -= 1
                return
            if claimed.others_wait or not self._free:
                self._grow()
            op = await self._attempt(claimed, claim, scope) or claim
            self._free += 1

    async def _commit_later(self, commit: Commit, claimed: Claimed | None) -> None:
        """It waits outside the pool, whose workers are needed to make the room that it lacks."""
        try:
            await self._link.call(replace(commit, next=None, wait_for_room=True))
        except Error as error:
            await self._recover(error, claimed)

    async def _recover(self, error: Error, claimed: Claimed | None) -> None:
        if isinstance(error, Conflict) and claimed is not None:
            return
        if not isinstance(error, StoreUnavailable | OutcomeUnknown):
            if str(error) != self._complaint:
                logger.error("a turn could not be claimed or committed: %s", error)
            self._complaint = str(error)
            if claimed is not None:
                await _release(self._link, claimed, reason_of(error))
        await anyio.sleep(_PAUSE_S)

    async def _attempt(self, claimed: Claimed, claim: Claim, scope: TurnScope) -> Commit | None:
        turn, scope.deadline = Turn(self._link, claimed), anyio.current_time() + claimed.time_limit
        if not self._renewing:
            self._renewing = True
            shortest_s = min(claimed.lease_time, claimed.time_limit)
            self._group.start_soon(self._renew, min(_RENEWAL_S, shortest_s / 3))
        try:
            with scope, span_of(claimed):
                self._running[claimed.lease] = scope
                return await self._behave(turn, claimed, claim)
            reason = overtime(claimed.time_limit)
            if anyio.current_time() >= scope.deadline:
                logger.warning("%r was cancelled: %s", turn, reason)
        except GeneratorExit:
            raise
        except BaseException as error:
            if _is_stop(error):
                await _release(self._link, claimed, None)
                raise
            if not isinstance(error, LeaseLost):
                logger.warning("%r failed", turn, exc_info=error)
            reason = reason_of(error)
        finally:
            close(turn)
            self._running.pop(claimed.lease, None)
        await _release(self._link, claimed, reason)
        return None

    async def _behave(self, turn: Turn, claimed: Claimed, claim: Claim) -> Commit:
        behavior = self._behaviors[claimed.kind]
        if behavior.migrate is not None and claimed.state_version < behavior.version:
            try:
                await _finished(behavior.migrate(turn, claimed.state_version))
            except Exception as error:
                error.add_note(f"(in the migration from state version {claimed.state_version})")
                raise
            return await commit_of(turn, claim, behavior.version)
        if (result := await _finished(behavior.handle(turn))) is not None:
            turn.set_result(result)
        return await commit_of(turn, claim)

    async def _renew(self, every_s: float) -> None:
        """Renewing is also how a turn learns that its task was cancelled or its agent deleted."""
        while True:
            # The sleep comes first, or each short turn would start a renewer of its own.
            await anyio.sleep(every_s)
            if not self._running:
                break
            # Set only now, since a deadline costs as much as a short turn's own code.
            for scope in self._running.values():
                scope.enforce()
            with anyio.move_on_after(_RENEWAL_PATIENCE_S), suppress(Error):
                for lost in await self._link.call(Renew(list(self._running))):
                    if lost in self._running:
                        self._running[lost].enforce(at_once=True)
        self._renewing = False


def _is_stop(error: BaseException) -> bool:
    """A stray CancelledError or a sys.exit() is the behavior's failure, and nobody else's."""
    if isinstance(error, Exception | SystemExit):
        return False
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_stop, error.exceptions))
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task() if sniffio.current_async_library() == "asyncio" else None
        return task is not None and (
            task.cancelling() > 0 or anyio.current_effective_deadline() == -math.inf
        )
    return True


def _finished(returned: Any) -> Awaitable[Any]:
    # The first test only spares the usual case a call.
    waits = type(returned) is CoroutineType or isawaitable(returned)
    return returned if waits else _as_it_is(returned)


async def _as_it_is(value: Any) -> Any:
    return value
