"""The finished parts of a turn, against which its behavior runs again from the top.

Nothing here depends on the order of concurrent tasks. A step that is saved does not run, so its
notes are left out, and to give its result is to pass the waits inside it.
"""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Container, Sequence

from perdure.actors.core.machine import read_record
from perdure.actors.waits.records import FinishedPart, WaitOutcome
from perdure.api.turns.notes import Act, Failure, Notes, Reading, WaitNote, owner_of
from perdure.api.turns.saved_errors import SavedError
from perdure.persist.errors import Diverged
from perdure.persist.values.records import Opaque


def step_act(identity: str) -> str:
    return f"the step {identity!r}"


def _diverged(then: object, now: object) -> Diverged:
    return Diverged(
        f"a finished part of this turn had {then}, and this code has {now}; "
        "run the code that began it, or branch on turn.version"
    )


class Past:
    def __init__(self, parts: Sequence[FinishedPart], saved: Container[str]) -> None:
        self.notes = notes = [read_record("of a finished part", p.notes, Notes) for p in parts]
        self.assigned = {ref for part in notes for ref in part.assigned}
        self._outcomes = [part.outcome for part in parts]
        self._failures: dict[tuple[str, str], deque[tuple[int, Failure]]] = defaultdict(deque)
        # The owners that have failed, and the last part in which each step has.
        failed, failed_in = set[str](), dict[str, int]()
        for number, part in enumerate(notes):
            for failure in part.failures:
                earlier = self._failures[failure.owner, failure.step]
                failed.add(owner_of(failure.owner, failure.step, len(earlier)))
                earlier.append((number, failure))
                failed_in[failure.step] = number
        self._acts: dict[tuple[str, str], deque[tuple[int, Act]]] = defaultdict(deque)
        self._missing = Counter[int]()
        self._readings: dict[tuple[str, str], list[tuple[int, deque[Reading]]]] = defaultdict(list)
        # The waits yet to be passed, those of them that the code must itself call, and by step.
        self._ahead = set(range(len(notes)))
        self._to_call: deque[int] = deque()
        self._inside: dict[str, deque[int]] = defaultdict(deque)
        for number, part in enumerate(notes):
            for act in part.acts:
                if act.owner not in failed and act.owner.partition(":")[2] not in saved:
                    self._acts[act.owner, act.what].append((number, act))
                    self._missing[number] += act.is_required
            for reading in part.readings:
                by_part = self._readings[reading.owner, reading.what]
                if not by_part or by_part[-1][0] != number:
                    by_part.append((number, deque()))
                by_part[-1][1].append(reading)
            over = [s for s in part.wait.within if s in saved or failed_in.get(s, 0) > number]
            for step in over:
                self._inside[step].append(number)
            if not over:
                self._to_call.append(number)
        # The first part that each owner may be in, the first of all, and the first unchecked.
        self._reached: dict[str, int] = {}
        self._part = self._checked = 0

    @property
    def is_replaying(self) -> bool:
        return bool(self._ahead)

    def match(self, owner: str, what: str) -> Act | None:
        """The act that has already happened, if this is one."""
        if not (acts := self._acts.get((owner, what))):
            return None
        number, act = acts.popleft()
        self._missing[number] -= act.is_required
        return act

    def unexpected(self, owner: str, what: str) -> Diverged | None:
        is_new = self.is_replaying and not self._acts.get((owner, what))
        return self.surplus(what) if is_new else None

    def surplus(self, what: str) -> Diverged:
        return _diverged(self._expected(self._part) or self.notes[self._part].wait, what)

    def _expected(self, through: int) -> str | None:
        for acts in self._acts.values():
            for number, act in acts:
                if number <= through and act.is_required:
                    return act.what
        return None

    def _next_readings(self, owner: str, what: str) -> tuple[int, deque[Reading]]:
        by_part = self._readings.get((owner, what), [])
        at = bisect_left(by_part, self._reached.get(owner, 0), key=lambda each: each[0])
        return by_part[at] if at < len(by_part) else (0, deque())

    def is_early(self, owner: str, what: str) -> bool:
        """Whether the read may be one that came only after a wait which is yet to be passed."""
        number, readings = self._next_readings(owner, what)
        return number > self._part if readings else self.is_replaying

    def reading(self, owner: str, what: str) -> tuple[Opaque | None, SavedError | None] | None:
        """What the read gave then. None for a new one."""
        number, readings = self._next_readings(owner, what)
        if number > self._part or not readings:
            return None
        # While it replays, a read that is made more often than it was gives the same again.
        found = readings[0] if len(readings) == 1 and self._ahead else readings.popleft()
        return None if found.text is None else self.notes[number].texts[found.text], found.error

    def failure(self, step: str, owners: Sequence[str]) -> Failure | None:
        if not (failures := self._failures.get((owners[0], step))):
            return None
        part, failure = failures.popleft()
        self.pass_waits_inside(step, owners, before=part)
        return failure

    def uncancelled(self, step: str) -> Diverged:
        return _diverged(f"{step_act(step)} cancelled, as by a timeout", "it go on")

    def pass_waits_inside(
        self, step: str, owners: Sequence[str], before: int | None = None
    ) -> None:
        inside = self._inside.get(step)
        while inside and (before is None or inside[0] < before):
            self._pass(inside.popleft(), owners)

    def _pass(self, number: int, owners: Sequence[str]) -> None:
        self._ahead.discard(number)
        for owner in owners:
            self._reached[owner] = max(number + 1, self._reached.get(owner, 0))
        while self._ahead and self._part not in self._ahead:
            self._part += 1
        if not self._ahead:
            self._part = len(self.notes)

    def other_wait_than(self, wait: WaitNote) -> Diverged | None:
        then = self.notes[self._to_call[0]].wait if self._to_call else wait
        is_same = (then.kind, then.name, then.digest) == (wait.kind, wait.name, wait.digest)
        return None if is_same else _diverged(then, wait)

    def divergence_at(self, wait: WaitNote | None) -> Diverged | None:
        """Before that wait is passed or begun, or with none before the turn ends."""
        now = "its end" if wait is None else wait
        if wait is not None and self._to_call:
            through = self._to_call[0]
        elif self._ahead:
            return _diverged(self._expected(self._part) or self.notes[self._part].wait, now)
        else:
            through = len(self.notes) - 1
        while self._checked <= through:
            if self._missing[self._checked]:
                return _diverged(self._expected(through), now)
            self._checked += 1
        return None

    @property
    def has_wait_to_call(self) -> bool:
        return bool(self._to_call)

    @property
    def next_wait(self) -> WaitNote | None:
        return self.notes[self._to_call[0]].wait if self._to_call else None

    def pass_wait(self, owners: Sequence[str]) -> WaitOutcome | None:
        """None if it is to be made afresh."""
        self._pass(number := self._to_call.popleft(), owners)
        return self._outcomes[number]
