"""Vectors in memory, and the nearest to a query. Exact, and much faster if numpy is installed."""

import heapq
import math
import operator
import struct
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Literal

Vector = Sequence[float]
# How a vector's parts are packed: as bytes with a sign, or as little-endian 32-bit floats.
Packing = Literal["b", "f"]

# Sums differ by this much with the order in which they are made.
_ROUNDING = 1e-6
# For one large product BLAS would take every core, and spin on them afterwards.
_BLOCK = 16


@cache
def _numpy() -> Any:
    try:
        import numpy
    except ImportError:
        return None
    return numpy


def unit(vector: Vector) -> list[float]:
    length = math.hypot(*vector) or 1
    return [part / length for part in vector]


def dot(one: Vector, other: Vector) -> float:
    return float(sum(map(operator.mul, one, other)))


def unpack(packed: bytes, packing: Packing = "b") -> Vector:
    return struct.unpack(f"<{len(packed) // struct.calcsize(packing)}{packing}", packed)


def pack(vectors: Any) -> list[bytes]:
    """Each vector's direction, in a byte for each part. That moves a cosine by about 0.001.

    Raises `ValueError` or `TypeError` for what is not rows of finite numbers, all of one length.
    """
    if np := _numpy():
        rows = np.asarray(vectors, np.float32)
        if rows.ndim == 2 and rows.size and np.isfinite(rows).all():
            peaks = np.abs(rows).max(axis=1, keepdims=True).clip(1e-30)
            return [row.tobytes() for row in np.rint(rows / peaks * 127).astype(np.int8)]
    elif len({*map(len, vectors)}) == 1 and all(len(v) and math.isfinite(sum(v)) for v in vectors):
        peaks = [max(map(abs, vector)) or 1 for vector in vectors]
        pairs = zip(vectors, peaks, strict=True)
        return [array("b", [round(x / peak * 127) for x in v]).tobytes() for v, peak in pairs]
    raise ValueError("expected vectors of finite numbers, all of one length")


def _blocks(rows: int) -> int:
    return -(-rows // _BLOCK)


class Matrix:
    """A document has any number of vectors, and is as near as its nearest. Blocks."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self._np = np = _numpy()
        self._rows: Any = np.zeros((0, dimensions), np.float32) if np else []
        # The document of each row, and the rows of each document.
        self._owners: list[int | None] = []
        self._slots: dict[int, list[int]] = {}
        self._free: list[int] = []

    def __contains__(self, id: int) -> bool:
        return id in self._slots

    @property
    def size_bytes(self) -> int:
        return len(self._rows) * self.dimensions * 4

    def remove(self, id: int) -> None:
        for slot in self._slots.pop(id, ()):
            self._owners[slot] = None
            self._rows[slot] = array("f", bytes(4 * self.dimensions))
            self._free.append(slot)

    def put(self, documents: dict[int, list[bytes]], packing: Packing = "b") -> None:
        slots = []
        for id, vectors in documents.items():
            self.remove(id)
            if vectors:
                self._slots[id] = [self._take_slot(id) for _ in vectors]
                slots += self._slots[id]
        packed = [vector for vectors in documents.values() for vector in vectors]
        if not (np := self._np):
            self._rows += [None] * (len(self._owners) - len(self._rows))
            for slot, vector in zip(slots, packed, strict=True):
                self._rows[slot] = array("f", unit(unpack(vector, packing)))
            return
        if len(self._owners) > len(self._rows):
            grown = np.zeros((_blocks(len(self._owners) * 3 // 2) * _BLOCK, self.dimensions), "f")
            grown[: len(self._rows)] = self._rows
            self._rows = grown
        rows = np.frombuffer(b"".join(packed), "<" + packing).astype(np.float32)
        rows = rows.reshape(len(packed), self.dimensions)
        self._rows[slots] = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30)

    def _take_slot(self, id: int) -> int:
        if not self._free:
            self._free.append(len(self._owners))
            self._owners.append(None)
        self._owners[slot := self._free.pop()] = id
        return slot

    def compare(self, query: Vector) -> "Similarities":
        """`query` has the length 1."""
        if np := self._np:
            blocks = self._rows.reshape(-1, _BLOCK, self.dimensions)[: _blocks(len(self._owners))]
            return Similarities(self, (blocks @ np.float32(query)).ravel()[: len(self._owners)])
        return Similarities(self, [dot(query, row) for row in self._rows])


class Similarities:
    """Of one query to all vectors. It is of no use once the matrix has changed."""

    def __init__(self, matrix: Matrix, scores: Any) -> None:
        self._matrix = matrix
        self._scores = scores
        self._score: Callable[[int], float] = (
            memoryview(scores) if matrix._np else scores
        ).__getitem__

    def of(self, ids: Iterable[int]) -> dict[int, float]:
        score, slots_of = self._score, self._matrix._slots
        return {id: max(map(score, slots_of[id])) for id in ids if id in slots_of}

    def place_in(self, id: int) -> int:
        """Which of a document's vectors is the nearest."""
        own = [*map(self._score, self._matrix._slots.get(id, ()))]
        return own.index(max(own)) if own else 0

    def nearest(
        self, count: int, is_wanted: Callable[[int], bool], least: float = -math.inf
    ) -> dict[int, float]:
        """At least `count` documents if there are so many, and all that tie with the last."""
        owners, taken = self._matrix._owners, count
        while True:
            slots = self._best_slots(taken, least)
            ids = {owners[slot] for slot in slots}
            wanted = [id for id in ids if id is not None and is_wanted(id)]
            if len(wanted) >= count or len(slots) < taken:
                return self.of(wanted)
            taken = 4 * len(slots)

    def _best_slots(self, count: int, least: float) -> list[int]:
        scores, np = self._scores, self._matrix._np
        if 0 < count < len(scores):
            last = np.partition(scores, -count)[-count] if np else heapq.nlargest(count, scores)[-1]
            least = max(least, last - _ROUNDING)
        if np:
            return list(np.flatnonzero(scores >= least).tolist())
        return [slot for slot, score in enumerate(scores) if score >= least]
