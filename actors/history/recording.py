"""Writing an entry in the change that it describes, and keeping the history within its bounds."""

from dataclasses import dataclass
from typing import Any

import orjson

from perdure.actors.core.machine import Machine
from perdure.actors.core.retention import SPANS, Expire, Span, is_stale, span_prefix, sweep_if_due
from perdure.persist import keys

# The failed attempts of all agents, newest first.
FAILURES = "failures/"
SERIES = "history"
# A value of more bytes is not stored a second time in its entry.
SMALL_BYTES_MAX = 512
# Entries are indexed by their inputs, and removed, so many at a time.
CHUNK = 64

_END_OF_TIME_MS = 10**15 - 1


@dataclass
class Extent:
    """Entries run from `head` up to `tail`. Those from `floor` on are still stored."""

    head: int = 1
    tail: int = 1
    floor: int = 1
    size_bytes: int = 0
    # Whether any entry holds a value that was forgotten since.
    forgot: bool = False


def entry_key(prefix: str, seq: int) -> str:
    return f"{prefix}history/{keys.counter(seq)}"


def index_key(prefix: str, chunk: int) -> str:
    return f"{prefix}history-index/{keys.counter(chunk)}"


def failure_key(agent: str, seq: int, at: float) -> str:
    moment, place = _END_OF_TIME_MS - int(at * 1000), _END_OF_TIME_MS - seq
    return f"{FAILURES}{keys.counter(moment)}/{keys.escape(agent)}/{keys.counter(place)}"


def parse_failure(key: str) -> tuple[str, int, float]:
    """Its agent, its seq, and its time to the millisecond."""
    _, moment, agent, place = key.split("/")
    return (
        keys.unescape(agent),
        _END_OF_TIME_MS - int(place),
        (_END_OF_TIME_MS - int(moment)) / 1000,
    )


def failure_of(agent: str, key: str, text: bytes) -> str | None:
    """The key under which an entry's row is listed among the failures, if it is."""
    if b'"outcome":"failed"' in text and (entry := orjson.loads(text)).get("outcome") == "failed":
        return failure_key(agent, int(key[-15:]), entry["at"])
    return None


def ids_of(entry: dict[str, Any]) -> tuple[str, ...]:
    return (*filter(None, map(entry.get, ("input_id", "ref", "in_reply_to"))),)


def _span_key(owner: Machine) -> str:
    return SPANS + span_prefix(owner) + SERIES


async def add_changes(
    owner: Machine, extent: Extent, touched: dict[str, None], entry: dict[str, Any]
) -> None:
    """What the rows hold now, and what they held before this change."""
    was, now, skip = {}, {}, len(owner.prefix)
    for key in touched:
        old, new, row = await owner.node.store.get(key), owner.rows.writes[key], key[skip:]
        if old == new:
            entry.setdefault("same", []).append(row)
        else:
            was[row] = () if old is None else (old,)
        if new is None:
            entry.setdefault("gone", []).append(row)
            extent.forgot |= old is not None
        elif len(new) <= SMALL_BYTES_MAX:
            now[row] = new
        else:
            for name in ("body", "result"):
                if entry.get(name) == new:
                    del entry[name]
                    entry[name + "_in"] = row
    entry["was"], entry["now"] = was, now


async def append(
    owner: Machine,
    extent: Extent,
    entry: dict[str, Any],
    kind: str,
    unindexed: list[tuple[str, ...]],
) -> None:
    """`entry` has the fields of `Stored` that differ from their defaults.

    `unindexed` has the ids of each entry since the last index, or since the agent was loaded.
    """
    rows, limits, seq, at = owner.rows, owner.node.limits, extent.tail, entry["at"]
    if extent.floor == seq:
        rows.save(_span_key(owner), Span(oldest=at))
    rows.save(key := entry_key(owner.prefix, seq), entry)
    extent.size_bytes += len(rows.writes[key] or b"")
    extent.tail += 1
    if entry.get("outcome") == "failed":
        rows.save(failure_key(owner.name, seq, at), kind)
    if extent.tail - extent.head > limits.history:
        extent.head = extent.tail - limits.history
    unindexed.append(ids_of(entry))
    if not seq % CHUNK:
        await _index(owner, seq, unindexed)
    is_long = extent.head - extent.floor > min(CHUNK, limits.history // 8)
    if (is_long or extent.size_bytes > limits.history_bytes) and await prune(owner, extent):
        rows.send(Expire(owner.table, owner.name, SERIES))
    sweep_if_due(owner, at)


async def _index(owner: Machine, last: int, unindexed: list[tuple[str, ...]]) -> None:
    prefix, first = owner.prefix, last - CHUNK
    if (unknown := CHUNK - len(unindexed)) > 0:
        after = entry_key(prefix, first)
        found = await owner.rows.scan(prefix + "history/", after=after, limit=unknown)
        unindexed[:0] = [ids_of(orjson.loads(text)) for _, text in found]
    ids = {name: None for names in unindexed for name in names}
    owner.rows.save(index_key(prefix, first // CHUNK), list(ids))
    unindexed.clear()


async def prune(owner: Machine, extent: Extent) -> bool:
    """Remove a piece of what is past the bounds. Returns whether more may be."""
    rows, prefix, limits = owner.rows, owner.prefix, owner.node.limits
    count = max(extent.head - extent.floor, CHUNK) + 1
    after = entry_key(prefix, extent.floor - 1)
    page, last = await rows.page(prefix + "history/", after=after, limit=count)
    for key, text in page:
        seq = int(key[-15:])
        is_surplus = extent.size_bytes > limits.history_bytes and seq < extent.tail - 1
        if not (seq < extent.head or is_surplus or is_stale(at := orjson.loads(text)["at"], owner)):
            rows.save(_span_key(owner), Span(oldest=at))
            return False
        rows.delete(key)
        if failure := failure_of(owner.name, key, text):
            rows.delete(failure)
        if not seq % CHUNK:
            rows.delete(index_key(prefix, seq // CHUNK - 1))
        extent.size_bytes -= len(text)
        extent.floor, extent.head = seq + 1, max(extent.head, seq + 1)
    if extent.floor == extent.tail:
        rows.delete(_span_key(owner))
        extent.size_bytes, extent.forgot = 0, False
    return last is not None


def cut(owner: Machine, extent: Extent) -> None:
    """For a change that goes unrecorded, so that no earlier state can be told any more."""
    if extent.head < extent.tail:
        extent.head = extent.tail
        owner.rows.send(Expire(owner.table, owner.name, SERIES))
