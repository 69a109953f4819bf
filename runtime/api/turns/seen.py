"""What a turn has read before its waits, so that it never overwrites another's change unseen."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from perdure.actors.agents import memory
from perdure.actors.turns.effects import Expected, digest_of
from perdure.api.turns.buffer import Recalled
from perdure.api.turns.failures import final
from perdure.api.turns.notes import Notes
from perdure.persist.errors import Conflict

if TYPE_CHECKING:
    from perdure.api.turns.attempt import Attempt

# The reads, as notes name them. That of one key is followed by the key.
ALL_MEMORY, EVOLUTION, RECALL = "memory", "evolution", "recall "


class Seen:
    def __init__(self, parts: Iterable[Notes] = ()) -> None:
        self._keys: dict[str, str | None] = {}
        self._saw_all = False
        self._evolution: str | None = None
        for notes in parts:
            self.add(notes)

    def add(self, notes: Notes) -> None:
        if notes.saw_all:
            self._keys, self._saw_all = {}, True
        self._keys |= notes.seen
        self._evolution = notes.evolution or self._evolution

    def fill_in(self, notes: Notes, attempt: Attempt) -> None:
        """What the part that ends has read, as its own writes leave it."""
        buffer, read = attempt.buffer, unsaved_reads(attempt, Recalled())
        add_reads(read, attempt.saved_reads or Recalled())
        notes.seen, notes.saw_all, notes.evolution = read.keys, read.saw_all, read.evolution
        # It may have read only what it had itself written.
        asked = {what for _, what, _ in attempt.readings if isinstance(what, str)}
        for key, text in buffer.memory.items():
            is_known = key in read.keys or key in self._keys or RECALL + key in asked
            if is_known or read.saw_all or self._saw_all:
                notes.seen[key] = digest_of(text)
        if buffer.evolution and (self._evolution or read.evolution or EVOLUTION in asked):
            notes.evolution = digest_of(buffer.evolution.data)

    def expectation(self, attempt: Attempt, key: str | None) -> Expected | None:
        """None if the present part has read it, or no part has."""
        saved = attempt.saved_reads or Recalled()
        if key is None:
            is_read = saved.evolution is not None or EVOLUTION in attempt.whole_reads
            return None if is_read or not self._evolution else Expected(None, self._evolution)
        if key in attempt.keys or key in saved.keys:
            return None
        if saved.saw_all or ALL_MEMORY in attempt.whole_reads:
            return None
        return Expected(key, self._keys.get(key)) if self._saw_all or key in self._keys else None

    def expectations(self, attempt: Attempt) -> list[Expected]:
        written = [*attempt.buffer.memory, *[None] * bool(attempt.buffer.evolution)]
        expected = [found for key in written if (found := self.expectation(attempt, key))]
        # The effects of a saved step come with no call that could have been refused.
        for each in expected:
            if self.is_stale(attempt, each.key):
                raise self.refusal(each.key)
        return expected

    def is_stale(self, attempt: Attempt, key: str | None) -> bool:
        return _mark(key) in attempt.claimed.stale and self.expectation(attempt, key) is not None

    def refusal(self, key: str | None) -> Conflict:
        return final(
            Conflict(
                f"{_mark(key)} was read before a wait, and another turn has changed it since; "
                "read it again after the wait, or wait with hold=True"
            )
        )


def unsaved_reads(attempt: Attempt, saved: Recalled) -> Recalled:
    whole = attempt.whole_reads
    known = {**whole.get(ALL_MEMORY, {}), **attempt.keys}
    keys = {key: digest_of(text) for key, text in known.items() if key not in saved.keys}
    return Recalled(keys, ALL_MEMORY in whole, digest_of(whole.get(EVOLUTION)))


def add_reads(reads: Recalled, earlier: Recalled) -> Recalled:
    for key, digest in earlier.keys.items():
        reads.keys.setdefault(key, digest)
    reads.saw_all |= earlier.saw_all
    reads.evolution = reads.evolution or earlier.evolution
    return reads


def _mark(key: str | None) -> str:
    return memory.EVOLUTION if key is None else memory.key_mark(key)
