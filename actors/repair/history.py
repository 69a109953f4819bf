"""Histories and streams. What is left of one is kept only where it cannot tell a falsehood."""

import orjson

from perdure.actors.agents.agent import Agent
from perdure.actors.agents.state import AgentState
from perdure.actors.core.records import Profile
from perdure.actors.core.retention import SPANS, Span
from perdure.actors.history import recording
from perdure.actors.history.recording import CHUNK, entry_key
from perdure.actors.repair.table import Table, number_of
from perdure.actors.streams import EVENTS_IN_A_ROW, Streams
from perdure.persist import keys
from perdure.persist.values import records
from perdure.persist.values.records import Encoded


def repair_history(table: Table, profile: Profile[Encoded], state: AgentState) -> dict[str, bytes]:
    """An entry is undone from the present, so it needs all later ones. Returns its failures."""
    prefix, extent = Agent.prefix_of(profile.name), state.history
    stored = table.keys(prefix + "history/")
    if extent is not None:
        extent.floor = extent.tail
        is_current = not stored or number_of(stored[-1]) < extent.tail
        while is_current and entry_key(prefix, extent.floor - 1) in table:
            extent.floor -= 1
        extent.head = min(max(extent.head, extent.floor), extent.tail)
    texts = {}
    for key in stored:
        if extent is not None and extent.floor <= number_of(key) < extent.tail:
            texts[key] = table.found.rows[key]
        else:
            table.lose(key, "the history that follows this entry is not whole")
    if extent is not None:
        extent.size_bytes = sum(map(len, texts.values()))
    _repair_index(table, prefix, texts)

    span_key = SPANS + prefix + recording.SERIES
    if not texts:
        table.remove(span_key)
    elif span_key not in table:
        table.save(span_key, Span(oldest=table.get(min(texts)).at))
    failures = (recording.failure_of(profile.name, key, text) for key, text in texts.items())
    return {key: records.dump(table.get(key) or profile.kind) for key in failures if key}


def _repair_index(table: Table, prefix: str, texts: dict[str, bytes]) -> None:
    """A chunk's index is written with its last entry, and may also name those that have gone."""
    wanted = {}
    for last in (seq for seq in map(number_of, texts) if not seq % CHUNK):
        key = recording.index_key(prefix, last // CHUNK - 1)
        found = (texts.get(entry_key(prefix, last - back), b"{}") for back in range(CHUNK))
        ids = [name for text in found for name in recording.ids_of(orjson.loads(text))]
        wanted[key] = records.dump([*dict.fromkeys([*(table.get(key) or ()), *ids])])
    table.replace(prefix + "history-index/", wanted)


def repair_streams(table: Table) -> None:
    for to in sorted(table.names(Streams.table + "/", "of/")):
        start = Streams.prefix_of(to) + "of/"
        for input_id in sorted(table.names(start)):
            if not _is_whole(table, prefix := f"{start}{keys.escape(input_id)}/"):
                for key in table.keys(prefix):
                    table.lose(key, "some of the stream's events are gone")


def _is_whole(table: Table, prefix: str) -> bool:
    seqs = [
        number_of(key) * EVENTS_IN_A_ROW + place
        for key, row in table.under(prefix + "events/").items()
        for place, (_, inline) in enumerate(row, 1)
        if inline
        or f"{prefix}value/{keys.counter(number_of(key) * EVENTS_IN_A_ROW + place)}" in table
    ]
    head = table.get(prefix + "head")
    return head is not None and len(seqs) == head.last == max(seqs, default=0)
