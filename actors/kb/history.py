"""A knowledge base's latest changes, for people to read. Recovery never uses them."""

from dataclasses import dataclass

from perdure.actors.core.machine import Machine, read_record
from perdure.persist import keys

ENTRIES_MAX = 10_000

# A verb, and the text that it applied to.
Entry = tuple[str, str]


@dataclass
class Bounds:
    """Entries are numbered. A row holds one change, under the number of its first entry."""

    head: int = 0
    # Where the row at the head ends.
    second: int = 0
    tail: int = 0


@dataclass
class Logged:
    at: int
    entries: list[Entry]


def _key(kb: Machine, number: int) -> str:
    return f"{kb.prefix}log/{keys.counter(number)}"


async def add(kb: Machine, log: Bounds, entries: list[Entry]) -> None:
    kept = entries[-ENTRIES_MAX:]
    kb.rows.save(_key(kb, log.tail), Logged(int(kb.node.now()), kept))
    if log.head == log.tail:
        log.second = log.tail + len(kept)
    log.tail += len(kept)
    while log.tail - log.second >= ENTRIES_MAX:
        kb.rows.delete(_key(kb, log.head))
        log.head = log.second
        log.second += len((await kb.rows.require(_key(kb, log.head), Logged)).entries)


async def clear(kb: Machine, log: Bounds) -> None:
    for key, _ in await kb.rows.scan(f"{kb.prefix}log/"):
        kb.rows.delete(key)
    log.head = log.second = log.tail


async def read(kb: Machine, log: Bounds) -> list[str]:
    lines, surplus = [], max(0, log.tail - log.head - ENTRIES_MAX)
    for key, text in await kb.rows.scan(f"{kb.prefix}log/"):
        change = read_record(key, text, Logged)
        shown = [f"%% {change.at} {verb} {what}" for verb, what in change.entries[surplus:]]
        lines += ["%% BEGIN", *shown, "%% END"] if len(change.entries) > 1 else shown
        surplus = 0
    return lines
