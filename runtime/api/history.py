"""Entries of the history, with their values decoded, and a trace as a tree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from perdure.actors.history.records import HistoryEntry
from perdure.persist.values.codec import decode
from perdure.persist.values.records import Encoded
from perdure.values import decoded


def decoded_entry(entry: HistoryEntry[Encoded]) -> HistoryEntry[Any]:
    whole: HistoryEntry[Any] = decoded(entry)
    return replace(
        whole,
        changed={key: decode(text) for key, text in entry.changed.items()},
        previous={key: decode(text) for key, text in entry.previous.items()},
        appended={log: [*map(decode, texts)] for log, texts in entry.appended.items()},
        steps=[*map(decoded, entry.steps)],
    )


def nested(trace: Sequence[HistoryEntry[Any]]) -> list[tuple[int, HistoryEntry[Any]]]:
    """Each entry with its depth, under the one that sent its input or that it answers."""
    senders = {sent.id: place for place, entry in enumerate(trace) for sent in entry.sent}
    handlers: dict[str | None, int] = {}
    children = defaultdict[int | None, list[int]](list)
    for place, entry in enumerate(trace):
        parent = senders.get(entry.input_id or "", handlers.get(entry.in_reply_to or ""))
        children[parent].append(place)
        handlers[entry.input_id] = place
    tree, stack = [], [(0, place) for place in reversed(children[None])]
    while stack:
        depth, place = stack.pop()
        tree.append((depth, trace[place]))
        stack += [(depth + 1, child) for child in reversed(children[place])]
    return tree
