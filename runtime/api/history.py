"""Entries of the history, with their values decoded."""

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
