"""From a stored entry to what a caller sees of it."""

from collections.abc import Mapping

from perdure.actors.history.records import HistoryEntry, Sent, StepEntry, Stored
from perdure.actors.history.spending import total
from perdure.actors.waits.records import WaitOutcome
from perdure.persist import keys
from perdure.persist.values import records
from perdure.persist.values.records import NULL, Encoded

MEMORY, LOG = "memory/", "log/"


def large_rows(entry: Stored) -> list[str]:
    """Those whose new text it does not hold itself."""
    written = (row for row in (*entry.was, *entry.same) if row not in entry.now)
    return [row for row in written if row not in entry.gone]


def _wait_entry(ended: WaitOutcome) -> StepEntry[Encoded]:
    status, value = str(ended.status), ended.value
    if ended.children and ended.status == "ended":
        first = next(iter(ended.children.values()))
        status, value = (
            ("ended", first.result)
            if first.error is None
            else ("failed", records.dump(first.error))
        )
        if ended.kind == "gather":
            results = {
                id: child.result for id, child in ended.children.items() if child.error is None
            }
            value = records.dump(results) if first.error is None else value
    return StepEntry(ended.name, ended.kind, status, value, round(ended.at - ended.since, 6))


def _steps(entry: Stored) -> list[StepEntry[Encoded]]:
    steps = [_wait_entry(entry.resumed)] if entry.resumed else []
    for identity, step in sorted(entry.steps.items(), key=lambda item: item[1].number):
        steps.append(StepEntry(step.name or identity, "once", "ended", step.result, step.seconds))
    if entry.waits is not None:
        steps.append(StepEntry(entry.waits[1], entry.waits[0], "waiting", NULL, None))
    return steps


def view(
    agent: str, seq: int, entry: Stored, large: Mapping[str, Encoded]
) -> HistoryEntry[Encoded]:
    """`large` has the new texts that it lacks, and under "" its body if it lacks that."""

    def key_of(row: str) -> str:
        return keys.unescape(row.removeprefix(MEMORY))

    texts = entry.now | {row: large[row] for row in large_rows(entry) if row in large}
    former = {row: was[0] for row, was in entry.was.items() if was}
    former |= {row: texts[row] for row in entry.same if row in texts}
    appended: dict[str, list[Encoded]] = {}
    for row in sorted(row for row in texts if row.startswith(LOG)):
        appended.setdefault(keys.unescape(row.split("/")[1]), []).append(texts[row])
    return HistoryEntry(
        seq=seq,
        at=entry.at,
        agent=agent,
        source=entry.source,
        input_id=entry.input_id,
        sender=entry.sender,
        body=entry.body if entry.body_in is None else large.get(entry.body_in, NULL),
        attempt=entry.attempt,
        version=entry.version,
        duration=entry.duration,
        outcome=entry.outcome,
        changed={key_of(row): text for row, text in texts.items() if row.startswith(MEMORY)},
        forgotten=[key_of(row) for row in entry.gone if row.startswith(MEMORY)],
        appended=appended,
        sent=[Sent(*each) for each in entry.sent],
        steps=_steps(entry),
        spent=total(entry.spent),
        result=entry.result if entry.result_in is None else large.get(entry.result_in, NULL),
        error=entry.error,
        traceback=entry.traceback,
        previous={key_of(row): text for row, text in former.items() if row.startswith(MEMORY)},
        timer=entry.timer,
        in_reply_to=entry.in_reply_to,
        erased=entry.is_scrubbed,
    )
