"""How entries of the history are shown to people."""

from collections.abc import Iterator

import click

from perdure.actors.history.records import Amounts, HistoryEntry
from perdure.api.history import nested
from perdure.cli.common import print_table, print_text, printable
from perdure.cli.showing import listing, moment
from perdure.persist.values.codec import plain
from perdure.persist.values.records import NULL, Encoded

Entry = HistoryEntry[Encoded]

_CHARS_MAX = 200


def _brief(text: Encoded) -> str:
    """As JSON, so that 5 and "5" differ."""
    shown = plain(text).decode()
    return shown if len(shown) <= _CHARS_MAX else f"{shown[:_CHARS_MAX]}… (see --json)"


def _amounts(spent: Amounts) -> str:
    return ", ".join(f"{name} {amount:,}" for name, amount in spent.items())


def _headline(entry: Entry) -> str:
    if entry.source == "call":
        return "a write from outside"
    words = [entry.source, entry.timer or entry.input_id, entry.sender and f"from {entry.sender}"]
    attempt = f", attempt {entry.attempt}" * (entry.attempt > 1)
    return f"{' '.join(filter(None, words))}: {entry.outcome}{attempt}, {entry.duration:.3f} s"


def _details(entry: Entry) -> Iterator[tuple[str, str]]:
    if entry.source != "call":
        yield "body", "(erased)" if entry.erased else _brief(entry.body)
    for step in entry.steps:
        outcome = f"→ {_brief(step.outcome)}" if step.status == "ended" else f"({step.status})"
        yield "step" if step.kind == "once" else "wait", f"{step.name} {outcome}"
    for key in (*entry.changed, *entry.forgotten):
        was = _brief(entry.previous[key]) if key in entry.previous else "(none)"
        now = _brief(entry.changed[key]) if key in entry.changed else "(forgotten)"
        yield "key", f"{key}: {was} → {now}"
    for log, values in entry.appended.items():
        yield from (("log", f"{log}: {_brief(value)}") for value in values)
    yield from (("sent", f"{sent.kind} {sent.id} to {sent.to}") for sent in entry.sent)
    if entry.spent:
        yield "spent", _amounts(entry.spent)
    if entry.result != NULL:
        yield "result", _brief(entry.result)
    if entry.error:
        yield "error", entry.error


def history(entries: list[Entry]) -> None:
    if not entries:
        click.echo("No entries.")
    for entry in entries:
        click.echo(printable(f"#{entry.seq}  {moment(entry.at)}  {_headline(entry)}"))
        for label, text in _details(entry):
            click.echo(printable(f"    {label:<7} {text}"))
        for line in (entry.traceback or "").splitlines():
            print_text(f"    | {line}")


def trace(entries: list[Entry]) -> None:
    start = min((entry.at - entry.duration for entry in entries), default=0)
    rows = (
        (
            f"+{entry.at - entry.duration - start:.3f} s",
            f"{'  ' * depth}{entry.agent} #{entry.seq}",
            entry.outcome,
            f"{entry.duration:.3f} s",
            entry.error or _amounts(entry.spent),
        )
        for depth, entry in nested(entries)
    )
    listing("entries", ("START", "ENTRY", "OUTCOME", "TOOK", "ERROR OR COST"), rows)


def failures(entries: list[Entry]) -> None:
    rows = ((moment(e.at), f"{e.agent} #{e.seq}", e.input_id, e.attempt, e.error) for e in entries)
    listing("failures", ("TIME", "ENTRY", "INPUT", "ATTEMPT", "ERROR"), rows)


def spent(amounts: Amounts) -> None:
    print_table((name, f"{amount:,}") for name, amount in amounts.items())
    if not amounts:
        click.echo("Nothing.")
