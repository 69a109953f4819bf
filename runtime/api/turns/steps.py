"""A turn's steps: each runs once, and is saved with the effects that it has buffered."""

import hashlib
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from inspect import isawaitable
from typing import Any

from perdure.actors.turns.claim import Claimed
from perdure.actors.turns.effects import token_at
from perdure.actors.turns.steps import SaveOnce, identity_of
from perdure.api.turns import captures
from perdure.api.turns.buffer import Buffer, InnerStep, NewEdit, dump_effect, load_effect
from perdure.api.turns.failures import final
from perdure.api.turns.kb import PendingEdit, TurnKnowledgeBase, buffer_edit, checked_edit
from perdure.links.futures import outcome_of
from perdure.links.link import Link, shielded
from perdure.persist.errors import Invalid, TooLarge, UnsupportedValue
from perdure.persist.values import codec
from perdure.persist.values.records import NULL, Encoded

# Begins the identity of a migration's steps, which share the input's rows.
_MIGRATION = "\0migration "

Kbs = Callable[[str], TurnKnowledgeBase]


def derive(seed: str, what: str) -> str:
    return hashlib.sha256(f"{seed}/{what}".encode()).hexdigest()[:20]


def stored(value: Any, what: str) -> Encoded:
    try:
        return codec.encode(value)
    except (UnsupportedValue, TooLarge) as error:
        raise final(type(error)(f"{what}: {error}")) from None


@dataclass(eq=False)
class _Run:
    """One step, in one attempt."""

    seed: str
    work: list[Any]
    tokens: int = 0
    # While its function runs: the effects so far, who has called it, and its outcome to come.
    effects: list[Any] | None = None
    caller: "_Run | None" = None
    outcome: Future[None] = field(default_factory=Future)


_running: ContextVar[tuple["Steps", _Run] | None] = ContextVar("perdure step", default=None)


class Steps:
    """Every effect of a turn passes here, on its way to the buffer."""

    def __init__(self, claimed: Claimed, migration: int | None) -> None:
        self.buffer = Buffer()
        self._claimed = claimed
        self._prefix = "" if migration is None else f"{_MIGRATION}{migration} "
        self._seed = derive(claimed.seed, self._prefix) if self._prefix else claimed.seed
        self._tokens = 0
        self._runs: dict[str, _Run] = {}
        # The saved steps whose effects are in the buffer.
        self._replayed: set[str] = set()
        self._lock = threading.Lock()

    def _current(self) -> _Run | None:
        if self._runs and (running := _running.get()) and running[0] is self:
            return None if running[1].effects is None else running[1]
        return None

    def add(self, effect: Any) -> None:
        self.buffer.add(effect)
        if self._runs:
            self.note(effect)

    def note(self, effect: Any) -> None:
        if (run := self._current()) and run.effects is not None:
            run.effects.append(effect)

    def next_token(self) -> str:
        """A step counts its own, so that its ids stay whatever else another attempt does."""
        with self._lock:
            if self._runs and (run := self._current()):
                run.tokens += 1
                return token_at(run.seed, run.tokens)
            self._tokens += 1
            return token_at(self._seed, self._tokens - 1)

    @property
    def key(self) -> str:
        if (run := self._current()) is None:
            raise Invalid("step_key is for use inside the function of a `once`")
        return run.seed

    async def once(
        self,
        link: Link,
        kb: Kbs,
        name: str,
        function: Any,
        args: tuple[Any, ...],
        call: Callable[[], Any],
    ) -> Encoded:
        """`call` calls `function` with `args`."""
        digest = _digest(name, args)
        identity, work = identity_of(self._prefix + name, digest), captures.look_at(function)
        while True:
            with self._lock:
                run = self._runs.get(identity)
                is_saved = identity in self._claimed.once
                is_ours = not is_saved and (run is None or run.outcome.done())
                if run is None:
                    run = self._runs[identity] = _Run(derive(self._claimed.seed, identity), work)
                elif is_ours:
                    run.work, run.outcome = work, Future()
            if is_ours:
                save = SaveOnce(
                    self._claimed.agent, self._claimed.lease, self._prefix + name, NULL, digest
                )
                await self._run(link, run, identity, save, function, call)
                break
            if not is_saved:
                await self._share(link, name, run)
            if identity in self._claimed.once:
                _require_same_work(name, run.work, work, captures.look_at(function))
                self._replay(identity, kb)
                break
        self.note(InnerStep(identity))
        return self._claimed.once[identity]

    async def _share(self, link: Link, name: str, run: _Run) -> None:
        if run in _callers(self._current()):
            raise final(Invalid(f"the step {name!r} calls itself"))
        # If its first caller is cancelled, the next one runs it.
        with suppress(CancelledError):
            await outcome_of(run.outcome, link)

    async def _run(
        self,
        link: Link,
        run: _Run,
        identity: str,
        save: SaveOnce,
        function: Any,
        call: Callable[[], Any],
    ) -> None:
        effects: list[Any] = []
        run.caller, run.effects = self._current(), effects
        entered = _running.set((self, run))
        try:
            result = stored(await _awaitable(save.name, call()), f"the step {save.name!r}")
            run.work = captures.without_outputs(run.work, captures.look_at(function))
            # It has been paid for by now.
            with shielded(link):
                notes = [dump_effect(effect) for effect in await _checked(effects)]
                saved = await link.call(replace(save, value=result, effects=notes))
            self._replayed.add(identity)
            self._claimed.once[identity] = saved
            run.outcome.set_result(None)
        except BaseException as error:
            # A caller that catches the error goes on with what the step has buffered.
            if run.caller is not None and run.caller.effects is not None:
                run.caller.effects += effects
            run.outcome.set_exception(error if isinstance(error, Exception) else CancelledError())
            raise
        finally:
            run.effects = None
            _running.reset(entered)

    def _replay(self, identity: str, kb: Kbs) -> None:
        if identity in self._replayed:
            return
        self._replayed.add(identity)
        for effect in map(load_effect, self._claimed.effects.get(identity, ())):
            if isinstance(effect, InnerStep):
                self._replay(effect.identity, kb)
            elif isinstance(effect, NewEdit):
                buffer_edit(kb(effect.kb), effect.edit)
            else:
                self.buffer.add(effect)

    def replay_the_rest(self, kb: Kbs) -> None:
        """A step has happened, even if this attempt has taken another way. Its effects go first."""
        later, self.buffer = self.buffer.effects, Buffer()
        for identity in self._claimed.effects:
            if identity.startswith(self._prefix) and (
                self._prefix or not identity.startswith(_MIGRATION)
            ):
                self._replay(identity, kb)
        self.buffer.extend(later)


def _digest(name: str, args: tuple[Any, ...]) -> str | None:
    if not args:
        return None
    text = codec.canonical(stored(list(args), f"the arguments of the step {name!r}"))
    return hashlib.sha256(text).hexdigest()[:32]


def _callers(run: _Run | None) -> Iterator[_Run]:
    while run is not None:
        yield run
        run = run.caller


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
