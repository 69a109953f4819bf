"""BM25 in which an entry's neighbours in its log count a little.

In a conversation one message names a subject, and the next says "it". SQLite puts the best
documents forward, and those and their neighbours are then scored term by term.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from perdure.actors.indexes.corpus import CANDIDATES, Found, Scores
from perdure.actors.indexes.words import Words, as_json
from perdure.actors.search.queries import Query, Term

# How much a term counts for the entry that is so many places after the one that has it.
CONTEXT = {1: 0.6, -1: 0.45, 2: 0.4, -2: 0.3, 3: 0.2, -3: 0.15, 4: 0.15, -4: 0.1}

_TERMS_MAX = 32
# Commoner terms add to the scores of these many documents, and put forward no more of their own.
_MATCHES_MAX = 2000
# BM25's `b` is usually 0.75. But a longer message is seldom wordier: it has more to say.
_LENGTH_WEIGHT = 0.15
# How much a term counts beside its best occurrence, and SQLite's score, which knows of repeats.
_FURTHER_WEIGHT = 0.3
_REPEATS_WEIGHT = 0.1
_COVERAGE_POWER = 0.5

_COUNT = "SELECT count(*) FROM words WHERE words MATCH ?"
_HOLDERS = "SELECT rowid AS it FROM words WHERE words MATCH ?"
_AMONG = " AND +rowid IN (SELECT value FROM json_each(?))"


class Scorer:
    """For one query. Blocks."""

    def __init__(
        self,
        words: Words,
        query: Query,
        total: int,
        relative_length: Callable[[int], float],
        is_wanted: Callable[[int], bool],
    ) -> None:
        self._words = words
        self._query = query
        self._total = total
        self._relative_length = relative_length
        self._is_wanted = is_wanted

    def find(self, limit: int) -> Found:
        counts = self._rarest(terms := self._query.terms(self._words))
        if not (best := self._put_forward(counts, max(CANDIDATES, limit))):
            return Found({})
        candidates, first = set(best), set[int]()
        if self._query.is_sentence:
            leading = heapq.nlargest(CANDIDATES // 2, best, key=best.__getitem__)
            candidates.update(filter(self._is_wanted, _around(leading, (-2, -1, 1, 2))))
        elif len(counts) > 1:
            first = set(self._best(self._query.whole, max(CANDIDATES, limit)))
            candidates |= first
        scores = self._score(counts, candidates)
        top, top_of_best = max(scores.values()), max(best.values())
        # If even the best has little of the query, the words should have less say than the meaning.
        whole = sum(self._worth(term, counts.get(term, 0)) for term in terms if term.weight == 1)
        scale = math.pow(min(1, top / whole), _COVERAGE_POWER)
        for id, score in scores.items():
            repeats = best.get(id, 0) / top_of_best
            scores[id] = scale * ((1 - _REPEATS_WEIGHT) * score / top + _REPEATS_WEIGHT * repeats)
        return Found(scores, first)

    def _rarest(self, terms: list[Term]) -> dict[Term, int]:
        """With how many documents have each."""
        db = self._words.db
        counts = {term: db.execute(_COUNT, [term.expression]).fetchone()[0] for term in terms}
        present = sorted((term for term in terms if counts[term]), key=counts.__getitem__)
        return {term: counts[term] for term in present[:_TERMS_MAX]}

    def _put_forward(self, counts: dict[Term, int], count: int) -> Scores:
        if not counts:
            return {}
        rare, matches = [], 0
        for term, holders in counts.items():
            if matches >= count and matches + holders > _MATCHES_MAX:
                break
            rare.append(term.expression)
            matches += holders
        every = " OR ".join(term.expression for term in counts)
        if len(rare) < len(counts):
            best = self._best(f"({' OR '.join(rare)}) AND ({every})", count)
            if len(best) >= count // 2:
                return best
        return self._best(every, count)

    def _best(self, expression: str, count: int) -> Scores:
        return self._words.best(expression, count, self._is_wanted)

    def _worth(self, term: Term, count: int) -> float:
        """Lucene's IDF. SQLite's gives nothing for a term that half of the documents have."""
        return term.weight * math.log(1 + (self._total - count + 0.5) / (count + 0.5))

    def _score(self, counts: dict[Term, int], candidates: set[int]) -> Scores:
        scores, nearby = dict.fromkeys(candidates, 0.0), _around(candidates, (0, *CONTEXT))
        listed = as_json(nearby)
        for term, count in counts.items():
            if count > len(nearby):
                holders = self._words.column(_HOLDERS + _AMONG, term.expression, listed)
            else:
                holders = self._words.column(_HOLDERS, term.expression)
            shares: dict[int, list[float]] = defaultdict(list)
            for holder in nearby.intersection(holders):
                share = 1 / (1 + _LENGTH_WEIGHT * math.log(max(1, self._relative_length(holder))))
                if holder in candidates:
                    shares[holder].append(share)
                for step, weight in CONTEXT.items():
                    if holder + step in candidates:
                        shares[holder + step].append(share * weight)
            worth = self._worth(term, count)
            for id, own in shares.items():
                scores[id] += worth * ((most := max(own)) + _FURTHER_WEIGHT * (sum(own) - most))
        return scores


def _around(ids: Iterable[int], steps: tuple[int, ...]) -> set[int]:
    return {id + step for id in ids for step in steps}
