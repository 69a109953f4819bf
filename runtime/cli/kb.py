"""`perdure kb`. Every command works with or without a running server."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from perdure.actors.kb import changes, queries, reasoning, snapshots
from perdure.actors.kb.records import DEFAULT, Predicate, Snapshot, Step
from perdure.api.kb import read_program
from perdure.cli import showing
from perdure.cli.common import (
    json_option,
    print_json,
    print_text,
    reporting_errors,
    settings_from,
    store_options,
)
from perdure.cli.derive import Style, Styles, call, commands_of
from perdure.persist.errors import PrologError
from perdure.persist.values.codec import decode
from perdure.persist.values.records import NULL
from perdure.values import as_text

kb_option = click.option("--kb", default=DEFAULT, show_default=True, help="The knowledge base.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@kb_option
@store_options
@json_option
@reporting_errors
def load(file: Path, kb: str, as_json: bool, **flags: Any) -> None:
    """Add a Prolog file, in place of the clauses that came from it before."""
    path = Path(os.path.realpath(file.expanduser()))
    try:
        count = call(changes.Load(kb, read_program(path), str(path)), settings_from(flags))
    except PrologError as error:
        raise PrologError(f"{error} (in {file})") from None
    (print_json if as_json else showing.saying("Loaded {:,} clauses."))(count)


@click.command()
@click.argument("goal")
@click.option("--limit", type=click.IntRange(min=1), help="Show this many answers at most.")
@click.option("--timeout", type=float, help="In seconds, up to prolog_timeout.")
@kb_option
@store_options
@json_option
@reporting_errors
def query(
    goal: str, limit: int | None, timeout: float | None, kb: str, as_json: bool, **flags: Any
) -> None:
    """Print a goal's answers, one a line."""
    # One more than is shown tells whether there are more.
    op = queries.Query(
        kb, goal, NULL, limit and limit + 1, "values" if as_json else "source", timeout
    )
    found = decode(call(op, settings_from(flags)).answers)
    if as_json:
        click.echo(as_text(found[:limit]))
    else:
        print_text("\n".join(map(_answer, found[:limit])) or "false.")
    if limit and len(found) > limit:
        click.echo("There are more answers; raise --limit.", err=True)


def _answer(answer: dict[str, Any]) -> str:
    constraints = answer.pop("constraints", [])
    bound = [f"{name} = {text}" for name, text in answer.items() if text != name]
    return (", ".join(bound + constraints) or "true") + "."


@click.command()
@reporting_errors
def install() -> None:
    """Set up SWI-Prolog and janus-swi in this Python environment."""
    # Imported here, since no other command needs it.
    from perdure import prolog_setup

    click.echo(prolog_setup.install())


def _source(text: str) -> None:
    # As UTF-8 whatever the locale, since that is what the text declares.
    sys.stdout.buffer.write(text.encode())


def _lines(lines: list[str]) -> None:
    _source("".join(f"{line}\n" for line in lines))


def _proof(steps: list[Step]) -> None:
    lines = ("  " * step.depth + step.goal + " ..." * step.truncated for step in steps)
    print_text("\n".join(lines) or "false.")


def _schema(found: list[Predicate]) -> None:
    rows = ((f"{p.name}/{p.arity}", p.facts, p.rules, " ".join(p.samples)) for p in found)
    showing.listing("predicates", ("PREDICATE", "FACTS", "RULES", ""), rows)


def _snapshots(found: list[Snapshot]) -> None:
    rows = ((each.name, showing.moment(each.saved_at), each.clauses) for each in found)
    showing.listing("snapshots", ("NAME", "SAVED", "CLAUSES"), rows)


_STYLES: Styles = {
    changes.Add: Style(showing.saying("Added {:,}.")),
    changes.Remove: Style(showing.saying("Removed {:,}.")),
    reasoning.Explain: Style(_proof),
    reasoning.GetSchema: Style(_schema),
    reasoning.ListKnowledgeBases: Style(lambda names: print_text("\n".join(names))),
    snapshots.Dump: Style(_source),
    snapshots.ReadLog: Style(_lines),
    snapshots.SaveSnapshot: Style(showing.saying("Saved.")),
    snapshots.RestoreSnapshot: Style(showing.saying("Restored.")),
    snapshots.DeleteSnapshot: Style(showing.saying("Deleted.")),
    snapshots.ListSnapshots: Style(_snapshots),
}

snapshot = click.Group(
    "snapshot",
    help="Save, restore, list and delete named snapshots.",
    commands=commands_of("kb snapshot", _STYLES),
)

kb = click.Group(
    "kb",
    help="Keep Prolog facts and rules, and reason over them.",
    commands=[load, query, snapshot, install, *commands_of("kb", _STYLES)],
)
