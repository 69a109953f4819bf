"""This process's side of a thread: it sends the pieces that the store lacks, and reads the rest.

What it keeps only saves work. The actor checks every change, whichever process makes it.
"""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.base import CipherProtocol

from perdure.actors.structures.batches import RecallMany
from perdure.actors.structures.checkpoints import SaveCheckpoint, Saved
from perdure.actors.structures.checkpoints_layout import AGENT_PREFIX, Value, Write, key_of
from perdure.adapters.langgraph.pieces import Packed, Piece, Pool, unstored
from perdure.links.link import Link
from perdure.persist.errors import Conflict
from perdure.persist.values.records import Encoded

# These keep a request well within what a server accepts.
_SENT_BYTES_MAX = 8 * 1024 * 1024
_SENT_PIECES_MAX = 20_000
_FETCHED_PIECES_MAX = 512
_ATTEMPTS_MAX = 8

_KEPT_THREADS_MAX = 1024
_KEPT_NAMESPACES_MAX = 8
_KEPT_BYTES_MAX = 128 * 1024 * 1024

Writes = list[tuple[Write, Packed]]


class Recent(NamedTuple):
    """The checkpoint that was last saved or read in a namespace. Its child is likely to follow."""

    id: str
    versions: Mapping[str, Any]
    channels: dict[str, Packed]


def facts_of(namespace: str, metadata: Mapping[str, Any], versioned: Iterable[str]) -> Any:
    """What the actor must know of a checkpoint's metadata, as fields of its record."""
    counted, run = metadata.get("counters_since_delta_snapshot"), metadata.get("run_id")
    tells = counted or metadata.get("source") in ("input", "loop")
    parents = metadata.get("parents") or {}
    return {
        "within": [parents[outer] for outer in sorted(parents) if outer != namespace],
        "run": None if run is None else str(run),
        "replayed": [name for name in versioned if name in (counted or ())] if tells else None,
    }


class Thread:
    def __init__(self, id: str, cipher: CipherProtocol | None = None) -> None:
        self.id = id
        self.agent = AGENT_PREFIX + id
        self.pool = Pool(cipher)
        self.recent: dict[str, Recent] = {}
        # The writes of the calls that have not returned yet.
        self.in_flight: dict[object, Writes] = {}

    async def save(self, link: Link, op: SaveCheckpoint, values: list[Packed]) -> Saved:
        """`values` are all those that `op` holds."""
        tops = [piece for packed in values for piece in packed.pieces]
        for _ in range(_ATTEMPTS_MAX):
            saved = await self._send(link, op, unstored(tops, {}).values())
            if saved.outcome != "incomplete":
                return saved
            _doubt(tops, set(saved.missing))
        raise Conflict(f"the thread {self.id!r} was trimmed each time that a value was being sent")

    async def _send(self, link: Link, op: SaveCheckpoint, pieces: Iterable[Piece]) -> Saved:
        """Pieces that are too many for one request go ahead. Nothing refers to them until `op`."""
        batch: list[tuple[Piece, Encoded]] = []
        size_bytes = 0

        async def send(carrier: SaveCheckpoint) -> Saved:
            saved = await link.call(replace(carrier, pieces={p.ref: text for p, text in batch}))
            for piece, _ in batch:
                piece.stored = saved.outcome == "saved"
            return saved

        for piece in pieces:
            if size_bytes > _SENT_BYTES_MAX or len(batch) == _SENT_PIECES_MAX:
                if (saved := await send(SaveCheckpoint(self.agent))).outcome != "saved":
                    return saved
                batch, size_bytes = [], 0
            batch.append((piece, text := piece.as_json()))
            size_bytes += len(text)
        return await send(op)

    async def load(self, link: Link, values: list[Value]) -> list[Packed]:
        return await self.pool.load(values, partial(self._fetch, link))

    async def _fetch(self, link: Link, refs: list[str]) -> dict[str, Encoded]:
        found: dict[str, Encoded] = {}
        for start in range(0, len(refs), _FETCHED_PIECES_MAX):
            keys = {key_of("piece", ref): ref for ref in refs[start : start + _FETCHED_PIECES_MAX]}
            texts = await link.call(RecallMany(self.agent, list(keys)))
            found |= {keys[key]: text for key, text in texts.items()}
        return found


def _doubt(pieces: Iterable[Piece], missing: set[str]) -> bool:
    """Have the missing pieces sent again, with all above and below them."""
    any_missing = False
    for piece in pieces:
        if piece.ref in missing:
            piece.doubt()
        elif _doubt(piece.children, missing):
            piece.stored = False
        else:
            continue
        any_missing = True
    return any_missing


class Threads:
    """The threads that were used last, within a budget of memory."""

    def __init__(self, cipher: CipherProtocol | None) -> None:
        self._cipher = cipher
        self._lock = threading.Lock()
        # Each with its size, the least recently used first.
        self._kept: dict[str, tuple[Thread, int]] = {}
        self._size_bytes = 0

    def get(self, thread_id: object) -> Thread:
        id = str(thread_id)
        with self._lock:
            kept = self._kept.pop(id) if id in self._kept else (Thread(id, self._cipher), 0)
            self._kept[id] = kept
            self._shrink()
        return kept[0]

    def note(self, thread: Thread, namespace: str, recent: Recent) -> None:
        with self._lock:
            others = [item for item in thread.recent.items() if item[0] != namespace]
            thread.recent = dict([*others[1 - _KEPT_NAMESPACES_MAX :], (namespace, recent)])
            # The bytes are held whole, in their pieces, and as the pieces' texts.
            size = 3 * sum(len(p.data) for r in thread.recent.values() for p in r.channels.values())
            self._drop(thread.id)
            self._kept[thread.id] = (thread, size)
            self._size_bytes += size
            self._shrink()

    def forget(self, thread_id: object) -> None:
        with self._lock:
            self._drop(str(thread_id))

    def _drop(self, id: str) -> None:
        if kept := self._kept.pop(id, None):
            self._size_bytes -= kept[1]

    def _shrink(self) -> None:
        while len(self._kept) > (1 if self._size_bytes > _KEPT_BYTES_MAX else _KEPT_THREADS_MAX):
            self._drop(next(iter(self._kept)))
