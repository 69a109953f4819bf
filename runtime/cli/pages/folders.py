"""`perdure pages export` and `import`."""

import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import click

from perdure.cli.common import print_json
from perdure.cli.pages.common import actor_option, page_command, say, warn, with_link
from perdure.folders.exporting import export_project
from perdure.folders.folder import Folder
from perdure.folders.importing import Imported, import_folder
from perdure.persist.errors import NotFound

dir_option = click.option(
    "--dir", "root", required=True, type=click.Path(path_type=Path), help="The folder."
)


@page_command("export")
@dir_option
@click.option("--force", is_flag=True, help="Export into a folder that is not empty.")
def export(root: Path, force: bool, project: str, as_json: bool, **flags: Any) -> None:
    """Write a project's pages and their history to a folder."""
    folder = Folder(root.expanduser())
    done = with_link(flags, partial(export_project, project=project, folder=folder, force=force))
    if as_json:
        print_json(done)
        return
    for name in done.removed:
        say(f"removed   {name}")
    for path, why in done.left_out.items():
        warn(f"{path} is in the history only: {why}")
    say(
        f"Exported to {root}: pages {done.pages:,}, changes {done.changes:,}, "
        f"versions {done.versions:,}."
    )


@page_command("import")
@dir_option
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@click.option("--prune", is_flag=True, help="Delete the pages whose files were removed.")
@actor_option
def import_(
    root: Path, dry_run: bool, prune: bool, actor: str, project: str, as_json: bool, **flags: Any
) -> None:
    """Write a folder's new and edited files as pages.

    Pages that changed meanwhile are skipped, and the exit code is then 1. A project that does not
    exist yet first gets the history that an export left in the folder.
    """
    if not (folder := Folder(root.expanduser())).root.is_dir():
        raise NotFound(f"there is no folder {root}")
    work = partial(
        import_folder, project=project, folder=folder, actor=actor, prune=prune, dry_run=dry_run
    )
    done = with_link(flags, work, founds=not dry_run, rehearses=dry_run)
    (print_json if as_json else _report)(done)
    if not done.is_complete:
        sys.exit(1)


def _report(done: Imported) -> None:
    if done.changes_replayed:
        say(f"replayed  the history (changes: {done.changes_replayed:,})")
    for each in done.outcomes:
        if each.action != "unchanged":
            say(f"{each.action:9} {each.path}" + f": {each.reason}" * bool(each.reason))
    for warning in done.warnings:
        warn(warning)
    counts = Counter(each.action for each in done.outcomes)
    summary = ", ".join(f"{n:,} {action}" for action, n in sorted(counts.items())) or "no files"
    say(f"{'Dry run, so nothing changed' if done.dry_run else 'Imported'}: {summary}.")
