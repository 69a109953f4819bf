"""Knowledge bases: their counters, and the clauses that Prolog can no longer read."""

from perdure.actors.core.limits import Limits
from perdure.actors.kb.base import PAGE_ROWS, STATES, KnowledgeBase, State, Stored
from perdure.actors.kb.history import Bounds
from perdure.actors.kb.process import Process
from perdure.actors.kb.records import Snapshot
from perdure.actors.repair.table import Table, number_of
from perdure.persist import keys
from perdure.persist.errors import PrologError
from perdure.persist.values import records

_REFILL_S = 600


async def repair_knowledge(table: Table, now: float) -> None:
    parts = ("clause/", "log/", "snapshot/", "saved/")
    for name in sorted(table.names(STATES) | table.names("kb/", *parts)):
        prefix, state_key = KnowledgeBase.prefix_of(name), STATES + keys.escape(name)
        try:
            await _drop_unreadable(table, prefix + "clause/")
        except PrologError as error:
            table.found.warnings.append(f"the clauses of {name!r} were not checked: {error}")
        state = table.get(state_key) or State(log=Bounds())
        for key in table.keys(prefix + "clause/")[-1:]:
            state.next_number = max(state.next_number, number_of(key) + 1)
        state.log = _repair_log(table, prefix + "log/", state.log)
        table.save(state_key, state)
        _repair_snapshots(table, prefix, now)


async def _drop_unreadable(table: Table, prefix: str) -> None:
    """One such clause would fail every query. It may be damaged, or have lost its operator."""
    clauses = list(table.under(prefix).items())
    # So many are known to load, and from there on they are tried one at a time.
    good: int | None = None
    while clauses:
        process, at = Process(Limits()), 0
        try:
            while at < len(clauses):
                size = PAGE_ROWS if good is None else min(PAGE_ROWS, max(1, good - at))
                numbers, stored = zip(*clauses[at : at + size], strict=True)
                request = ([*map(number_of, numbers)], [*stored])
                await process.ask("refill", *request, limit_s=_REFILL_S)
                at += size
            return
        except PrologError as error:
            if error.kind == "unavailable" or (good is not None and at < good):
                raise
            if good is not None:
                table.lose(clauses.pop(at)[0], f"Prolog cannot read it: {error}")
            good = at
        finally:
            process.stop()


def _repair_log(table: Table, prefix: str, bounds: Bounds) -> Bounds:
    changes = {key: change for key, change in table.under(prefix).items() if change.entries}
    head = tail = number_of(next(iter(changes))) if changes else bounds.tail
    rows, ends = {}, []
    for change in changes.values():
        rows[prefix + keys.counter(tail)] = records.dump(change)
        ends.append(tail := tail + len(change.entries))
    table.replace(prefix, rows)
    return Bounds(head, ends[0] if ends else tail, tail)


def _repair_snapshots(table: Table, prefix: str, now: float) -> None:
    for name in sorted(table.names(prefix + "snapshot/") | table.names(prefix + "saved/")):
        parts = table.under(f"{prefix}saved/{keys.escape(name)}/").values()
        count = sum(not _is_declaration(stored) for part in parts for stored in part)
        old = table.get(key := f"{prefix}snapshot/{keys.escape(name)}")
        if old and old.clauses > count and not parts:
            table.lose(key, "all of the snapshot's clauses are gone")
            continue
        if old and old.clauses > count:
            table.found.lose(key, f"{old.clauses - count:,} of the snapshot's clauses are gone")
        table.save(key, Snapshot(name, old.saved_at if old else now, count))


def _is_declaration(stored: Stored) -> bool:
    return (stored if isinstance(stored, str) else stored[0]).startswith(":- ")
