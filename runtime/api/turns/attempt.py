"""One run of a behavior: what it reads and buffers, part after part, behind the `Turn` it holds."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from random import Random
from typing import TYPE_CHECKING, Any, TypeVar, cast

from perdure.actors.agents import memory
from perdure.actors.core.operation import Operation
from perdure.actors.history.records import Amounts
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.effects import NewEdits, NewEvolution, NewMessage, token_at
from perdure.actors.turns.release import Release
from perdure.api.turns.buffer import (
    Buffer,
    Emitted,
    Forgotten,
    NewEdit,
    NewResult,
    Recalled,
    Remembered,
    signature_of,
)
from perdure.api.turns.emitting import Emitter
from perdure.api.turns.kb import PendingEdit, TurnKnowledgeBase, checked_edits
from perdure.api.turns.line import Line
from perdure.api.turns.notes import question_of
from perdure.api.turns.past import Past, step_act
from perdure.api.turns.saved_errors import rebuild_error
from perdure.api.turns.seen import Seen
from perdure.api.turns.steps import Run, Steps, derive
from perdure.api.turns.tab import Tab
from perdure.api.turns.tracing import current_trace
from perdure.links.futures import outcome_of, sleep
from perdure.links.link import Link
from perdure.persist.errors import Diverged, Error, Invalid
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

if TYPE_CHECKING:
    from perdure.api.turns.places import Seat

R = TypeVar("R")

# The pauses in which a turn's other tasks may catch up, before it is taken to have diverged.
_CATCHING_UP_S = (0, 0, 0, 0, 0.001, 0.01, 0.1, 0.9)
# These say something of the moment, and nothing of what was asked.
_PASSING = ("StoreUnavailable", "OutcomeUnknown", "LeaseLost")


class Unwound(BaseException):
    """Takes a parked turn's behavior off the stack. No handler of `Exception` can swallow it."""


# orjson takes it for a dataclass only if it says so itself.
@dataclass
class _VettedCommit(Commit):  # type: ignore[misc]
    vetted = True


class Attempt:
    # These stay as they are for most turns, which so pay nothing for them.
    seat: Seat | None = None
    past: Past | None = None
    seen: Seen | None = None
    random: Random | None = None
    assigned: set[str] | None = None
    # The last reply of its finished parts.
    replied: Encoded | None = None
    # Once its behavior is being unwound, with what its worker must still do.
    is_parked = False
    ending: Commit | Release | None = None
    # While it waits in memory.
    suspension: Future[None] | None = None
    # It fails the attempt, even if the behavior has caught it.
    divergence: Diverged | None = None
    # The steps that its wait is inside, while it has one, and whether a second was refused.
    waiter: tuple[Run, ...] | None = None
    has_clashed = False
    # With it, waits from several tasks are taken one after another.
    line: Line | None = None
    limit_waits = 0
    # For a replay of the history: gives a step's result by its name and identity, or has it run.
    stand_in: Callable[[str, str], Encoded | None] | None = None
    is_over = False

    def __init__(
        self,
        link: Link,
        claimed: Claimed,
        deps: Any = None,
        version: int | None = None,
        *,
        migrates: bool = False,
    ) -> None:
        self.link = link
        self.claimed = claimed
        self.deps = deps
        self.version = version or claimed.state_version
        # The state version that it brings its agent to, if it is a migration.
        self.migration = version if migrates else None
        self.steps = Steps(self.migration)
        self.kbs: dict[str, TurnKnowledgeBase] = {}
        # The reads and page writes that are under way.
        self.calls: list[None] = []
        if claimed.parts and not migrates:
            self.past = Past(claimed.parts, claimed.once)
            self.version, self.seen = self.past.notes[0].version, Seen(self.past.notes)
        self.begin_part()

    def begin_part(self) -> None:
        self.part, self.buffer = self.claimed.part, Buffer()
        self.keys: dict[str, Encoded | None] = {}
        # The stored memory and evolution data, if it has read those.
        self.whole_reads: dict[str, Any] = {}
        self.saved_reads: Recalled | None = None
        self.own_writes: list[str] = []
        # For its notes, should it end in a wait.
        self.acts: list[tuple[Run | None, Any]] = []
        self.readings: list[tuple[Run | None, Any, Any]] = []
        self.failures: list[tuple[str, str, Exception | None]] = []
        self._tokens = 0
        self.emitter: Emitter | None = None
        self.tab: Tab | None = None

    def require_open(self) -> None:
        if self.is_parked:
            raise Unwound
        if self.is_over:
            raise Invalid("this turn is over, so nothing more can be written through it")

    async def ready(self) -> None:
        """While one task of the turn waits, the others have no lease to read or save under."""
        while self.suspension is not None:
            await outcome_of(self.suspension, self.link)
        if self.is_parked:
            raise Unwound

    def owners(self) -> list[str]:
        """The caller's own, and then those that it is inside."""
        run = self.steps.current
        return [*(each.owner for each in (run.lineage() if run else ())), ""]

    def seed_for(self, purpose: str) -> str:
        """The same on every attempt, and another in each step."""
        return derive(self.claimed.seed, f"{self.steps.prefix}{self.owners()[0]} {purpose}")

    # Reads

    def replay(self, asked: Any, as_type: Any) -> tuple[Any] | None:
        """What a finished part was given."""
        found = self.past and self.past.reading(self.owners()[0], question_of(asked))
        if not found:
            return None
        text, error = found
        if error is not None:
            raise rebuild_error(error)
        return (records.load(text or b"null", as_type),)

    async def reread(self, asked: Any, as_type: Any) -> tuple[Any] | None:
        """With its steps saved, one task may be ahead of the wait that another was in by then."""
        past, owner, what = self.past, self.owners()[0], question_of(asked)
        # It gives up before a wait would, which may be waiting for this task.
        for pause_s in _CATCHING_UP_S[:-1]:
            if not (past and past.is_early(owner, what)) or (pause_s and self.waiter is None):
                break
            await sleep(pause_s, self.link)
        return self.replay(asked, as_type)

    def note(self, asked: Any, answer: R) -> R:
        if self.past is None or not self.past.is_replaying:
            self.readings.append((self.steps.current, asked, answer))
        return answer

    async def read(self, asked: Any, as_type: Any, fetch: Callable[[], Awaitable[R]]) -> R:
        if self.past is not None and (then := await self.reread(asked, as_type)):
            return cast(R, then[0])
        await self.ready()
        self.calls.append(None)
        try:
            return self.note(asked, await fetch())
        except Error as error:
            if type(error).__name__ not in _PASSING:
                self.note(asked, error)
            raise
        finally:
            self.calls.pop()

    async def call(self, op: Operation[R]) -> R:
        """As a link, for reads and for the writes that take effect at once."""
        if op.spec.writes:
            await self.ready()
            self.require_open()
            if (past := self.past) is not None:
                what = (self.owners()[0], question_of(op))
                await self.catch_up(lambda: past.unexpected(*what))
            self._is_new(question_of(op))
        return await self.read(op, op.spec.result_type, lambda: self.link.call(op))

    async def stored_key(self, key: str) -> Encoded | None:
        if key not in self.keys:
            if self.suspension is not None or self.is_parked:
                await self.ready()
            claimed = self.claimed
            found = claimed.prefetched
            if key not in found:
                self.calls.append(None)
                try:
                    found = await self.link.call(memory.Recall(claimed.agent, key, claimed.lease))
                finally:
                    self.calls.pop()
            if self.past is not None and self.past.is_replaying:
                return found.get(key)
            self.keys[key] = found.get(key)
        return self.keys[key]

    @property
    def is_replaying(self) -> bool:
        return self.past is not None and self.past.is_replaying

    # Effects

    def _is_new(self, act: Any) -> bool:
        """False if a finished part has done it, whose token it is then given."""
        if self.past is not None:
            what = act if isinstance(act, str) else signature_of(act)
            if done := self.past.match(self.owners()[0], what):
                if done.token is not None:
                    act.token = done.token
                return False
            if self.past.is_replaying:
                raise self.diverge(self.past.surplus(what))
        self.acts.append((self.steps.current, act))
        return True

    def diverge(self, error: Diverged) -> Diverged:
        self.divergence = self.divergence or error
        return error

    def add(self, effect: Any) -> None:
        if self.is_parked:
            if hasattr(effect, "token"):
                effect.token = self._next_token(None)
            return
        if self.is_over:
            self.require_open()
        if self.seen is not None and isinstance(effect, Remembered | Forgotten | NewEvolution):
            self._require_fresh(self.seen, getattr(effect, "key", None))
        run = self.steps.current
        if self.past is None:
            self.acts.append((run, effect))
        elif not self._is_new(effect):
            self.note_done(effect)
            return
        if getattr(effect, "token", "") is None:
            effect.token = self._next_token(run)
        self.buffer.add(effect)
        if run is not None:
            run.effects.append(effect)

    def note_done(self, effect: Any) -> None:
        """Of a finished part."""
        if isinstance(effect, NewMessage) and effect.is_reply:
            self.replied = effect.body

    def set_result(self, value: Encoded) -> None:
        """It is no effect of a part, and so lasts through the waits that follow."""
        if not self.is_parked:
            self.require_open()
            self.buffer.add(result := NewResult(value))
            if run := self.steps.current:
                run.effects.append(result)

    def emit(self, value: Encoded, *, is_saved: bool = False) -> None:
        if self.is_parked or self.migration is not None:
            return
        self.require_open()
        if is_saved or not self.is_replaying:
            lease = self.claimed.lease if self.suspension is None else None
            self.emitter = self.emitter or Emitter(self.claimed.agent, lease)
            self.emitter.add(value, self.link)
            if not is_saved and (run := self.steps.current):
                run.effects.append(Emitted(value))

    def spend(self, amounts: Amounts) -> None:
        if not (self.is_parked or self.is_replaying):
            self.tab = self.tab or Tab()
            self.tab.add(self.steps.current, amounts)

    def _next_token(self, run: Run | None) -> str:
        """A step counts its own, so that its ids stay whatever else another attempt does."""
        if run is not None:
            run.tokens += 1
            return token_at(self.seed_for(f"part {self.part}"), run.tokens)
        self._tokens += 1
        is_plain = not (self.part or self.migration)
        seed = self.claimed.seed if is_plain else self.seed_for(f"part {self.part}")
        return token_at(seed, self._tokens - 1)

    def _require_fresh(self, seen: Seen, key: str | None) -> None:
        """A refusal is noted as a read is, since the behavior may have caught it and gone on."""
        if self.replay(asked := f"write {key!r}", type(None)) or self.is_replaying:
            return
        if seen.is_stale(self, key):
            raise self.note(asked, seen.refusal(key))
        if self.claimed.stale:
            self.note(asked, None)

    def kb(self, name: str) -> TurnKnowledgeBase:
        if name not in self.kbs:
            self.kbs[name] = TurnKnowledgeBase(self, name, self._takes_edit)
        return self.kbs[name]

    def _takes_edit(self, name: str, pending: PendingEdit) -> bool:
        if self.is_parked:
            return False
        self.require_open()
        is_new, run = self._is_new(NewEdit(name, pending.edit)), self.steps.current
        if is_new and run is not None:
            run.effects.append(pending)
        return is_new

    def take_effects(self) -> list[Any]:
        effects, self.buffer = self.buffer.effects, Buffer()
        return effects

    async def begin_step(self, identity: str) -> None:
        await self.ready()
        self.require_open()
        what, past = step_act(identity), self.past
        if past is not None:
            if past.match(self.owners()[0], what):
                return
            await self.catch_up(lambda: past.surplus(what) if past.is_replaying else None)
        self.acts.append((self.steps.current, what))

    async def catch_up(self, divergence: Callable[[], Diverged | None]) -> None:
        if self.line is not None and divergence() is not None:
            await self.line.let_others_work(self, lambda: divergence() is None)
        for pause_s in _CATCHING_UP_S:
            if divergence() is None:
                return
            await sleep(pause_s, self.link)
        if error := divergence():
            raise self.diverge(error)

    # The end of a part

    async def commit(self, next: Claim | None, **more: Any) -> Commit:
        """Of all that is buffered, which a later part then does not have."""
        if self.divergence is not None:
            raise self.divergence
        claimed = self.claimed
        if claimed.effects:
            self.steps.apply_the_rest(self)
        if self.kbs:
            more["edit_kbs"] = [NewEdits(n, await checked_edits(kb)) for n, kb in self.kbs.items()]
        if self.seen is not None:
            more["expect"] = self.seen.expectations(self)
        if self.emitter is not None:
            more |= self.emitter.close()
        if self.tab is not None:
            more |= self.tab.as_arguments(claimed)
        return _VettedCommit(
            claimed.agent,
            claimed.lease,
            **self.buffer.as_arguments(),
            **more,
            reads=tuple(self.keys),
            trace=current_trace(),
            state_version=self.migration,
            next=next,
            repeatable=False,
            wait_for_room=next is None or next.rejoin is not None,
            own_writes=self.own_writes or (),
            apart=True,
            part=self.part,
        )

    def releasing(self, release: Release) -> Release:
        """With what it has spent. It emits no more."""
        if self.emitter is not None:
            self.emitter.close()
        return replace(release, **self.tab.as_arguments(self.claimed)) if self.tab else release

    async def finish(self, next: Claim | None = None) -> Commit:
        if self.past is not None and (error := self.past.divergence_at(None)):
            self.diverge(error)
        if self.replied is not None and not self.buffer.has_result:
            self.buffer.add(NewResult(self.replied))
        self.is_over = True
        return await self.commit(next)
