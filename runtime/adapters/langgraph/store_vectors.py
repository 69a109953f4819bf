"""The vectors of a store's items and queries, which are made on the caller's side.

A vector is stored at length 1, as little-endian 32-bit floats, so a score is a dot product.
"""

import math
import struct
from collections.abc import Sequence
from typing import Literal

from langgraph.store.base import IndexConfig, ensure_embeddings, get_text_at_path

from perdure.persist.errors import Invalid
from perdure.persist.values.codec import decode, encode
from perdure.persist.values.records import NULL, Encoded
from perdure.values import untagged

__all__ = ["Index", "Vector", "pack", "pack_query"]

Vector = Sequence[float]


class Index:
    def __init__(self, config: IndexConfig) -> None:
        self.embeddings = ensure_embeddings(config.get("embed"))
        self._dims = config.get("dims")
        self._fields = config.get("fields") or ["$"]

    def texts_of(self, value: Encoded, fields: Literal[False] | list[str] | None) -> list[str]:
        if fields is False:
            return []
        plain = untagged(decode(value))
        paths = self._fields if fields is None else fields
        return [*dict.fromkeys(text for path in paths for text in get_text_at_path(plain, path))]

    async def embed_documents(
        self, documents: list[list[str]], *, blocking: bool
    ) -> list[list[Vector]]:
        """The vectors of each document's texts, from one call to the model."""
        vectors: list[list[float]] = []
        if texts := [*dict.fromkeys(text for document in documents for text in document)]:
            model = self.embeddings
            vectors = (
                model.embed_documents(texts) if blocking else await model.aembed_documents(texts)
            )
        if len(vectors) != len(texts):
            raise Invalid(f"the embeddings gave {len(vectors)} vectors for {len(texts)} texts")
        by_text = dict(zip(texts, map(self._unit, vectors), strict=True))
        return [[by_text[text] for text in document] for document in documents]

    async def embed_query(self, text: str, *, blocking: bool) -> Vector:
        model = self.embeddings
        return self._unit(model.embed_query(text) if blocking else await model.aembed_query(text))

    def _unit(self, vector: Vector) -> Vector:
        if len(vector) != (self._dims or len(vector) or 1):
            raise Invalid(f"the embeddings gave {len(vector)} dimensions, and dims is {self._dims}")
        if not math.isfinite(length := math.hypot(*vector)):
            raise Invalid("the embeddings gave a vector that is not finite")
        return [float(part) / (length or 1) for part in vector]


def pack(vectors: list[Vector]) -> Encoded:
    return encode([*map(_packed, vectors)]) if vectors else NULL


def pack_query(vector: Vector) -> Encoded:
    return encode(_packed(vector))


def _packed(vector: Vector) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)
