"""LangGraph's threads. Each falls back to its newest checkpoint that is whole."""

from typing import Any

from perdure.actors.agents.agent import PROFILES, Agent
from perdure.actors.agents.memory import memory_key
from perdure.actors.repair.row_types import read_as
from perdure.actors.repair.table import Table, last_name
from perdure.actors.structures.checkpoints_layout import (
    FORMAT,
    KIND,
    Checkpoint,
    Entry,
    Head,
    Pointer,
    Summary,
    Transcript,
    Value,
    Write,
    entry_key,
    key_of,
    refs_in,
)
from perdure.persist.values import records


def repair_checkpoints(table: Table, now: float) -> None:
    for profile in table.under(PROFILES).values():
        if profile.kind == KIND:
            _Thread(table, Agent.prefix_of(profile.name)).repair(now)


class _Thread:
    def __init__(self, table: Table, prefix: str) -> None:
        self._table = table
        self._prefix = prefix
        self._pieces: set[str] = set()
        self._transcripts: dict[tuple[str, str], Transcript] = {}

    def _row(self, key: str) -> str:
        return memory_key(self._prefix, key)

    def _read(self, start: str, shape: Any) -> dict[str, Any]:
        found = {}
        for key in self._table.keys(self._row(start)):
            try:
                found[key] = read_as(self._table.found.rows[key], shape)
            except ValueError as error:
                self._table.lose(key, str(error))
        return found

    def repair(self, now: float) -> None:
        summary = self._read("thread", Summary).get(self._row("thread"))
        if summary and summary.format > FORMAT:
            return
        self._repair_pieces()
        self._repair_transcripts()
        heads: dict[str, Head] = {}
        for key, checkpoint in self._read("checkpoint/", Checkpoint).items():
            if not self._is_whole(checkpoint):
                self._table.lose(key, "a part of the checkpoint is gone")
            elif not checkpoint.hidden:
                head = heads.setdefault(checkpoint.namespace, Head())
                head.latest = max(head.latest, checkpoint.id)
        for key, write in self._read("write/", Write).items():
            if self._has(write.value):
                head = heads.setdefault(write.namespace, Head())
                head.with_writes = max(head.with_writes, write.checkpoint)
            else:
                self._table.lose(key, "a part of the write is gone")
        rows = {self._row(key_of("namespace", name)): records.dump(h) for name, h in heads.items()}
        self._table.replace(self._row("namespace/"), rows)
        if heads and summary is None:
            self._table.save(self._row("thread"), Summary(updated_at=now, reused=True))

    def _repair_pieces(self) -> None:
        """A saver sends no piece that is stored, so one that lacks its own pieces has to go."""
        rows = {last_name(key).removeprefix("piece/"): key for key in self._read("piece/", Any)}
        self._pieces = set(rows)
        while broken := [ref for ref in self._pieces if not self._is_covered(rows[ref])]:
            for ref in broken:
                self._pieces.remove(ref)
                self._table.remove(rows[ref])

    def _is_covered(self, key: str) -> bool:
        try:
            return self._pieces.issuperset(refs_in(self._table.found.rows[key]))
        except ValueError:
            return False

    def _has(self, value: Value) -> bool:
        return self._pieces.issuperset(value.refs())

    def _repair_transcripts(self) -> None:
        entries = self._read("entry/", Entry)
        for key, transcript in self._read("transcript/", Transcript).items():
            place, head = (transcript.namespace, transcript.id), transcript.head
            transcript.head = transcript.fork.head if transcript.fork else 0
            while transcript.head < head:
                entry = entries.get(row := self._row(entry_key(*place, transcript.head + 1)))
                if not (entry and self._has(entry.value)):
                    break
                del entries[row]
                transcript.head += 1
            self._table.save(key, transcript)
            self._transcripts[place] = transcript
        for key in entries:
            self._table.lose(key, "its transcript is broken before this entry, or at it")

    def _is_whole(self, checkpoint: Checkpoint) -> bool:
        return all(map(self._has, checkpoint.values())) and all(
            self._reaches(checkpoint.namespace, pointer)
            for pointer in checkpoint.transcripts.values()
        )

    def _reaches(self, namespace: str, pointer: Pointer) -> bool:
        for _ in self._transcripts:
            transcript = self._transcripts.get((namespace, pointer.transcript))
            if transcript is None or transcript.head < pointer.head:
                break
            if not (transcript.fork and transcript.fork.head):
                return True
            pointer = Pointer(transcript.fork.transcript, min(pointer.head, transcript.fork.head))
        return False
