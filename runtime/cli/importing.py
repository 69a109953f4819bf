"""`perdure import`: brings over what other programs have stored."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import trio

from perdure.cli.common import (
    json_option,
    print_json,
    reporting_errors,
    settings_from,
    store_options,
)
from perdure.cli.store_link import open_link
from perdure.persist.errors import Invalid


@click.group("import")
def importing() -> None:
    """Bring over what another program has stored."""


@importing.command()
@click.argument("file", type=click.Path(path_type=Path))
@store_options
@json_option
@reporting_errors
def langgraph(file: Path, as_json: bool, **flags: Any) -> None:
    """Import the threads of FILE, a database of LangGraph's SqliteSaver. FILE stays as it is."""
    if find_spec("langgraph") is None:
        raise Invalid("this needs LangGraph: pip install 'perdure[langgraph]'")
    # Imported here, since they are slow to load and no other command needs LangGraph.
    from rich.console import Console
    from rich.progress import Progress

    from perdure.adapters.langgraph.importer import Imported, import_threads, open_source

    settings, console = settings_from(flags), Console(stderr=True)

    async def run() -> Imported:
        with (
            open_source(file.expanduser()) as source,
            Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
        ):
            task = bar.add_task("checkpoints", total=len(source.places))
            async with open_link(settings) as link:
                return await import_threads(source, link, lambda: bar.advance(task))

    report = trio.run(run)
    if as_json:
        print_json(report)
        return
    click.echo(f"Imported {report.checkpoints:,} checkpoints of {report.threads:,} threads")
    if report.present:
        click.echo(f"{report.present:,} were there already")
    if report.deleted:
        click.echo(f"{report.deleted:,} were left out, since their threads have been deleted here")
