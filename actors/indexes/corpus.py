"""Documents with their vectors, and the ranking that fuses words with meaning."""

import base64
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import trio
from cachetools import LRUCache

from perdure.actors.core.context import JobContext
from perdure.actors.indexes.kept import KeptVectors, digest_of
from perdure.actors.indexes.matrix import Matrix, Similarities
from perdure.actors.indexes.meaning import Embedder
from perdure.actors.indexes.passages import PASSAGE_CHARS, passages_of
from perdure.actors.indexes.reading import read_rows
from perdure.persist.errors import Error, OutcomeUnknown
from perdure.persist.threads import in_thread
from perdure.persist.values import records

_LOADED_AT_ONCE = 1000
_EMBEDDED_AT_ONCE = 64
_RECENT_MAX = 2048
_RERANKED = 32
_PAUSE_AFTER_FAILURE_S = 300
# Beside a best match by words, which has 1.
_MEANING_WEIGHT = 0.7
_RERANKER_WEIGHT = 1.2
# Differences are not blown up where all are alike.
_SIMILARITIES_SPAN_MIN, _LOGITS_SPAN_MIN = 0.1, 5

Scores = dict[int, float]


class Source(NamedTuple):
    """Where a document's vectors are kept, and what they must have been made from."""

    key: str
    version: str


class Ranked(NamedTuple):
    id: int
    score: float
    # Its passage that is nearest in meaning.
    place: int = 0


@dataclass
class Found:
    """What the words of a query have found."""

    # From 0 to 1.
    scores: Scores
    # These come before all others.
    first: Collection[int] = field(default_factory=frozenset)
    # These count only for documents that the meaning finds.
    partial: Scores = field(default_factory=dict)


@dataclass
class Question:
    text: str
    limit: int
    is_wanted: Callable[[int], bool]
    # Blocks.
    by_words: Callable[[], Found]
    uses_meaning: bool = True
    # How many times the model's least similarity a match by meaning alone needs.
    strictness: float = 1
    # What a document's score is multiplied by.
    prior: Callable[[int], float] = lambda id: 1


class Corpus:
    """A subclass has the documents, and tells of each that is added, replaced or removed."""

    def __init__(self) -> None:
        super().__init__()
        self._matrix: Matrix | None = None
        # The documents whose vectors are not in the matrix.
        self._outstanding: dict[int, None] = {}
        # By digest. Values are often written again with most of their passages as they were.
        self._recent: LRUCache[str, bytes] = LRUCache(_RECENT_MAX)

    def text_of(self, id: int) -> str:
        """Blocks."""
        raise NotImplementedError

    def source_of(self, id: int) -> Source:
        raise NotImplementedError

    async def keep(self, system: JobContext, vectors: dict[int, KeptVectors]) -> None:
        """Have their owner store those whose documents have not changed meanwhile."""
        raise NotImplementedError

    def in_context(self, scores: Scores, look_up: Callable[[set[int]], Scores]) -> Scores:
        """The scores, with whatever other documents add to them."""
        return scores

    @property
    def vector_bytes(self) -> int:
        matrix = self._matrix
        return matrix.size_bytes + len(self._recent) * matrix.dimensions if matrix else 0

    def note_written(self, id: int) -> None:
        self.note_removed(id)
        self._outstanding[id] = None

    def note_removed(self, id: int) -> None:
        self._outstanding.pop(id, None)
        if self._matrix is not None:
            self._matrix.remove(id)

    async def rank(self, system: JobContext, asked: Question) -> list[Ranked]:
        """The best first. There may be more than were asked for."""
        embedder = await system.meaning.embedder() if asked.uses_meaning else None
        if embedder is None or not embedder.understands(asked.text):
            return await in_thread(lambda: _in_order(asked.by_words(), asked))
        text, matrix, similarities = asked.text[:PASSAGE_CHARS], None, None
        with system.meaning.tolerating():
            matrix = await self._catch_up(system, embedder, asked.is_wanted)

        async def compare(matrix: Matrix) -> None:
            nonlocal similarities
            with system.meaning.tolerating():
                similarities = await in_thread(matrix.compare, await embedder.query(text))
                system.meaning.problem = None

        async with trio.open_nursery() as nursery:
            if matrix is not None:
                nursery.start_soon(compare, matrix)
            found = await in_thread(asked.by_words)
        if similarities is None:
            return _in_order(found, asked)
        least = embedder.model.similarity_min
        ranked = await in_thread(self._fuse, asked, found, similarities, least)
        if embedder.model.rerank is not None and len(ranked) > 1:
            passages = await in_thread(lambda: [*map(self.passage_of, ranked[:_RERANKED])])
            if logits := await system.meaning.rerank(embedder.model, text, passages):
                return self._reranked(ranked, logits, found.first)
        return ranked

    def passage_of(self, ranked: Ranked) -> str:
        """Blocks."""
        return "".join(passages_of(self.text_of(ranked.id))[ranked.place : ranked.place + 1])

    def _fuse(
        self, asked: Question, found: Found, similarities: Similarities, least: float
    ) -> list[Ranked]:
        floor = least * asked.strictness
        near = similarities.nearest(max(2 * _RERANKED, asked.limit), asked.is_wanted, floor)
        near |= similarities.of(found.scores)
        alike = self.in_context(near, similarities.of)
        span = max(max(alike.values(), default=0) - least, _SIMILARITIES_SPAN_MIN)
        scores = {id: score for id, score in found.partial.items() if id in near} | found.scores
        for id, similarity in alike.items():
            scores[id] = scores.get(id, 0) + _MEANING_WEIGHT * max(0, similarity - least) / span
        ranked = _in_order(Found(scores, found.first), asked)
        return [Ranked(id, score, similarities.place_in(id)) for id, score, _ in ranked]

    def _reranked(
        self, ranked: list[Ranked], logits: Collection[float], first: Collection[int]
    ) -> list[Ranked]:
        """It only adds to the scores of those that it has read, so the others stay behind."""
        lowest = min(logits)
        span = max(max(logits) - lowest, _LOGITS_SPAN_MIN)
        gains = {r.id: (logit - lowest) / span for r, logit in zip(ranked, logits, strict=False)}
        scores = {each.id: each.score for each in ranked}
        for id, gain in self.in_context(gains, lambda ids: {}).items():
            scores[id] += _RERANKER_WEIGHT * gain
        _put_first(scores, first)
        rescored = [each._replace(score=scores[each.id]) for each in ranked]
        return sorted(rescored, key=lambda each: -each.score)

    # Vectors

    async def _catch_up(
        self, system: JobContext, embedder: Embedder, is_wanted: Callable[[int], bool]
    ) -> Matrix:
        matrix = self._matrix = self._matrix or Matrix(embedder.dimensions)
        if not self._outstanding:
            return matrix
        ids = await in_thread(lambda: [*filter(is_wanted, self._outstanding)])
        for start in range(0, len(ids), _LOADED_AT_ONCE):
            await trio.lowlevel.checkpoint()
            some = ids[start : start + _LOADED_AT_ONCE]
            sources = await in_thread(self._sources_of, some)
            rows = await read_rows(system.backend, [source.key for source in sources.values()])
            await in_thread(self._load, matrix, embedder, sources, rows)
            missing = [id for id in reversed(some) if id in self._outstanding]
            while missing:
                passages = await in_thread(self._take_passages, missing)
                vectors = await self._embed(embedder, passages)
                # One piece, or a cancelled search could leave vectors that are never stored.
                with trio.CancelScope(shield=True):
                    await self._store(system, embedder, sources, vectors)
                    await in_thread(self._put, matrix, vectors)
        return matrix

    def _sources_of(self, ids: list[int]) -> dict[int, Source]:
        return {id: self.source_of(id) for id in ids}

    def _put(self, matrix: Matrix, vectors: dict[int, list[bytes]]) -> None:
        matrix.put(vectors)
        for id in vectors:
            del self._outstanding[id]

    def _load(
        self,
        matrix: Matrix,
        embedder: Embedder,
        sources: dict[int, Source],
        rows: dict[str, bytes | None],
    ) -> None:
        loaded = {}
        for id, source in sources.items():
            # One that is damaged is made again.
            with suppress(LookupError, TypeError, ValueError):
                kept = records.load(rows[source.key] or b"", KeptVectors)
                if kept.source == source.version and embedder.has_made(kept.model):
                    vectors = [*map(base64.b64decode, kept.vectors)]
                    if all(len(vector) == matrix.dimensions for vector in vectors):
                        loaded[id] = vectors
        self._put(matrix, loaded)

    def _take_passages(self, ids: list[int]) -> dict[int, list[str]]:
        taken, count = {}, 0
        while ids and count < _EMBEDDED_AT_ONCE:
            id = ids.pop()
            taken[id] = passages_of(self.text_of(id))
            count += len(taken[id])
        return taken

    async def _embed(
        self, embedder: Embedder, passages: dict[int, list[str]]
    ) -> dict[int, list[bytes]]:
        digests = {text: digest_of(text.encode()) for own in passages.values() for text in own}
        known = {text: self._recent[d] for text, d in digests.items() if d in self._recent}
        new = [text for text in digests if text not in known]
        for start in range(0, len(new), _EMBEDDED_AT_ONCE):
            texts = new[start : start + _EMBEDDED_AT_ONCE]
            for text, vector in zip(texts, await embedder.passages(texts), strict=True):
                known[text] = self._recent[digests[text]] = vector
        return {id: [known[text] for text in own] for id, own in passages.items()}

    async def _store(
        self,
        system: JobContext,
        embedder: Embedder,
        sources: dict[int, Source],
        vectors: dict[int, list[bytes]],
    ) -> None:
        kept = {
            id: KeptVectors(
                sources[id].version, embedder.mark, [base64.b64encode(v).decode() for v in own]
            )
            for id, own in vectors.items()
        }
        # Those that are not stored are made again after the next start.
        if trio.current_time() >= system.meaning.stores_from:
            try:
                await self.keep(system, kept)
            except OutcomeUnknown:
                # As on a full disk. Each failed commit ends the open turns, which no read should.
                system.meaning.stores_from = trio.current_time() + _PAUSE_AFTER_FAILURE_S
            except Error:
                pass


def _in_order(found: Found, asked: Question) -> list[Ranked]:
    scores = {id: score * asked.prior(id) for id, score in found.scores.items()}
    _put_first(scores, found.first)
    best = sorted(zip(scores.values(), scores, strict=True), reverse=True)
    return [Ranked(id, score) for score, id in best[: max(2 * _RERANKED, asked.limit)]]


def _put_first(scores: Scores, first: Collection[int]) -> None:
    lead = max((score for id, score in scores.items() if id not in first), default=0)
    lowest = min((score for id, score in scores.items() if id in first), default=lead)
    if lowest <= lead:
        scores.update({id: s + lead for id, s in scores.items() if id in first})
