"""BM25 in which an entry's neighbours in its log count a little.

In a conversation one message names a subject, and the next says "it". SQLite puts the best
documents forward, and those and their neighbours are then scored term by term.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable

from perdure.actors.indexes.corpus import Found, Scores
from perdure.actors.indexes.words import Words, as_json
from perdure.actors.search.queries import Query, Term

# How much a term counts for the entry that is so many places after the one that has it.
_CONTEXT = {1: 0.6, -1: 0.45, 2: 0.4, -2: 0.3, 3: 0.2, -3: 0.15, 4: 0.15, -4: 0.1}

# So many are put forward, if fewer are asked for. The best of them bring their neighbours.
_CANDIDATES, _LEADING = 100, 25
_TERMS_MAX = 32
# Commoner terms add to the scores of these many documents, and put forward no more of their own.
_MATCHES_MAX = 1500
# A sentence does without the terms that so many documents have, and a tenth of all.
_COMMON_MIN = 5000
# BM25's `b` is usually 0.75. But a longer message is seldom wordier: it has more to say.
_LENGTH_WEIGHT = 0.15
# How much a term counts beside its best occurrence, and SQLite's score, which knows of repeats.
_FURTHER_WEIGHT = 0.3
_REPEATS_WEIGHT = 0.1
_COVERAGE_POWER = 0.5

_COUNT = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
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
        self._common = max(_COMMON_MIN, total // 10)
        self._relative_length = relative_length
        self._is_wanted = is_wanted

    def find(self, limit: int) -> Found:
        every = self._count(self._query.terms(self._words))
        counts = self._rarest(every)
        if not (best := self._put_forward(counts, limit)):
            return Found({})
        candidates, first = set(best), set[int]()
        if self._query.is_sentence:
            leading = heapq.nlargest(_LEADING, best, key=best.__getitem__)
            beside = {id + step for id in leading for step in (-2, -1, 1, 2)}
            candidates.update(filter(self._is_wanted, beside))
        elif len(counts) > 1 or len(self._query.words) > 1:
            first = set(self._best(self._query.whole, max(_CANDIDATES, limit)))
            candidates |= first
        scores = self._score(counts, candidates)
        top, top_of_best = max(scores.values()), max(best.values())
        # If even the best has little of the query, the words should have less say than the meaning.
        whole = sum(self._worth(term, n) for term, n in every.items() if term.weight == 1)
        scale = math.pow(min(1, top / whole), _COVERAGE_POWER)
        for id, score in scores.items():
            repeats = best.get(id, 0) / top_of_best
            scores[id] = scale * ((1 - _REPEATS_WEIGHT) * score / top + _REPEATS_WEIGHT * repeats)
        return Found(scores, first)

    def _count(self, terms: list[Term]) -> dict[Term, int]:
        """How many documents have each, as far as that matters."""
        db, most = self._words.db, self._common
        return {term: db.execute(_COUNT, [term.expression, most]).fetchone()[0] for term in terms}

    def _rarest(self, counts: dict[Term, int]) -> dict[Term, int]:
        present = sorted(filter(counts.get, counts), key=counts.__getitem__)[:_TERMS_MAX]
        telling = [term for term in present if counts[term] < self._common]
        can_spare = self._query.is_sentence and any(term.weight == 1 for term in telling)
        return {term: counts[term] for term in (telling if can_spare else present)}

    def _put_forward(self, counts: dict[Term, int], limit: int) -> Scores:
        if not counts:
            return {}
        rare, matches, count = [], 0, max(_CANDIDATES, limit)
        for term, holders in counts.items():
            if matches >= count and matches + holders > _MATCHES_MAX:
                break
            rare.append(term.expression)
            matches += holders
        every = " OR ".join(term.expression for term in counts)
        if len(rare) < len(counts):
            best = self._best(f"({' OR '.join(rare)}) AND ({every})", count)
            if len(best) >= max(limit, count // 2):
                return best
        return self._best(every, count)

    def _best(self, expression: str, count: int) -> Scores:
        return self._words.best(expression, count, self._is_wanted)

    def _worth(self, term: Term, count: int) -> float:
        """Lucene's IDF. SQLite's gives nothing for a term that half of the documents have."""
        return term.weight * math.log(1 + (self._total - count + 0.5) / (count + 0.5))

    def _score(self, counts: dict[Term, int], candidates: set[int]) -> Scores:
        # For each document, the candidates that it counts for, and how much.
        reach: dict[int, list[tuple[int, float]]] = defaultdict(list)
        for step, weight in {0: 1, **_CONTEXT}.items():
            for id in candidates:
                reach[id - step].append((id, weight))
        scores, listed = dict.fromkeys(candidates, 0.0), as_json(reach)
        for term, count in counts.items():
            if count > 3 * len(reach):
                holders = self._words.column(_HOLDERS + _AMONG, term.expression, listed)
            else:
                holders = self._words.column(_HOLDERS, term.expression)
            worth, most = self._worth(term, count), dict[int, float]()
            for holder in reach.keys() & holders:
                own = worth / (1 + _LENGTH_WEIGHT * math.log(max(1, self._relative_length(holder))))
                for id, weight in reach[holder]:
                    scores[id] += _FURTHER_WEIGHT * (share := own * weight)
                    if share > most.get(id, 0):
                        most[id] = share
            for id, share in most.items():
                scores[id] += (1 - _FURTHER_WEIGHT) * share
        return scores
