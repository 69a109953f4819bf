"""A turn's steps: each runs once, and is saved with the effects that it has buffered."""

from __future__ import annotations

import asyncio
import hashlib
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from inspect import isawaitable
from itertools import count
from random import Random
from typing import TYPE_CHECKING, Any, NoReturn

import trio

from perdure.actors.turns.steps import SaveOnce, identity_of
from perdure.api.turns import captures
from perdure.api.turns.buffer import (
    Emitted,
    InnerStep,
    InPart,
    NewEdit,
    NewResult,
    Recalled,
    dump_effect,
    load_effect,
)
from perdure.api.turns.failures import final, leaves_of
from perdure.api.turns.kb import PendingEdit, buffer_edit, checked_edit
from perdure.api.turns.notes import Failure, owner_of
from perdure.api.turns.saved_errors import rebuild_error
from perdure.api.turns.seen import add_reads, unsaved_reads
from perdure.links.futures import outcome_of, sleep
from perdure.links.link import blocks, shielded
from perdure.persist.errors import Invalid, TooLarge, UnsupportedValue
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded

if TYPE_CHECKING:
    from perdure.api.turns.attempt import Attempt

# Begins the identity of a migration's steps, which share the input's rows.
_MIGRATION = "\0migration "
_CANCELLED = (asyncio.CancelledError, trio.Cancelled)
# The share of the time limit within which a replay must cancel again what it cancelled then.
_CANCELLED_WITHIN = 0.9


def derive(seed: str, what: str) -> str:
    return hashlib.sha256(f"{seed}/{what}".encode()).hexdigest()[:20]


def stored(value: Any, what: str) -> Encoded:
    try:
        return codec.encode(value)
    except (UnsupportedValue, TooLarge) as error:
        raise final(type(error)(f"{what}: {error}")) from None


@dataclass(eq=False)
class Run:
    """One call of a step's function."""

    identity: str
    name: str
    owner: str
    work: list[Any]
    caller: Run | None
    # How many runs the attempt had begun before it.
    number: int
    # Those of the present part.
    effects: list[Any] = field(default_factory=list)
    tokens: int = 0
    random: Random | None = None
    outcome: Future[None] = field(default_factory=Future)
    # Whether it has neither been saved nor failed, so that it would run again.
    is_open: bool = True
    # The owners of the other calls that wait for it.
    sharers: tuple[str, ...] = ()
    has_waited: bool = False

    def lineage(self) -> Iterator[Run]:
        run: Run | None = self
        while run is not None:
            yield run
            run = run.caller


def owner_name(run: Run | None) -> str:
    return "" if run is None else run.owner


_current: ContextVar[Run | None] = ContextVar("perdure step", default=None)


class Steps:
    def __init__(self, migration: int | None) -> None:
        self.prefix = "" if migration is None else f"{_MIGRATION}{migration} "
        self.running: set[Run] = set()
        # The names of steps that only hold others, so that a replay of the history may run them.
        self.frames: tuple[str, ...] = ()
        # The latest run of each step, and a look at what each saved one was first called with.
        self._runs: dict[str, Run] = {}
        self._works: dict[str, list[Any]] = {}
        # By the caller's owner and the step.
        self._failures: dict[tuple[str, str], int] = {}
        # The saved steps whose effects are in the buffer, or in a finished part.
        self._applied: set[str] = set()
        self._numbers = count()
        self._lock = threading.Lock()

    @property
    def current(self) -> Run | None:
        if not self.running:
            return None
        run = _current.get()
        while run is not None and run not in self.running:
            run = run.caller
        return run

    def identity(self, name: str, args: tuple[Any, ...]) -> str:
        return identity_of(self.prefix + name, _digest(name, args))

    async def once(
        self,
        attempt: Attempt,
        name: str,
        function: Any,
        args: tuple[Any, ...],
        call: Callable[[], Any],
    ) -> Encoded:
        """`call` calls `function` with `args`."""
        digest, saved = _digest(name, args), attempt.claimed.once
        identity, work = identity_of(self.prefix + name, digest), captures.look_at(function)
        caller = self.current
        await attempt.begin_step(identity)
        if attempt.past and (failure := attempt.past.failure(identity, attempt.owners())):
            await self._fail_again(attempt, failure)
        if (
            attempt.stand_in
            and identity not in saved
            and (text := attempt.stand_in(name, identity))
        ):
            saved[identity] = text
        while identity not in saved:
            with self._lock:
                run = self._runs.get(identity)
                if is_ours := run not in self.running and identity not in saved:
                    key = (owner_name(caller), identity)
                    owner = owner_of(*key, self._failures.get(key, 0))
                    run = self._runs[identity] = Run(
                        identity, name, owner, work, caller, next(self._numbers)
                    )
                    self.running.add(run)
                elif run is not None:
                    run.sharers += (owner_name(caller),)
            if run is not None and is_ours:
                await self._run(attempt, run, digest, function, call)
                break
            if run is not None:
                await _share(attempt, run, caller)
        else:
            first = self._works.setdefault(identity, work)
            _require_same_work(name, first, work, captures.look_at(function))
            self._apply(attempt, identity)
            if attempt.past:
                attempt.past.pass_waits_inside(identity, attempt.owners())
        if caller is not None:
            caller.effects.append(InnerStep(identity))
        return saved[identity]

    async def _run(
        self, attempt: Attempt, run: Run, digest: str | None, function: Any, call: Callable[[], Any]
    ) -> None:
        entered, began = _current.set(run), time.monotonic()
        readings, read_before = attempt.readings, len(attempt.readings)
        try:
            result = stored(await _awaitable(run.name, call()), f"the step {run.name!r}")
            self._works[run.identity] = captures.without_outputs(
                run.work, captures.look_at(function)
            )
            await attempt.ready()
            # It has been paid for by now.
            with shielded(attempt.link):
                effects = await _checked(run.effects)
                has_read = attempt.readings is not readings or len(readings) > read_before
                reads = has_read and unsaved_reads(attempt, attempt.saved_reads or Recalled())
                effects += [reads] * (bool(reads) and reads != Recalled())
                if attempt.part and (effects or run.has_waited):
                    effects.insert(0, InPart(attempt.part, run.has_waited))
                claimed, notes = attempt.claimed, [*map(dump_effect, effects)]
                save = SaveOnce(
                    claimed.agent, claimed.lease, self.prefix + run.name, result, digest, notes
                )
                spent = attempt.tab.unrecorded.get(run, {}) if attempt.tab else {}
                seconds = round(time.monotonic() - began, 6)
                result = await attempt.link.call(replace(save, seconds=seconds, spent=spent))
            if reads:
                attempt.saved_reads = add_reads(attempt.saved_reads or Recalled(), reads)
            if attempt.tab is not None:
                attempt.tab.unrecorded.pop(run, None)
            self._applied.add(run.identity)
            attempt.claimed.once[run.identity], run.is_open = result, False
            self.running.discard(run)
            run.outcome.set_result(None)
        except BaseException as error:
            # A caller that catches the error goes on with what the step has buffered.
            if run.caller is not None:
                run.caller.effects += run.effects
            self._note_failure(attempt, run, error)
            self.running.discard(run)
            run.outcome.set_exception(error if isinstance(error, Exception) else CancelledError())
            raise
        finally:
            _current.reset(entered)

    def _count_failure(self, owner: str, step: str) -> None:
        self._failures[owner, step] = self._failures.get((owner, step), 0) + 1

    def _note_failure(self, attempt: Attempt, run: Run, error: BaseException) -> None:
        raised = error if isinstance(error, Exception) else None
        if raised is None and not all(isinstance(leaf, _CANCELLED) for leaf in leaves_of(error)):
            return
        run.is_open = False
        for owner in (owner_name(run.caller), *(() if raised is None else run.sharers)):
            self._count_failure(owner, run.identity)
            attempt.failures.append((owner, run.identity, raised))

    async def _fail_again(self, attempt: Attempt, failure: Failure) -> NoReturn:
        """A step that was cancelled is not run either. It waits for whatever cancelled it then."""
        self._count_failure(failure.owner, failure.step)
        if failure.error is not None:
            raise rebuild_error(failure.error)
        if not blocks(attempt.link):
            await sleep(_CANCELLED_WITHIN * attempt.claimed.time_limit, attempt.link)
        assert attempt.past is not None
        raise attempt.diverge(attempt.past.uncancelled(failure.step))

    def has_applied(self, identity: str) -> bool:
        return identity in self._applied

    def _apply(self, attempt: Attempt, identity: str, *, emits: bool = True) -> None:
        if identity in self._applied:
            return
        self._applied.add(identity)
        effects = [*map(load_effect, attempt.claimed.effects.get(identity, ()))]
        part = effects.pop(0).number if effects and isinstance(effects[0], InPart) else 0
        for effect in effects:
            if isinstance(effect, InnerStep):
                self._apply(attempt, effect.identity, emits=emits)
            elif not (self.prefix or part == attempt.part or isinstance(effect, NewResult)):
                attempt.note_done(effect)
            elif isinstance(effect, Emitted):
                if emits:
                    attempt.emit(effect.value, is_saved=True)
            elif isinstance(effect, Recalled):
                attempt.saved_reads = add_reads(attempt.saved_reads or Recalled(), effect)
            elif isinstance(effect, NewEdit):
                buffer_edit(attempt.kb(effect.kb), effect.edit)
            else:
                attempt.buffer.add(effect)

    def apply_the_rest(self, attempt: Attempt) -> None:
        """A step has happened, even if this attempt has taken another way. Its effects go first."""
        later = attempt.take_effects()
        for identity in attempt.claimed.effects:
            is_migrations = identity.startswith(_MIGRATION)
            if identity.startswith(self.prefix) and is_migrations == bool(self.prefix):
                self._apply(attempt, identity, emits=False)
        attempt.claimed.effects = {}
        attempt.buffer.extend(later)


async def _share(attempt: Attempt, run: Run, caller: Run | None) -> None:
    if caller is not None and run in caller.lineage():
        raise final(Invalid(f"the step {run.name!r} calls itself"))
    # If its first caller is cancelled, the next one runs it.
    with suppress(CancelledError):
        await outcome_of(run.outcome, attempt.link)
    attempt.require_open()


def _digest(name: str, args: tuple[Any, ...]) -> str | None:
    if not args:
        return None
    text = codec.canonical(stored(list(args), f"the arguments of the step {name!r}"))
    return hashlib.sha256(text).hexdigest()[:32]


def _awaitable(name: str, returned: Any) -> Awaitable[Any]:
    if not isawaitable(returned):
        raise final(
            Invalid(
                f"the function of the step {name!r} returned {type(returned).__name__}, and no "
                "awaitable; make it an `async def`, or use perdure.sync"
            )
        )
    return returned


def _require_same_work(name: str, first: list[Any], *looks: list[Any]) -> None:
    if not any(captures.is_same_work(first, look) for look in looks):
        raise final(
            Invalid(
                f"the step {name!r} has already been used in this turn for other code or other "
                f"values; pass what differs as arguments, as in once({name!r}, function, item)"
            )
        )


async def _checked(effects: list[Any]) -> list[Any]:
    """Edits to a knowledge base are saved only if they pass."""
    kept = []
    for effect in effects:
        if not isinstance(effect, PendingEdit):
            kept.append(effect)
        elif edit := await checked_edit(effect):
            kept.append(NewEdit(*edit))
    return kept
