"""Transcripts: lists that only grow, and that a checkpoint holds as a pointer.

The rules are those that LangGraph gives on `_TranscriptWrite`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.operation import operation
from perdure.actors.structures.checkpoints_layout import (
    Checkpoint,
    Entry,
    Pointer,
    Thread,
    Transcript,
    entry_key,
    key_of,
)
from perdure.persist.errors import Invalid


@dataclass(kw_only=True)
class Addition:
    """What one channel of a checkpoint adds to the transcript that it points at."""

    channel: str
    base: int
    entries: Sequence[Entry] = ()
    fork: Pointer | None = None
    # Whether the channel has a new version. If not, it only carries its pointer forward.
    changed: bool = True


@dataclass
class Excerpt:
    entries: list[Entry]
    has_later_entries: bool


class Overtaken(Exception):
    """Another run has added to the transcript first."""


async def _find(thread: Thread, namespace: str, id: str) -> Transcript | None:
    return await thread.load(key_of("transcript", namespace, id), Transcript)


def _require(condition: object, pointer: Pointer, rule: str) -> None:
    if not condition:
        raise Invalid(f"the transcript {pointer.transcript}: {rule}")


async def check(thread: Thread, checkpoint: Checkpoint, additions: Sequence[Addition]) -> None:
    """Raises `Invalid` or `Overtaken`."""
    if sorted(addition.channel for addition in additions) != sorted(checkpoint.transcripts):
        raise Invalid("each channel that points at a transcript needs one addition")
    parent = await thread.checkpoint(checkpoint.namespace, checkpoint.parent)
    inherited = {p.transcript: p.head for p in parent.transcripts.values()} if parent else {}
    written: set[str] = set()
    for addition in additions:
        pointer = checkpoint.transcripts[addition.channel]
        _require(pointer.transcript not in written, pointer, "it is written twice in one put")
        written.add(pointer.transcript)
        stored = await _find(thread, checkpoint.namespace, pointer.transcript)
        _check_addition(addition, pointer, stored, inherited)


def _check_addition(
    addition: Addition, pointer: Pointer, stored: Transcript | None, inherited: dict[str, int]
) -> None:
    base, fork, entries = addition.base, addition.fork, addition.entries
    in_order = all(entry.seq == seq for seq, entry in enumerate(entries, base + 1))
    _require(
        in_order and base + len(entries) == pointer.head,
        pointer,
        f"its entries must be {base + 1} to {pointer.head}",
    )
    _require(all(entry.message_id for entry in entries), pointer, "an entry has no message id")
    _require(not stored or fork in (None, stored.fork), pointer, "it was forked elsewhere")
    if not addition.changed:
        _require(not entries, pointer, "a channel with no new version has entries")
        _require(stored and stored.head >= pointer.head, pointer, "its entries are not stored")
    elif stored is None:
        shared = not fork or inherited.get(fork.transcript, -1) >= fork.head
        _require(shared, pointer, "the parent checkpoint does not hold what it is forked from")
        _require(base == (fork.head if fork else 0), pointer, "it must begin where it is forked")
    else:
        continues = inherited.get(pointer.transcript) == base
        _require(continues, pointer, f"the parent checkpoint does not point at entry {base}")
        if entries and stored.head > base:
            raise Overtaken(f"the transcript {stored.id} already has an entry {base + 1}")


async def check_replay(
    thread: Thread, stored: Checkpoint, again: Checkpoint, additions: Sequence[Addition]
) -> None:
    for addition in additions:
        pointer = again.transcripts[addition.channel]
        same = stored.transcripts.get(addition.channel) == pointer
        _require(same, pointer, f"the checkpoint {stored.id} was saved with another pointer")
        for entry in addition.entries:
            held = await thread.load(
                entry_key(stored.namespace, pointer.transcript, entry.seq), Entry
            )
            if held is None or held.message_id != entry.message_id:
                raise Overtaken(f"the transcript {pointer.transcript} has another {entry.seq}")


async def add(thread: Thread, checkpoint: Checkpoint, addition: Addition) -> None:
    namespace, pointer = checkpoint.namespace, checkpoint.transcripts[addition.channel]
    stored = await _find(thread, namespace, pointer.transcript)
    if stored is None or addition.entries:
        fork = stored.fork if stored else addition.fork
        transcript = Transcript(namespace, pointer.transcript, pointer.head, fork)
        thread.save(key_of("transcript", namespace, transcript.id), transcript)
    for entry in addition.entries:
        thread.save(entry_key(namespace, pointer.transcript, entry.seq), entry)


def _shared(transcript: Transcript, head: int) -> Pointer | None:
    """The part of its first `head` entries that another transcript holds."""
    fork = transcript.fork
    return Pointer(fork.transcript, min(head, fork.head)) if fork and fork.head else None


async def trim(thread: Thread, kept: Iterable[Checkpoint]) -> list[Entry]:
    """Remove the entries that no checkpoint of `kept` reaches, and return the others."""
    stored = {(t.namespace, t.id): t for t in await thread.scan("transcript/", Transcript)}
    needed: dict[tuple[str, str], int] = {}
    wanted = [(c.namespace, pointer) for c in kept for pointer in c.transcripts.values()]
    while wanted:
        namespace, pointer = wanted.pop()
        if needed.get(place := (namespace, pointer.transcript), -1) < pointer.head:
            needed[place] = pointer.head
            if shared := _shared(stored[place], pointer.head):
                wanted.append((namespace, shared))
    reached: list[Entry] = []
    for place, transcript in stored.items():
        head = needed.get(place, 0)
        for entry in await thread.scan(key_of("entry", *place, ""), Entry):
            if entry.seq <= head:
                reached.append(entry)
            else:
                thread.put(entry_key(*place, entry.seq), None)
        if place not in needed:
            thread.put(key_of("transcript", *place), None)
        elif head < transcript.head:
            transcript.head = max(head, transcript.fork.head if transcript.fork else 0)
            thread.save(key_of("transcript", *place), transcript)
    return reached


@operation("read_transcript", "read-only")
class ReadTranscript(ForAgent[Excerpt]):
    """Read the first `head` entries of a transcript of a LangGraph thread."""

    agent: str
    namespace: str
    transcript: str
    head: int

    async def apply(self, agent: Agent) -> Excerpt:
        thread, entries, later = await Thread.open(agent), list[Entry](), False
        whole = Pointer(self.transcript, self.head)
        part: Pointer | None = whole
        while part and (stored := await _find(thread, self.namespace, part.transcript)):
            own = await thread.scan(key_of("entry", self.namespace, stored.id, ""), Entry)
            entries[:0] = [entry for entry in own if entry.seq <= part.head]
            later = later or (part is whole and any(entry.seq > self.head for entry in own))
            part = _shared(stored, part.head)
        _require(len(entries) == self.head, whole, f"it does not have {self.head} entries")
        return Excerpt(entries, later)
