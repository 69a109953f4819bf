"""The index of one agent's memory and logs.

A document's id is the number of its series, and then its place in that. A log is a series, and so
are keys that end in a counter. So the neighbours of an entry are the ids next to its own.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import count

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.logs import entry_key, start_key
from perdure.actors.core.context import JobContext
from perdure.actors.core.operation import step
from perdure.actors.indexes.corpus import Corpus, Question, Ranked, Scores, Source
from perdure.actors.indexes.kept import KeptVectors, digest_of, vectors_key
from perdure.actors.indexes.words import Words
from perdure.actors.search import texts
from perdure.actors.search.mirror import Mirror, Writes
from perdure.actors.search.queries import Query, folded
from perdure.actors.search.scoring import Scorer
from perdure.actors.structures import checkpoints_layout
from perdure.persist import keys
from perdure.persist.threads import in_thread
from perdure.persist.values.codec import encode
from perdure.persist.values.records import Encoded

MEMORY, LOG, STARTS = "memory/", "log/", "log-start/"

_PLACE_BITS = 41
# So that no id is beside that of another series, or of another key.
_APART = 16
_COUNTED = re.compile(r"(.*(?:/|%2F))(000[0-9]{12})", re.S)
# The words' own index takes about this much for each byte of a row.
_BYTES_PER_BYTE = 3
_EMPTY_BYTES = 200_000

# How much of a neighbour's score by meaning an entry gets, where that is the greater.
_CONTEXT = {-1: 0.6, 1: 0.45, -2: 0.35, 2: 0.25}
# A question about someone is mostly answered by what they said themselves.
_AUTHOR_BOOST = 1.5
# And seldom by a few words, such as "That's great!".
_BREVITY_POWER = 0.3


@dataclass(slots=True)
class Document:
    row: str
    # Of a log's entry. Otherwise it is a key of the memory.
    log: str | None
    index: int
    chars: int
    author: frozenset[str]


@dataclass(frozen=True)
class Scope:
    memory: bool
    # None stands for all.
    logs: Collection[str] | None
    # The first index that counts, for logs that a turn has trimmed.
    starts: Mapping[str, int]


def _place_of(row: str) -> tuple[str, int]:
    """The log and the index of an entry's row."""
    _, log, index = row.rsplit("/", 2)
    return keys.unescape(log), int(index)


class AgentIndex(Mirror, Corpus):
    def __init__(self, agent: str, kind: str) -> None:
        super().__init__(agent, MEMORY, LOG, STARTS)
        self.kind = kind
        self.documents: dict[int, Document] = {}
        self._words = Words({"text": 1})
        self._ids: dict[str, int] = {}
        self._series: dict[str, int] = {}
        self._starts: dict[str, int] = {}
        self._lone_ids = count(_APART, _APART)
        self._chars = 0

    @property
    def size_bytes(self) -> int:
        return _EMPTY_BYTES + _BYTES_PER_BYTE * self.row_bytes + self.vector_bytes

    def key_of(self, row: str) -> str:
        return keys.unescape(row[len(self.prefix) + len(MEMORY) :])

    # Following the rows

    def take_in(self, writes: Writes) -> None:
        starts = [row for row in writes if row.startswith(self.prefix + STARTS)]
        rows = dict.fromkeys([*writes, *(row for each in starts for row in self._trimmed(each))])
        former = [self._remove(row) for row in rows if row in self._ids]
        added = dict(filter(None, map(self._add, rows)))
        if former:
            self._words.remove(former)
        if added:
            self._words.add(added)

    def _trimmed(self, start_row: str) -> list[str]:
        """A long trim only moves the start, and the entries' rows go later."""
        log = keys.unescape(start_row[len(self.prefix) + len(STARTS) :])
        former = self._starts.get(log, 0)
        self._starts[log] = start = int(self.rows.get(start_row, 0))
        if start - former < len(self.rows):
            return [entry_key(self.prefix, log, index) for index in range(former, start)]
        first, end = entry_key(self.prefix, log, 0), entry_key(self.prefix, log, start)
        return [row for row in self.rows if first <= row < end]

    def _remove(self, row: str) -> int:
        id = self._ids.pop(row)
        self._chars -= self.documents.pop(id).chars
        self.note_removed(id)
        return id

    def _add(self, row: str) -> tuple[int, list[str]] | None:
        if row not in self.rows or row.startswith(self.prefix + STARTS):
            return None
        log, index = _place_of(row) if row.startswith(self.prefix + LOG) else (None, 0)
        if log is not None and index < self._starts.get(log, 0):
            self.set_row(row, None)
            return None
        value = texts.value_in(self.rows[row])
        if not (text := self._text_in(row, value)).strip():
            return None
        self._ids[row] = id = self._id_for(row)
        self.documents[id] = Document(row, log, index, len(text), texts.author_of(value))
        self._chars += len(text)
        self.note_written(id)
        return id, [folded(text)]

    def _id_for(self, row: str) -> int:
        if (counted := _COUNTED.fullmatch(row)) is None:
            return next(self._lone_ids)
        series = self._series.setdefault(counted[1], len(self._series) + 1)
        return (series << _PLACE_BITS) + int(counted[2])

    def _text_in(self, row: str, value: object) -> str:
        if row.startswith(self.prefix + LOG):
            return texts.text_of(value)
        return texts.text_under(self.kind, self.key_of(row), value)

    # As a corpus

    def text_of(self, id: int) -> str:
        row = self.documents[id].row
        return self._text_in(row, texts.value_in(self.rows[row]))

    def source_of(self, id: int) -> Source:
        row = self.documents[id].row
        return Source(vectors_key(self.prefix, row), digest_of(self.rows[row]))

    async def keep(self, system: JobContext, vectors: dict[int, KeptVectors]) -> None:
        by_row = {self.documents[id].row: kept for id, kept in vectors.items()}
        if stored := {row: kept for row, kept in by_row.items() if row not in self.supposed}:
            await system.call(_KeepVectors(self.agent, stored, *self.bookmark))

    def in_context(self, scores: Scores, look_up: Callable[[set[int]], Scores]) -> Scores:
        known = scores | look_up({id + away for id in scores for away in _CONTEXT} - {*scores})
        raised = dict(scores)
        for away, weight in _CONTEXT.items():
            for id, own in scores.items():
                if (score := own + weight * (known.get(id + away, own) - own)) > raised[id]:
                    raised[id] = score
        return raised

    # Searching

    async def search(self, system: JobContext, text: str, limit: int, scope: Scope) -> list[Ranked]:
        if not (self.documents and limit and (query := await _parsed(text)).words):
            return []
        documents, mean_chars = self.documents, self._chars / len(self.documents)
        is_wanted, keywords = self._filter_for(scope), set(query.keywords)

        def relative_length(id: int) -> float:
            return documents[id].chars / mean_chars

        def prior(id: int) -> float:
            boost = 1 if keywords.isdisjoint(documents[id].author) else _AUTHOR_BOOST
            is_said = query.is_sentence and id >> _PLACE_BITS
            return boost * math.pow(min(1, relative_length(id)), _BREVITY_POWER) if is_said else 1

        scorer = Scorer(self._words, query, len(documents), relative_length, is_wanted)
        asked = Question(text, limit, is_wanted, lambda: scorer.find(limit), prior=prior)
        ranked = await self.rank(system, asked)
        if self.kind == checkpoints_layout.KIND:
            ranked = await in_thread(self._without_repeats, ranked)
        return ranked[:limit]

    def _filter_for(self, scope: Scope) -> Callable[[int], bool]:
        def is_wanted(id: int) -> bool:
            if (document := self.documents.get(id)) is None:
                return False
            if (log := document.log) is None:
                return scope.memory
            is_named = scope.logs is None or log in scope.logs
            return is_named and document.index >= scope.starts.get(log, 0)

        return is_wanted

    def value_of(self, id: int) -> Encoded:
        """The records of a LangGraph thread are of no use to a reader, so they give their text."""
        if self.kind == checkpoints_layout.KIND and self.documents[id].log is None:
            return encode(self.text_of(id).removeprefix("messages: "))
        return Encoded(self.rows[self.documents[id].row])

    def _without_repeats(self, ranked: list[Ranked]) -> list[Ranked]:
        """A thread holds a message as it was written, and again in the checkpoints after it."""
        kept: dict[Ranked, set[str]] = {}
        for each in ranked:
            lines = {line.removeprefix("messages: ") for line in self.text_of(each.id).split("\n")}
            if not any(lines <= other or other <= lines for other in kept.values()):
                kept[each] = lines
        return list(kept)


async def _parsed(text: str) -> Query:
    return Query(text) if len(text) < 1000 else await in_thread(Query, text)


@step("search_memory", writes=True)
class _KeepVectors(ForAgent[None]):
    vetted = True

    agent: str
    vectors: dict[str, KeptVectors]
    # Where the index was when it read their rows.
    epoch: str
    count: int

    async def apply(self, agent: Agent) -> None:
        agent.require()
        rows, prefix = agent.rows, agent.prefix
        since = agent.node.indexes.written_since(agent.name, self.epoch, self.count)
        for row, kept in self.vectors.items():
            is_doubtful = since is None or row in since
            if is_doubtful and digest_of(await rows.get(row) or b"") != kept.source:
                continue
            if row.startswith(prefix + LOG):
                log, index = _place_of(row)
                if index < (await rows.load(start_key(prefix, log), int) or 0):
                    continue
            rows.save(vectors_key(prefix, row), kept)
        if rows.writes and not agent.state.has_vectors:
            agent.edit().has_vectors = True
