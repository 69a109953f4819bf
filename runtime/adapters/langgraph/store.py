"""LangGraph's long-term store, as entries in the memory of one agent.

One agent holds every namespace, because a batch may span them and must be one change.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from perdure.actors.core.checks import NUMBER_MAX
from perdure.actors.search.entries import SearchEntries
from perdure.actors.structures.entries import EditEntries, Found, NewEntry, ReadEntries
from perdure.adapters.bridge import link_of
from perdure.adapters.classes import Classes
from perdure.adapters.langgraph.store_matching import Test, compile_filter, matches, plain_fields
from perdure.adapters.langgraph.store_vectors import Index, pack, pack_query
from perdure.adapters.shielding import ShieldedLink
from perdure.links.link import BlockingLink, Link, finish
from perdure.persist.errors import Invalid, NotFound
from perdure.persist.values.codec import encode
from perdure.persist.values.records import NULL

__all__ = ["PerdureStore"]

KIND = "langgraph-store"
VERSION = 1

_SWEEP_STEP = 1000
_WIDENING = 8

Namespace = tuple[str, ...]


def _prefix(namespace: Namespace) -> str:
    return "".join(label + "." for label in namespace)


def _address(op: GetOp | PutOp) -> str:
    """Such as `users.ada..city`. No label is empty or holds a dot, so labels match whole."""
    return f"{_prefix(op.namespace)}.{op.key}"


def _split(address: str) -> tuple[Namespace, str]:
    labels, _, key = f".{address}".partition("..")
    return tuple(labels.split(".")[1:]), key


def _check(op: Op) -> None:
    if not isinstance(op, GetOp | PutOp | SearchOp | ListNamespacesOp):
        raise Invalid(f"a batch holds the store's operations, not {op!r:.60}")
    validate_op_namespace(op)
    if isinstance(op, SearchOp | ListNamespacesOp) and min(op.limit, op.offset) < 0:
        raise Invalid(f"limit and offset must not be negative: {op.limit}, {op.offset}")
    if isinstance(op, PutOp):
        if not isinstance(op.value, Mapping | None):
            raise Invalid(f"the value of {op.key!r} must be a dict, not {op.value!r:.60}")
        if op.ttl is not None and not (isinstance(op.ttl, int | float) and op.ttl >= 0):
            raise Invalid(f"ttl must be a number of minutes, not {op.ttl!r:.60}")


@dataclass(frozen=True)
class _Batch:
    """One call's way to the runtime and the embeddings, and what it has read so far."""

    link: Link
    blocking: bool
    refresh: set[str]


class PerdureStore(BaseStore):
    """A `BaseStore` on an open runtime. A batch is all or nothing, and its reads come first.

    `index` and `ttl` are LangGraph's settings. `name` is the agent that holds the items.
    `classes` gives the class for a stored name, after a class was moved or renamed.
    """

    supports_ttl = True

    def __init__(
        self,
        runtime: Any,
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        name: str = KIND,
        classes: Mapping[str, type] | None = None,
    ) -> None:
        threads = link_of(runtime)
        self._blocking, self._awaiting = BlockingLink(threads), ShieldedLink(threads)
        self._name = name
        self._classes = Classes(classes)
        self._index = Index(index) if index else None
        self._sweep_at = time.monotonic()
        self.index_config = index
        self.embeddings = self._index.embeddings if self._index else None
        self.ttl_config = ttl

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return finish(self._run(list(ops), _Batch(self._blocking, True, set())))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._run(list(ops), _Batch(self._awaiting, False, set()))

    def sweep_ttl(self) -> int:
        """Delete every expired item, and return how many there were."""
        return finish(self._sweep(self._blocking))

    async def asweep_ttl(self) -> int:
        return await self._sweep(self._awaiting)

    async def _run(self, ops: list[Op], batch: _Batch) -> list[Result]:
        for op in ops:
            _check(op)
        # Encoded before the first wait, during which the caller could change a value.
        writes = {_address(op): op for op in ops if isinstance(op, PutOp)}
        put = [self._encode(key, op) for key, op in writes.items() if op.value is not None]
        forget = [key for key, op in writes.items() if op.value is None]
        if self._index:
            texts = [self._index.texts_of(new.value, writes[new.key].index) for new in put]
            vectors = await self._index.embed_documents(texts, blocking=batch.blocking)
            put = [replace(new, index=pack(own)) for new, own in zip(put, vectors, strict=True)]
        await self._sweep_if_due(batch.link)
        results = await self._read(ops, batch)
        if writes or batch.refresh:
            await batch.link.call(
                EditEntries(self._name, put, forget, [*batch.refresh], kind=KIND, version=VERSION)
            )
        return results

    def _encode(self, address: str, op: PutOp) -> NewEntry:
        value = self._classes.encode(dict(op.value or {}))
        return NewEntry(address, value, None if op.ttl is None else float(op.ttl) * 60)

    async def _read(self, ops: list[Op], batch: _Batch) -> list[Result]:
        got: dict[str, Found] = {}
        if wanted := [_address(op) for op in ops if isinstance(op, GetOp)]:
            read = await batch.link.call(ReadEntries(self._name, wanted, version=VERSION))
            got = {found.key: found for found in read}
        results: list[Result] = []
        for op in ops:
            if isinstance(op, SearchOp):
                results.append(await self._search(op, batch))
            elif isinstance(op, ListNamespacesOp):
                results.append(await self._list_namespaces(op, batch))
            elif isinstance(op, GetOp) and (found := got.get(_address(op))):
                results.append(Item(**self._hand_out(found, op, batch)))
            else:
                results.append(None)
        return results

    def _value_of(self, found: Found) -> Any:
        namespace, key = _split(found.key)
        return self._classes.decode(found.entry.value, f"the item {key!r} in {namespace}")

    def _hand_out(self, found: Found, op: GetOp | SearchOp, batch: _Batch) -> dict[str, Any]:
        if op.refresh_ttl and found.entry.ttl is not None:
            batch.refresh.add(found.key)
        namespace, key = _split(found.key)
        return {
            "namespace": namespace,
            "key": key,
            "value": self._value_of(found),
            "created_at": datetime.fromtimestamp(found.entry.created_at, UTC),
            "updated_at": datetime.fromtimestamp(found.entry.updated_at, UTC),
        }

    async def _search(self, op: SearchOp, batch: _Batch) -> list[SearchItem]:
        """The runtime ranks. What it cannot filter is filtered here, from ever longer lists."""
        test: Test | None = compile_filter(op.filter) if op.filter else None
        vector, fields = NULL, encode(plain_fields(op.filter or {}))
        if self._index and op.query:
            vector = pack_query(await self._index.embed_query(op.query, blocking=batch.blocking))
        prefix, end = _prefix(op.namespace_prefix), op.offset + op.limit
        limit = min(end, NUMBER_MAX)
        while True:
            asked = SearchEntries(self._name, prefix, limit, vector, fields, VERSION)
            ranked = await batch.link.call(asked)
            kept = [each for each in ranked if not test or test(self._value_of(each.found))]
            if len(kept) >= end or len(ranked) < limit:
                break
            limit *= _WIDENING
        return [
            SearchItem(**self._hand_out(each.found, op, batch), score=each.score)
            for each in kept[op.offset : end]
        ]

    async def _list_namespaces(self, op: ListNamespacesOp, batch: _Batch) -> list[Namespace]:
        conditions = op.match_conditions or ()
        start = next((tuple(c.path) for c in conditions if c.match_type == "prefix"), ())
        prefix = _prefix(start[: start.index("*")] if "*" in start else start)
        read = ReadEntries(self._name, prefix=prefix, values=False, version=VERSION)
        every = {_split(found.key)[0] for found in await batch.link.call(read)}
        kept = {n[: op.max_depth] for n in every if all(matches(c, n) for c in conditions)}
        return sorted(kept)[op.offset : op.offset + op.limit]

    async def _sweep_if_due(self, link: Link) -> None:
        minutes = (self.ttl_config or {}).get("sweep_interval_minutes")
        if minutes and self._sweep_at <= time.monotonic():
            self._sweep_at = time.monotonic() + minutes * 60
            await self._sweep(link)

    async def _sweep(self, link: Link) -> int:
        total, swept = 0, _SWEEP_STEP
        while swept == _SWEEP_STEP:
            try:
                swept = await link.call(EditEntries(self._name, sweep=_SWEEP_STEP, version=VERSION))
            except NotFound:
                break
            total += swept
        return total
