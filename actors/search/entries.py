"""The first of the entries under a prefix, by their times or by vectors that came with them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Any

import orjson
from sortedcontainers import SortedList

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.memory import memory_key
from perdure.actors.core.context import JobContext, running_node
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import Forward, Operation, operation, step
from perdure.actors.indexes.matrix import Matrix, unpack
from perdure.actors.search.mirror import Mirror, Writes
from perdure.actors.structures.batches import check_version
from perdure.actors.structures.entries import Entry, Found
from perdure.persist import keys
from perdure.persist.errors import Invalid, NotFound
from perdure.persist.threads import in_thread
from perdure.persist.values.codec import decode
from perdure.persist.values.records import NULL, Encoded

_SCALARS = (str, int, float, bool, type(None))


@dataclass(frozen=True)
class Scored:
    found: Found
    score: float | None


@operation("search_entries", "read-only", internal=True)
class SearchEntries(ForAgent[list[Scored]]):
    """With a `vector`, the nearest come first, and those that have none last.

    `fields` leaves out the entries that have another plain value for one of them.
    """

    agent: str
    prefix: str
    limit: int
    # Of the length 1, as bytes of little-endian 32-bit floats. So are those of an entry's index.
    vector: Encoded = NULL
    fields: Encoded = NULL
    version: int | None = None

    async def apply(self, agent: Agent) -> list[Scored] | Forward:
        check_version(agent, self.version)
        return Forward(_Run(self)) if agent.profile and self.limit else []


@step("search_entries")
class _Run(Operation[list[Scored]]):
    search: SearchEntries

    async def perform(self, system: JobContext) -> list[Scored]:
        asked, node = self.search, running_node(system)
        what = asked.prefix, asked.vector != NULL
        make = partial(_Entries, asked.agent, *what)
        async with node.indexes.using(asked.agent, what, make) as index:
            try:
                await index.catch_up(system)
            except NotFound:
                return []
            return await in_thread(index.search, asked, node.now())


@dataclass(slots=True)
class _Item:
    id: int
    key: str
    entry: Entry | None = None
    dimensions: int = 0


class _Entries(Mirror):
    def __init__(self, agent: str, prefix: str, with_vectors: bool) -> None:
        tables = ["entries/", "indexes/"] if with_vectors else ["entries/"]
        super().__init__(agent, *(memory_key("", table + prefix) for table in tables))
        self._items: dict[str, _Item] = {}
        self._by_id: dict[int, _Item] = {}
        self._ids = count()
        self._newest_first: SortedList[tuple[float, str]] = SortedList()
        # By dimensions, of which a mistake or a change of model can leave several.
        self._matrices: dict[int, Matrix] = {}

    @property
    def size_bytes(self) -> int:
        return 2 * self.row_bytes + sum(each.size_bytes for each in self._matrices.values())

    def take_in(self, writes: Writes) -> None:
        vectors: dict[int, dict[int, list[bytes]]] = {}
        for row, text in writes.items():
            table, _, key = keys.unescape(row[len(memory_key(self.prefix, "")) :]).partition("/")
            if (item := self._items.get(key)) is None:
                item = self._items[key] = _Item(next(self._ids), key)
                self._by_id[item.id] = item
            if table == "entries":
                self._set_entry(item, None if text is None else read_record(row, text, Entry))
            else:
                if item.dimensions:
                    self._matrices[item.dimensions].remove(item.id)
                packed: list[bytes] = decode(text or NULL) or []
                item.dimensions = len(packed[0]) // 4 if packed else 0
                if item.dimensions:
                    vectors.setdefault(item.dimensions, {})[item.id] = packed
            if item.entry is None and not item.dimensions:
                del self._items[key], self._by_id[item.id]
        for dimensions, documents in vectors.items():
            self._matrices.setdefault(dimensions, Matrix(dimensions)).put(documents, "f")

    def _set_entry(self, item: _Item, entry: Entry | None) -> None:
        if item.entry is not None:
            self._newest_first.remove((-item.entry.updated_at, item.key))
        if entry is not None:
            self._newest_first.add((-entry.updated_at, item.key))
        item.entry = entry

    def search(self, asked: SearchEntries, now: float) -> list[Scored]:
        fields = decode(asked.fields) or {}

        def is_wanted(id: int) -> bool:
            entry = self._by_id[id].entry
            return entry is not None and entry.lives_at(now) and _may_have(entry.value, fields)

        return list(islice(self._in_order(asked, is_wanted), asked.limit))

    def _in_order(self, asked: SearchEntries, is_wanted: Callable[[int], bool]) -> Iterator[Scored]:
        if asked.vector != NULL:
            yield from self._nearest(decode(asked.vector), asked.limit, is_wanted)
        for _, key in self._newest_first:
            if not (item := self._items[key]).dimensions and is_wanted(item.id) and item.entry:
                yield Scored(Found(key, item.entry, NULL), None)

    def _nearest(self, packed: bytes, limit: int, is_wanted: Callable[[int], bool]) -> list[Scored]:
        query, found = unpack(packed, "f"), []
        for dimensions, matrix in self._matrices.items():
            if dimensions != len(query):
                for item in self._items.values():
                    if item.dimensions == dimensions and is_wanted(item.id):
                        raise Invalid(
                            f"the item {item.key!r} was indexed with {dimensions} dimensions, and "
                            f"the query has {len(query)}; put it again to index it with these "
                            "embeddings"
                        )
                continue
            for id, similarity in matrix.compare(query).nearest(limit, is_wanted).items():
                if entry := (item := self._by_id[id]).entry:
                    found.append(Scored(Found(item.key, entry, NULL), similarity))
        return sorted(found, key=_order)


def _order(each: Scored) -> tuple[float, float, str]:
    return -round(each.score or 0, 6), -each.found.entry.updated_at, each.found.key


def _may_have(text: bytes, fields: dict[str, Any]) -> bool:
    """What is not plain JSON may equal anything, as an enum does its value."""
    if not fields or type(value := orjson.loads(text)) is not dict or "$class" in value:
        return True
    found = ((value.get(name), wanted) for name, wanted in fields.items())
    return all(type(held) not in _SCALARS or held == wanted for held, wanted in found)
