"""`perdure kb`. Every command works with or without a running server."""

import os
import sys
from collections.abc import Callable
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
from perdure.cli.derive import call, derive
from perdure.persist.errors import PrologError
from perdure.persist.values.codec import decode
from perdure.persist.values.records import NULL
from perdure.values import as_text

kb_option = click.option("--kb", default=DEFAULT, show_default=True, help="The knowledge base.")


def _derive(
    name: str, declared: Any, show: Callable[[Any], object], *arguments: str
) -> click.Command:
    fixed = {"bindings": NULL} if "bindings" in declared.__annotations__ else {}
    return derive(name, declared, show, arguments=arguments, fixed=fixed, defaults={"kb": DEFAULT})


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


snapshot = click.Group(
    "snapshot",
    help="Save, restore, list and delete named snapshots.",
    commands=[
        _derive("save", snapshots.SaveSnapshot, showing.saying("Saved."), "name"),
        _derive("restore", snapshots.RestoreSnapshot, showing.saying("Restored."), "name"),
        _derive("delete", snapshots.DeleteSnapshot, showing.saying("Deleted."), "name"),
        _derive("list", snapshots.ListSnapshots, _snapshots),
    ],
)

kb = click.Group(
    "kb",
    help="Keep Prolog facts and rules, and reason over them.",
    commands=[
        load,
        query,
        snapshot,
        install,
        _derive("add", changes.Add, showing.saying("Added {:,}."), "text"),
        _derive("remove", changes.Remove, showing.saying("Removed {:,}."), "text"),
        _derive("explain", reasoning.Explain, _proof, "goal"),
        _derive("schema", reasoning.GetSchema, _schema),
        _derive("dump", snapshots.Dump, _source),
        _derive("log", snapshots.ReadLog, _lines),
        derive("list", reasoning.ListKnowledgeBases, lambda names: print_text("\n".join(names))),
    ],
)
