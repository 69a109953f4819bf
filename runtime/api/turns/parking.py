"""The one way in which a turn waits: it commits a part, and goes on in memory or is unwound."""

import secrets
import time
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from dataclasses import replace

from perdure.actors.core.checks import check_fields
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.effects import NewMessage
from perdure.actors.turns.release import Release
from perdure.actors.waits.records import NewWait, WaitOutcome
from perdure.api.turns.attempt import Attempt, Unwound
from perdure.api.turns.buffer import NewResult, signature_of
from perdure.api.turns.failures import final, reason_of
from perdure.api.turns.kb import forget_edits
from perdure.api.turns.leasing import give_back, local_claim
from perdure.api.turns.notes import Act, Failure, Notes, Reading, WaitNote, question_of
from perdure.api.turns.saved_errors import save_error
from perdure.api.turns.seen import Seen
from perdure.api.turns.steps import owner_name
from perdure.api.turns.tab import release_for
from perdure.links.futures import outcome_of, sleep
from perdure.persist.errors import (
    Conflict,
    Error,
    Invalid,
    OutcomeUnknown,
    StoreUnavailable,
    TooLarge,
)
from perdure.persist.values import records
from perdure.persist.values.records import Opaque

WAITS_MAX = 10_000
_CLASH_S = 0.005
_POLL_S = 0.001

# The attempt in one of whose limits the caller has a place.
inside_limit: ContextVar[Attempt | None] = ContextVar("perdure limit", default=None)


async def wait(
    attempt: Attempt,
    new: NewWait,
    ask: NewMessage | None = None,
    about: tuple[str, str] | None = None,
) -> WaitOutcome:
    """`about` is a digest of what may not change, and the start of that for a person to read."""
    attempt.require_open()
    check_fields(new)
    if attempt.migration is not None or inside_limit.get() is attempt:
        place = "a migration" if attempt.migration else "a limit"
        raise final(Invalid(f"a turn cannot wait inside {place}"))
    run = attempt.steps.current
    within = tuple(run.lineage()) if run else ()
    for each in within:
        each.has_waited = True
    note = WaitNote(new.kind, new.name, [each.identity for each in within], *(about or ()))
    if attempt.line is not None:
        async with attempt.line.place(attempt, within):
            return await _in_turn(attempt, new, note, ask)
    if attempt.waiter is not None:
        attempt.has_clashed = True
        raise final(Invalid("a turn has one wait at a time; assign tasks, and use turn.gather"))
    attempt.waiter = within
    try:
        # A second wait from another task is refused before this one commits, and on a replay alike.
        await sleep(0, attempt.link)
        if attempt.has_clashed:
            attempt.has_clashed = False
            await sleep(_CLASH_S, attempt.link)
        return await _in_turn(attempt, new, note, ask)
    finally:
        attempt.waiter = None


def has_assigned(attempt: Attempt, ref: str) -> bool:
    known = attempt.assigned = attempt.assigned or set()
    if ref not in known:
        known.update(f"task_{task.token}@" + task.to for task in attempt.buffer.tasks)
    return ref in known or (attempt.past is not None and ref in attempt.past.assigned)


async def _in_turn(
    attempt: Attempt, new: NewWait, note: WaitNote, ask: NewMessage | None
) -> WaitOutcome:
    attempt.require_open()
    past, is_afresh = attempt.past, False
    if past is not None and (error := past.other_wait_than(note)):
        raise attempt.diverge(error)
    if ask is not None:
        attempt.add(ask)
    if past is not None:
        await attempt.catch_up(lambda: past.divergence_at(note))
        if is_afresh := past.has_wait_to_call:
            if (outcome := past.pass_wait(attempt.owners())) is not None:
                return outcome
            if ask is not None:
                attempt.buffer.add(ask := replace(ask, token=secrets.token_hex(10)))
    if attempt.part >= WAITS_MAX and not is_afresh:
        raise final(TooLarge(f"a turn may pass {WAITS_MAX:,} waits; go on in a new one"))
    await _other_steps_end(attempt)
    if attempt.calls:
        await _other_calls_end(attempt)
    if ask is not None:
        new = replace(new, children=[f"msg_{ask.token}"])
    return await _park(attempt, replace(new, version=attempt.version), None if is_afresh else note)


async def _other_steps_end(attempt: Attempt) -> None:
    """They have been paid for, and could not be saved once the lease is gone."""
    if attempt.line is not None:
        await attempt.line.settle(attempt)
        return
    while busy := attempt.steps.running.difference(attempt.waiter or ()):
        with suppress(Exception):
            await outcome_of(busy.pop().outcome, attempt.link)
        attempt.require_open()


async def _other_calls_end(attempt: Attempt) -> None:
    """A read, or the write of a page, belongs to the part in which it began. No new one begins."""
    attempt.suspension = suspension = Future[None]()
    try:
        while attempt.calls:
            await sleep(_POLL_S, attempt.link)
    finally:
        attempt.suspension = None
        suspension.set_result(None)


def _lingering_s(attempt: Attempt, new: NewWait) -> float:
    patience_s, seat = attempt.claimed.park_after, attempt.seat
    length_s = new.timeout if new.until is None else new.until - time.time()
    if new.kind == "sleep" and (length_s or 0) > patience_s:
        return 0
    return patience_s if seat is None or seat.pool.may_linger() else 0


async def _park(attempt: Attempt, new: NewWait, note: WaitNote | None) -> WaitOutcome:
    claimed, seat, rejoin = attempt.claimed, attempt.seat, None
    if timeout := _lingering_s(attempt, new):
        rules = seat.pool.rules if seat else ()
        rejoin = local_claim(agent=claimed.agent, rejoin=claimed.turn, timeout=timeout, rules=rules)
    # A wait that is made afresh ends no part, so the effects of that part's saved steps must wait.
    withheld: dict[str, list[Opaque]] = {}
    if note is None:
        withheld, claimed.effects = claimed.effects, {}
    commit = await attempt.commit(rejoin)
    commit = replace(commit, wait=replace(new, notes=_notes_of(attempt, note) if note else None))
    if rejoin is None:
        attempt.is_parked, attempt.ending = True, commit
        raise Unwound
    expected = attempt.part + (note is not None)
    begin_next_part(attempt)
    attempt.suspension = suspension = Future[None]()
    goes_on = False
    try:
        if again := await _commit_and_rejoin(attempt, commit):
            outcome = again.parts[-1].outcome if again.parts else None
            if (
                outcome
                and again.part == expected
                and (seat is None or seat.pool.watch(again, seat.scope))
            ):
                again.once, again.effects = claimed.once, again.effects | withheld
                attempt.claimed, attempt.part = again, again.part
                goes_on, attempt.ending = True, None
                if attempt.emitter is not None:
                    attempt.emitter.attach(again.lease, attempt.link)
                return outcome
            await give_back(attempt.link, Release(again.agent, again.lease))
        raise Unwound
    finally:
        attempt.is_parked, attempt.suspension = not goes_on, None
        suspension.set_result(None)


def begin_next_part(attempt: Attempt) -> None:
    """What the turn's other tasks buffer from here on belongs to the next part."""
    result = attempt.buffer.result
    for message in attempt.buffer.messages:
        attempt.note_done(message)
    attempt.begin_part()
    if result is not None:
        attempt.buffer.add(NewResult(result))
    attempt.part += 1
    for kb in attempt.kbs.values():
        forget_edits(kb)
    for run in attempt.steps.running:
        run.effects, run.tokens = [], 0


async def _commit_and_rejoin(attempt: Attempt, commit: Commit) -> Claimed | None:
    seat, link, again = attempt.seat, attempt.link, None
    # Should the commit never be made, the input must not wait out its lease.
    attempt.ending = Release(commit.agent, commit.lease)
    if seat is not None:
        seat.pool.unwatch(commit.lease)
    try:
        async with seat.vacated(link) if seat else nullcontext():
            again = await link.call(commit)
            attempt.ending = Release(again.agent, again.lease) if again else None
    except OutcomeUnknown:
        pass
    except (Conflict, StoreUnavailable):
        attempt.ending = release_for(commit)
    except Error as error:
        attempt.ending = release_for(commit, reason_of(error))
    return again


def _notes_of(attempt: Attempt, wait: WaitNote) -> Opaque:
    """A step that is saved, or has raised, does not run again. So its own notes are left out."""
    notes, texts = Notes(wait, attempt.version), dict[bytes, int]()
    for run, act in attempt.acts:
        if run is None or run.is_open:
            what = act if isinstance(act, str) else signature_of(act)
            is_required = run is None or run in attempt.steps.running
            notes.acts.append(Act(owner_name(run), what, getattr(act, "token", None), is_required))
    for run, asked, answer in attempt.readings:
        if run is not None and not run.is_open:
            continue
        if isinstance(answer, Exception):
            reading = Reading(owner_name(run), question_of(asked), error=save_error(answer))
        else:
            number = texts.setdefault(records.dump_arguments(answer), len(texts))
            reading = Reading(owner_name(run), question_of(asked), number)
        notes.readings.append(reading)
    notes.texts = [*map(Opaque, texts)]
    notes.assigned = [f"task_{task.token}@" + task.to for task in attempt.buffer.tasks]
    attempt.assigned = attempt.assigned or set()
    attempt.assigned.update(notes.assigned)
    notes.failures = [
        Failure(owner, step, None if error is None else save_error(error))
        for owner, step, error in attempt.failures
    ]
    seen = attempt.seen = attempt.seen or Seen()
    seen.fill_in(notes, attempt)
    seen.add(notes)
    return Opaque(records.dump_arguments(notes))
