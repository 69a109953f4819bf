"""The order in which retained rows expire, and the index of the dead letters."""

import re
from dataclasses import replace
from typing import Any

from perdure.actors.core.dead_letters import TALLY_KEY, Tally
from perdure.actors.core.records import Task
from perdure.actors.core.retention import SPANS, Place, Span
from perdure.actors.repair.queues import aliases_of
from perdure.actors.repair.row_types import RETAINED, SINGLETONS, as_regex, read_as
from perdure.actors.repair.table import Table, number_of
from perdure.persist import keys
from perdure.persist.values import records
from perdure.persist.values.records import NULL


def repair_retention(table: Table) -> None:
    for pattern, shape in RETAINED.items():
        owner = re.compile(f"({as_regex(pattern)})(?:-order)?/")
        in_table = table.keys(pattern.partition("/")[0] + "/")
        for series in sorted({found[1] for found in map(owner.match, in_table) if found}):
            _repair_series(table, series, shape)


def _repair_series(table: Table, series: str, shape: Any) -> None:
    owner, _, rest = series.partition("/")
    span_key = f"{SPANS}{owner}/{'/' * (owner in SINGLETONS)}{rest}"
    kept, places = {}, {}
    for key, row in table.under(series + "/").items():
        try:
            value = read_as(row.value, shape)
        except ValueError as error:
            table.lose(key, str(error))
            continue
        kept[key] = row
        aliases = aliases_of(value) if isinstance(value, Task) else []
        # A stream goes with its input's outcome.
        place = table.get(f"{series}-order/{keys.counter(row.number)}")
        is_its_own = place is not None and place.keys[:1] == [key]
        streams = [each for each in place.keys if each.endswith("/")] if is_its_own else []
        places[key] = Place(row.at, [key, *aliases, *streams], len(row.value))

    span, stored = table.get(span_key), table.under(series + "-order/")
    in_place = {number_of(key): (place.at, place.keys) for key, place in stored.items()}
    is_sound = len(kept) == len(in_place) and all(
        span
        and span.head <= row.number < span.tail
        and in_place.get(row.number) == (row.at, places[key].keys)
        for key, row in kept.items()
    )
    if is_sound:
        return
    order = sorted(kept, key=lambda key: (kept[key].at, kept[key].number))
    rows = {}
    for number, key in enumerate(order):
        table.save(key, replace(kept[key], number=number))
        rows[f"{series}-order/{keys.counter(number)}"] = records.dump(places[key])
    table.replace(series + "-order/", rows)
    size = sum(place.size_bytes for place in places.values())
    table.save(span_key, Span(0, len(order), kept[order[0]].at if order else 0, size))


def repair_dead_letters(table: Table) -> None:
    index, tally = {}, table.get(TALLY_KEY) or Tally()
    for key, burial in table.under("dead-letters/item/").items():
        if burial.message is None and burial.task is None:
            table.lose(key, "the dead letter holds neither a message nor a task")
            continue
        number = number_of(key)
        index[f"dead-letters/id/{keys.escape(burial.item.id)}/{keys.counter(number)}"] = NULL
        tally.next_number = max(tally.next_number, number + 1)
    if (missing := tally.count - len(index)) > 0:
        table.found.lose("dead-letters", f"{missing:,} of them are gone")
    table.replace("dead-letters/id/", index)
    if index or TALLY_KEY in table:
        table.save(TALLY_KEY, replace(tally, count=len(index)))
