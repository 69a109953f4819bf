"""The commands that operate a store: status, check, repair, backup, restore and migrate."""

import os
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import click
import trio

from perdure.actors.core.operation import Operation
from perdure.admin.backup import Backup
from perdure.admin.check import Check
from perdure.admin.compact import Compact
from perdure.admin.progress import GetProgress, Report
from perdure.admin.restore import Restore
from perdure.admin.status import GetStatus, Status
from perdure.cli.common import (
    json_option,
    print_json,
    print_table,
    printable,
    reporting_errors,
    settings_from,
    store_options,
)
from perdure.cli.store_link import is_missing, open_link
from perdure.links.link import Link
from perdure.persist.errors import DAMAGE_CURE, Error, Invalid, NotFound, StoreDamaged
from perdure.persist.local.location import as_path, set_aside_from
from perdure.persist.postgres.address import is_postgres
from perdure.persist.postgres.roster import SHARDS
from perdure.settings import MEMORY, Settings
from perdure.task_group import open_task_group

_QUIET_S = 0.3

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace TARGET if it exists.")


def _absolute(path: str) -> str:
    """The store's holder may be in another folder, and a timer unit has no shell to expand `~`."""
    return path if is_postgres(path) else os.path.abspath(as_path(path))


def _perform(op: Operation[Any], settings: Settings, *, damage: StoreDamaged | None = None) -> Any:
    async def perform() -> Any:
        async with (
            open_link(settings, inspect=not op.spec.writes, damage=damage) as link,
            open_task_group() as group,
        ):
            group.start_soon(_show_progress, link)
            result = await link.call(op)
            group.cancel_scope.cancel()
        return result

    return trio.run(perform)


async def _show_progress(link: Link) -> None:
    await trio.sleep(_QUIET_S)
    # Imported here, since short work never needs it.
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with (
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
        suppress(Error),
    ):
        task = bar.add_task("working", total=None)
        while True:
            if work := await link.call(GetProgress()):
                bar.update(task, description=work.what, completed=work.done, total=work.total)
            await trio.sleep(0.1)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _tell(report: Report, sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    click.echo(sentence.format(path=report.path, rows=_rows(report.rows)))
    if report.previous:
        click.echo(f"The state that it replaced is in {report.previous}")


def _holders(found: Status) -> list[tuple[str, str]]:
    if not found.nodes:
        return [("held by", f"process {found.pid}" if found.pid else "nobody")]
    held = sum(len(node.shards) for node in found.nodes)
    rows = [("shards", f"{held} of {SHARDS} held")]
    for node in found.nodes:
        facts = [f"process {node.pid} on {node.host}", f"{len(node.shards)} shards"]
        facts += ["guest"] * node.guest + [f"perdure {node.release}"]
        facts += [f"behaviors: {', '.join(node.behaviors)}"] * bool(node.behaviors)
        rows.append(("node", ", ".join(facts)))
    return rows


@click.command()
@store_options
@json_option
@reporting_errors
def status(as_json: bool, **flags: Any) -> None:
    """Show the store's health and what it holds."""
    found: Status = _perform(GetStatus(), settings_from(flags))
    if as_json:
        print_json(found)
        return
    overflow = f"{found.evicted:,} evicted, {found.dropped:,} dropped, {found.rejected:,} rejected"
    print_table(
        [
            ("store", f"{found.location} ({found.backend})"),
            ("health", found.health + (f": {found.reason}" if found.reason else "")),
            *_holders(found),
            ("agents", f"{found.agents:,}"),
            ("waiting", f"{found.messages_waiting:,} messages, {found.tasks_waiting:,} tasks"),
            ("dead letters", f"{found.dead_letters:,}"),
            ("overflow", overflow),
            ("search", found.search),
            *(("warning", warning) for warning in found.warnings),
        ]
    )


@click.command()
@click.option(
    "--repair", is_flag=True, help="Salvage what can be read into a new store, and list the rest."
)
@click.option("--into", metavar="PATH", help="The new store. By default, <store>.repaired.")
@store_options
@json_option
@reporting_errors
def check(repair: bool, into: str | None, as_json: bool, **flags: Any) -> None:
    """Verify the store's files, and change nothing. Exits with 1 if they are damaged."""
    settings = settings_from(flags)
    if repair:
        _repair(settings, into, as_json)
        return
    if into is not None:
        raise click.UsageError("--into goes with --repair")
    _tell(report := _perform(Check(), settings), "{path} is sound: {rows}", as_json)
    for aside in [] if is_postgres(report.path) else set_aside_from(Path(report.path)):
        command = f"perdure check --repair --store {shlex.quote(str(aside))}"
        click.echo(f"A damaged store was set aside. Delete it, or salvage it: {command}", err=True)


def _repair(settings: Settings, into: str | None, as_json: bool) -> None:
    # Imported here, since no other command needs them.
    from rich.console import Console

    from perdure.admin.repair import repair
    from perdure.compat.dal.salvage import salvage_dal

    if settings.location == MEMORY:
        raise Invalid("persistence is off, so there is no store to repair; name one with --store")
    if is_postgres(settings.location):
        raise Invalid("--repair works on files; `perdure backup` makes one of a database's rows")
    with Console(stderr=True).status("salvaging"):
        report = trio.run(repair, settings.location, into, salvage_dal)
    if as_json:
        print_json(report)
        return
    click.echo(f"Salvaged {_rows(report.rows)} from {report.source} into {report.path}")
    if report.mended:
        click.echo(f"Rows rebuilt, moved or removed to fit the others: {len(report.mended):,}")
    click.echo("Could not be read:" if report.lost else "Nothing was found to be lost")
    for loss in report.lost:
        click.echo(printable(f"  {loss.where}: {loss.reason}"))
    for warning in report.warnings:
        click.echo(printable(f"Warning: {warning}"))
    command = shlex.join(["perdure", "restore", report.path, "--store", settings.location])
    click.echo(f"To put it to use: {command}")


@click.command()
@click.argument("target")
@overwrite_option
@store_options
@json_option
@reporting_errors
def backup(target: str, overwrite: bool, as_json: bool, **flags: Any) -> None:
    """Write a consistent copy of the store to the file TARGET, while it is in use or not."""
    op = Backup(_absolute(target), overwrite=overwrite)
    _tell(_perform(op, settings_from(flags)), "Saved {rows} to {path}", as_json)


@click.command()
@click.argument("source")
@store_options
@json_option
@reporting_errors
def restore(source: str, as_json: bool, **flags: Any) -> None:
    """Replace the store's state with the backup SOURCE. The present state is saved beside it."""
    settings, source = settings_from(flags), _absolute(source)
    # Checked first, so that a damaged store is not set aside for a backup that is no better.
    _perform(Check(), replace(settings, runtime_path=source, runtime_persist=True))
    damage = None
    try:
        _perform(Check(), settings)
    except StoreDamaged as found:
        damage = StoreDamaged(str(found).partition(f"; {DAMAGE_CURE}")[0])
    except NotFound:
        pass
    report = _perform(Restore(source), replace(settings, on_damage="set_aside"), damage=damage)
    _tell(report, "Restored {rows} into {path}", as_json)


@click.command()
@click.argument("source")
@click.argument("target")
@click.option(
    "--backend",
    type=click.Choice(["file", "sqlite"]),
    help="TARGET's kind, if its extension does not say.",
)
@overwrite_option
@json_option
@reporting_errors
def migrate(
    source: str,
    target: str,
    backend: Literal["file", "sqlite"] | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Copy the store SOURCE, or one of dal's, to a new store TARGET. SOURCE stays as it is."""
    if backend is None and Path(target).suffix.lower() not in (".db", ".sqlite"):
        backend = "file"
    op = Backup(_absolute(target), backend, overwrite)
    _tell(_perform(op, Settings(runtime_path=source)), "Copied {rows} to {path}", as_json)


@click.command()
@click.option("--keep-history", is_flag=True, help="Keep the earlier values of forgotten keys.")
@store_options
@json_option
@reporting_errors
def compact(keep_history: bool, as_json: bool, **flags: Any) -> None:
    """Rewrite the store's files, so that nothing purged or deleted is left in them."""
    if is_missing(settings := settings_from(flags)):
        raise NotFound(f"there is no store at {settings.shown_location}")
    _tell(report := _perform(Compact(keep_history), settings), "Compacted {path}: {rows}", as_json)
    for warning in report.warnings:
        click.echo(f"Warning: {warning}", err=True)
