"""The model that ranks by meaning. Whatever goes wrong with it, searches go on by words."""

import base64
import hashlib
import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import trio

from perdure.actors.indexes.matrix import Vector, dot, pack, unit, unpack
from perdure.persist.threads import in_thread

logger = logging.getLogger("perdure")

# A name cannot tell that a folder or a function now holds another model. Its vector for this can.
_PROBE = "On Monday she told her family about work, a trip, food, music, money and the dog."
_SKETCH_PARTS = 24
_SAME_MODEL_MIN = 0.99

Embed = Callable[[list[str]], Awaitable[Any]]


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    embed: Embed
    # What it wants in front of a query, and in front of a passage.
    query_prefix: str = ""
    passage_prefix: str = ""
    # Texts that are less alike have nothing to do with each other.
    similarity_min: float
    # Whether text in other scripts is all the same to it.
    is_latin_only: bool = False
    # For a query, a logit for each passage.
    rerank: Callable[[str, list[str]], Awaitable[Sequence[float]]] | None = None


class ModelFailed(Exception):
    """It is no fault of the store's, or of the caller's."""


class Embedder:
    """A model that has been tried, and whose vectors can be told from another's."""

    def __init__(self, model: Model, probe: bytes) -> None:
        self.model = model
        self.dimensions = len(probe)
        self.mark = f"{len(probe)}:{_sketch(probe)}" if any(probe) else f"{len(probe)} {model.name}"

    def has_made(self, mark: str) -> bool:
        return mark == self.mark or _are_alike(mark, self.mark)

    def understands(self, query: str) -> bool:
        letters = [letter for letter in query if letter.isalpha()]
        latin = sum(letter < "\u0250" for letter in letters)
        return 2 * latin > len(letters) if self.model.is_latin_only else bool(query.strip())

    async def passages(self, texts: list[str]) -> list[bytes]:
        return await _embed(self.model, self.model.passage_prefix, texts, self.dimensions)

    async def query(self, text: str) -> Vector:
        [packed] = await _embed(self.model, self.model.query_prefix, [text], self.dimensions)
        return unit(unpack(packed))


async def _embed(model: Model, prefix: str, texts: list[str], dimensions: int = 0) -> list[bytes]:
    try:
        packed = await in_thread(pack, await model.embed([prefix + text for text in texts]))
        if len(packed) != len(texts):
            raise ValueError(f"it gave {len(packed)} vectors for {len(texts)} texts")
        if dimensions not in (0, len(packed[0])):
            raise ValueError(f"it gave {len(packed[0])} dimensions, and at first {dimensions}")
    except Exception as error:
        raise ModelFailed(f"{model.name} has failed: {error!r:.300}") from error
    return packed


def _sketch(probe: bytes) -> str:
    """A few random projections. Unlike a hash, they hardly move with a model's own noise."""
    parts, digests = unpack(probe), (hashlib.shake_128(b"%d" % n) for n in range(_SKETCH_PARTS))
    sketch = [dot(parts, unpack(digest.digest(len(parts)))) for digest in digests]
    return base64.b64encode(pack([sketch])[0]).decode()


@lru_cache(64)
def _are_alike(*marks: str) -> bool:
    try:
        (size, one), (other_size, other) = (mark.split(":") for mark in marks)
        cosine = dot(*(unit(unpack(base64.b64decode(sketch))) for sketch in (one, other)))
    except ValueError:
        return False
    return size == other_size and cosine >= _SAME_MODEL_MIN


class Meaning:
    """Loads the model at first use. After a load has failed, it waits `retry_s` to try again."""

    def __init__(
        self,
        summary: str = "words only",
        load: Callable[[], Awaitable[Model]] | None = None,
        retry_s: float = 0,
    ) -> None:
        self._summary = summary
        self._load = load
        self._retry_s = retry_s
        self._retry_at = -math.inf
        self._loading = trio.Lock()
        self._embedder: Embedder | None = None
        # When vectors may be stored again, after that has made a commit fail.
        self.stores_from = -math.inf
        # Why the latest search had to do without it, and why any has without its reranker.
        self.problem: str | None = None
        self._lesser_problem: str | None = None

    @property
    def summary(self) -> str:
        if self.problem:
            return f"words only, since {self.problem}"
        return self._summary + " (not loaded yet)" * bool(self._load and not self._embedder)

    @property
    def warnings(self) -> list[str]:
        return [f"search ranks by {self.summary}"] * bool(self.problem) + [
            f"search does not rerank, since {self._lesser_problem}"
        ] * bool(self._lesser_problem)

    async def embedder(self) -> Embedder | None:
        if self._embedder is None and self._load is not None:
            async with self._loading:
                if self._embedder is None and trio.current_time() >= self._retry_at:
                    with self.tolerating():
                        model = await self._load()
                        [probe] = await _embed(model, model.passage_prefix, [_PROBE])
                        self._embedder, self.problem = Embedder(model, probe), None
                    self._retry_at = trio.current_time() + self._retry_s
        return self._embedder

    async def rerank(self, model: Model, query: str, passages: list[str]) -> Sequence[float]:
        """Empty if it has failed."""
        try:
            logits = await model.rerank(query, passages) if model.rerank else ()
        except Exception as error:
            self.do_without_reranker(f"the reranker has failed: {error!r:.300}")
            return ()
        if logits:
            self._lesser_problem = None
        return logits

    def do_without_reranker(self, reason: str) -> None:
        if reason != self._lesser_problem:
            logger.warning("search does not rerank, since %s", reason)
        self._lesser_problem = reason

    @contextmanager
    def tolerating(self) -> Iterator[None]:
        try:
            yield
        except ModelFailed as error:
            if str(error) != self.problem:
                logger.warning("search ranks by words only, since %s", error)
            self.problem = str(error)
