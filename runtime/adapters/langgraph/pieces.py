"""Values as trees of pieces that are named by their content, as in git.

The leaves are a value's chunks. A branch ends where the name of a child says so, and so a
change to a value makes new pieces only on the paths from the changed leaves to the top.
"""

import hashlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from weakref import WeakValueDictionary

import orjson
from langgraph.checkpoint.serde.base import CipherProtocol

from perdure.actors.structures.checkpoints_layout import Value, refs_in
from perdure.adapters.langgraph import chunk_json
from perdure.adapters.langgraph.chunking import RUN_BYTES, Chunk, cut, cut_appended
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

_PARTS_MAX = 8
# Refs are hexadecimal, so one child in eight ends its branch.
_LAST_CHILD = ("0", "1")
_CHILDREN_MAX = 32

Fetch = Callable[[list[str]], Awaitable[dict[str, Encoded]]]


@dataclass(eq=False, slots=True, weakref_slot=True)
class Piece:
    ref: str
    chunk: Chunk | None = None
    children: tuple["Piece", ...] = ()
    # Of a leaf. Encoding it again takes time, and with a cipher would give another text.
    text: Encoded | None = None
    # Only a belief, which the actor checks: another process may have removed it.
    stored: bool = False

    def as_json(self) -> Encoded:
        if self.chunk is None:
            return records.dump([child.ref for child in self.children])
        self.text = self.text or chunk_json.dump(self.chunk, None)
        return self.text

    def doubt(self) -> None:
        self.stored = False
        for child in self.children:
            child.doubt()


@dataclass(frozen=True, slots=True)
class Packed:
    """A serialized value, as it is stored. Holding this keeps its pieces in their pool."""

    value: Value
    data: bytes
    pieces: tuple[Piece, ...]


class PieceMissing(Exception):
    """It was removed after the record that names it was read, unless the store is damaged."""


def _name(kind: bytes, data: bytes) -> str:
    return hashlib.sha256(kind + data).hexdigest()[:32]


def unstored(pieces: Iterable[Piece], found: dict[str, Piece]) -> dict[str, Piece]:
    """Children come before their parents."""
    for piece in pieces:
        if not piece.stored and piece.ref not in found:
            unstored(piece.children, found)
            found[piece.ref] = piece
    return found


def _leaves(pieces: Iterable[Piece]) -> list[Piece]:
    level = list(pieces)
    while any(piece.children for piece in level):
        level = [child for piece in level for child in piece.children or (piece,)]
    return level


def _bytes_of(leaves: list[Piece]) -> list[bytes]:
    return [leaf.chunk.data for leaf in leaves if leaf.chunk]


def _in_place(packed: Packed) -> list[int]:
    return [place for place, part in enumerate(packed.value.parts) if not part.startswith(b'"')]


def _cut_after(before: Packed, data: bytes) -> list[Chunk | Piece] | None:
    """A list that has only grown keeps its leaves, which saves cutting and hashing them again."""
    if before.value.type != "msgpack" or not (appended := cut_appended(before.data, data)):
        return None
    (header, shared_bytes, added), leaves = appended, _leaves(before.pieces)
    # The leaves are all its items only if nothing but the header stands in the record.
    whole = sum(map(len, _bytes_of(leaves))) == shared_bytes and _in_place(before) == [0]
    return [header, *leaves, *added] if whole else None


class Pool:
    """The pieces of one thread that this process has in use."""

    def __init__(self, cipher: CipherProtocol | None = None) -> None:
        self._cipher = cipher
        # By ref. An encrypted leaf is also under the name of its plain bytes, which is not stored.
        self.pieces: WeakValueDictionary[str, Piece] = WeakValueDictionary()

    def pack(self, type: str, data: bytes, before: Packed | None = None) -> Packed:
        """`before` is an earlier value that this one may continue."""
        grown = _cut_after(before, data) if before and type == "msgpack" else None
        parts: list[Chunk | Piece] = grown or [*cut(type, data)]
        if len(parts) > _PARTS_MAX:
            # The first holds the length of a list, and so changes with every append.
            parts[1:] = self._top([p if isinstance(p, Piece) else self._leaf(p) for p in parts[1:]])
        texts, pieces = [], []
        for part in parts:
            if isinstance(part, Chunk) and len(part.data) <= RUN_BYTES:
                texts.append(chunk_json.dump(part, self._cipher))
            else:
                pieces.append(self._leaf(part) if isinstance(part, Chunk) else part)
                texts.append(records.dump(pieces[-1].ref))
        return Packed(Value(type, texts), data, tuple(pieces))

    def _leaf(self, chunk: Chunk) -> Piece:
        name = _name(b"leaf", chunk.data)
        if (piece := self.pieces.get(name)) is None:
            piece = Piece(name, chunk)
            if self._cipher is not None:
                piece.text = chunk_json.dump(chunk, self._cipher)
                piece.ref = _name(b"sealed", piece.text)
            self.pieces[name] = self.pieces[piece.ref] = piece
        return piece

    def _top(self, level: list[Piece]) -> list[Piece]:
        while len(level) > _PARTS_MAX:
            above, start = [], 0
            for end, piece in enumerate(level, 1):
                ends = piece.ref.endswith(_LAST_CHILD) and end - start > 1
                if ends or end - start == _CHILDREN_MAX or end == len(level):
                    above.append(self._branch(tuple(level[start:end])))
                    start = end
            level = above
        return level

    def _branch(self, children: tuple[Piece, ...]) -> Piece:
        ref = _name(b"branch", "".join([child.ref for child in children]).encode())
        if (piece := self.pieces.get(ref)) is None:
            piece = self.pieces[ref] = Piece(ref, children=children)
        return piece

    async def load(self, values: list[Value], fetch: Fetch) -> list[Packed]:
        """`fetch` is asked, one level of the trees at a time, for what is not in the pool."""
        held = await self._gather([ref for value in values for ref in value.refs()], fetch)
        return [self._join(value, held) for value in values]

    async def _gather(self, refs: list[str], fetch: Fetch) -> dict[str, Piece]:
        held = {ref: piece for ref in refs if (piece := self.pieces.get(ref))}
        if not (absent := [ref for ref in dict.fromkeys(refs) if ref not in held]):
            return held
        texts = await fetch(absent)
        if lost := [ref for ref in absent if ref not in texts]:
            raise PieceMissing(lost[0])
        below = {ref: refs_in(text) for ref, text in texts.items()}
        children = await self._gather([ref for refs in below.values() for ref in refs], fetch)
        for ref, text in texts.items():
            piece = Piece(ref, children=tuple(children[child] for child in below[ref]), stored=True)
            if not piece.children:
                piece.chunk, piece.text = chunk_json.load(text, self._cipher), text
                if self._cipher is not None:
                    self.pieces[_name(b"leaf", piece.chunk.data)] = piece
            held[ref] = self.pieces[ref] = piece
        return held

    def _join(self, value: Value, held: dict[str, Piece]) -> Packed:
        data: list[bytes] = []
        pieces = []
        for part in value.parts:
            if part.startswith(b'"'):
                pieces.append(held[orjson.loads(part)])
                data += _bytes_of(_leaves(pieces[-1:]))
            else:
                data.append(chunk_json.load(part, self._cipher).data)
        return Packed(value, b"".join(data), tuple(pieces))
