"""`perdure pages`. Every command works with or without a running server."""

import sys
from collections.abc import Callable
from typing import Any, BinaryIO

import click

from perdure.actors.pages import browsing, purging, search, surveys, writing
from perdure.actors.pages.paths import INDEX, ROOT, normalize, page_path
from perdure.actors.pages.records import PAGE_BYTES_MAX, Entry, Page, Purged, Written
from perdure.api.pages import Pages
from perdure.cli import showing
from perdure.cli.common import Command, print_json, printable
from perdure.cli.derive import Style, Styles, commands_of
from perdure.cli.pages import folders
from perdure.cli.pages.common import actor_option, page_command, say, warn, with_link
from perdure.cli.pages.versions import expand, expand_guard, previous, short, unified_diff
from perdure.folders.scanning import decode
from perdure.links.link import Link
from perdure.persist.errors import NotFound, TooLarge

guard_option = click.option(
    "--if-version", metavar="VERSION", help="Only if the page is at this version, or 'absent'."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def _limit_option(default: int | None) -> Callable[[Command], Command]:
    kind = click.IntRange(min=1)
    return click.option("--limit", type=kind, default=default, help="List this many at most.")


@page_command("get")
@click.argument("path", default=INDEX)
@click.option("--version", help="Print this version instead of the current one.")
def get(path: str, version: str | None, project: str, as_json: bool, **flags: Any) -> None:
    """Print a page, byte for byte. The default is /fs/index.md."""

    async def work(link: Link) -> Page:
        pages = Pages(link, project)
        wanted = None if version is None else await expand(pages, path, version)
        return await pages.get(path, version=wanted)

    page = with_link(flags, work)
    if as_json:
        print_json(page)
    else:
        click.echo(page.content.encode(), nl=False)


@page_command("put")
@click.argument("path")
@click.argument("dash", metavar="[-]", required=False)
@click.option("--file", type=click.File("rb"), help="Read the page from this file.")
@guard_option
@actor_option
def put(
    path: str,
    dash: str | None,
    file: BinaryIO | None,
    if_version: str | None,
    actor: str,
    project: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Write a page from standard input (-) or from --file, with its bytes as they are."""
    if dash != (None if file else "-"):
        raise click.UsageError("give either - for standard input, or --file FILE")
    path = page_path(path)
    if len(data := (file or sys.stdin.buffer).read(PAGE_BYTES_MAX + 1)) > PAGE_BYTES_MAX:
        raise TooLarge(f"the page is over the limit of 1 MiB ({PAGE_BYTES_MAX:,} bytes)")
    content = decode(data, "the page")

    async def work(link: Link) -> Written:
        guard = await expand_guard(Pages(link, project), path, if_version)
        return await link.call(writing.Put(project, path, content, actor, guard))

    (print_json if as_json else _written)(with_link(flags, work, founds=True))


def _written(written: Written) -> None:
    say(f"{written.path} is {'now' if written.changed else 'already'} at {written.version}")
    for warning in [*(f"{f.code}: {f.message}" for f in written.lint), *written.warnings]:
        warn(warning)


@page_command("list")
@click.argument("path", default=ROOT)
def list_(path: str, project: str, as_json: bool, **flags: Any) -> None:
    """Print the path of every page under a directory, one a line."""
    entries: list[Entry] = with_link(flags, lambda link: Pages(link, project).list(path))
    if not entries and normalize(path) != ROOT:
        raise NotFound(f"the project {project!r} has no directory {normalize(path)}")
    if as_json:
        print_json(entries)
        return
    for entry in entries:
        say(entry.path)


@page_command("delete")
@click.argument("path")
@guard_option
@actor_option
def delete(
    path: str, if_version: str | None, actor: str, project: str, as_json: bool, **flags: Any
) -> None:
    """Remove a page. Its history stays, and revert brings it back."""

    async def work(link: Link) -> None:
        pages = Pages(link, project)
        await pages.delete(
            path, actor=actor, if_version=await expand_guard(pages, path, if_version)
        )

    with_link(flags, work, writes=True)
    if as_json:
        print_json({"path": page_path(path)})
    else:
        say(f"Deleted {page_path(path)}. Its history stays.")


@page_command("history")
@click.argument("path")
@_limit_option(None)
def history(path: str, limit: int | None, project: str, as_json: bool, **flags: Any) -> None:
    """List the writes to a page, newest first."""
    found = with_link(flags, lambda link: Pages(link, project).history(path, limit=limit))
    if as_json:
        print_json(found)
        return
    rows = (
        (
            short(row.version),
            showing.moment(row.at),
            row.actor,
            row.summary,
            "-" if row.size_bytes is None else f"{row.size_bytes:,}",
            "current" if row.current else "forgotten" if row.version and not row.kept else "",
        )
        for row in found
    )
    showing.listing("history", ("VERSION", "TIME", "ACTOR", "CHANGE", "BYTES", ""), rows)


@page_command("diff")
@click.argument("path")
@click.argument("old", required=False)
@click.argument("new", required=False)
def diff(
    path: str, old: str | None, new: str | None, project: str, as_json: bool, **flags: Any
) -> None:
    """Compare two versions. NEW is the current one unless given, and OLD the one before that."""

    async def work(link: Link) -> list[Page | None]:
        pages = Pages(link, project)
        latest = await link.call(browsing.GetHistory(project, path, limit=1))
        versions = (
            await (previous(pages, path) if old is None else expand(pages, path, old)),
            latest.current_version if new is None else await expand(pages, path, new),
        )
        return [await pages.get(path, version=each) if each else None for each in versions]

    sides = with_link(flags, work)
    before, after = (page.content if page else "" for page in sides)
    source, target = (f"{p.path}\t{short(p.version)}" if p else "/dev/null" for p in sides)
    text = "".join(unified_diff(before, after, labels=(source, target)))
    if as_json:
        old, new = (page.version if page else None for page in sides)
        print_json({"path": page_path(path), "old": old, "new": new, "diff": text})
        return
    for line in text.split("\n")[:-1]:
        colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[0])
        click.secho("\t".join(map(printable, line.split("\t"))), fg=colour)


@page_command("revert")
@click.argument("path")
@click.argument("version")
@guard_option
@actor_option
def revert(
    path: str,
    version: str,
    if_version: str | None,
    actor: str,
    project: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Write an earlier version again. This also restores a deleted page."""

    async def work(link: Link) -> Written:
        pages = Pages(link, project)
        wanted = await expand(pages, path, version)
        guard = await expand_guard(pages, path, if_version)
        return await link.call(writing.Revert(project, path, wanted, actor, guard))

    (print_json if as_json else _written)(with_link(flags, work, writes=True))


def _on_terminal() -> bool:
    return sys.stdin.isatty()


def _confirm(question: str, *, yes: bool) -> None:
    """It is asked before the store is opened, so that others need not wait for the answer."""
    if not yes and _on_terminal():
        click.confirm(printable(f"{question} This cannot be undone."), abort=True, err=True)


def _purged(purged: Purged) -> None:
    say(f"Versions forgotten: {purged.versions_forgotten:,} ({purged.bytes_forgotten:,} bytes).")
    if purged.versions_shared:
        say(f"Also forgotten here, but in another page's history: {purged.versions_shared:,}.")
    say("Run `perdure compact` to erase them from the store. Backups and exports keep them.")


@page_command("forget")
@click.argument("path")
@yes_option
@actor_option
def forget(path: str, yes: bool, actor: str, project: str, as_json: bool, **flags: Any) -> None:
    """Drop all of a page's versions but the current one, for good.

    `perdure compact` then erases their bytes from the store's files.
    """
    _confirm(f"Forget the earlier versions of {page_path(path)} in {project!r}?", yes=yes)
    op = purging.Purge(project, path, actor)
    (print_json if as_json else _purged)(with_link(flags, lambda link: link.call(op), writes=True))


@page_command("delete-project")
@click.argument("name", required=False)
@yes_option
@actor_option
def delete_project(
    name: str | None, yes: bool, actor: str, project: str, as_json: bool, **flags: Any
) -> None:
    """Remove a project with all its pages and history, for good.

    Name it as NAME or with --project. `perdure compact` then erases its bytes from the store's
    files.
    """
    source = click.get_current_context().get_parameter_source("project")
    named = {name, project if source is click.core.ParameterSource.COMMANDLINE else None}
    if len(meant := [each for each in named if each is not None]) != 1:
        raise click.UsageError("name the one project to delete")
    _confirm(f"Delete the project {meant[0]!r} with all its pages and history?", yes=yes)
    op = purging.DeleteProject(meant[0], actor)
    (print_json if as_json else _purged)(with_link(flags, lambda link: link.call(op), writes=True))


@page_command("search")
@click.argument("words", nargs=-1, required=True)
@click.option("--all", "everywhere", is_flag=True, help="Search every project.")
@_limit_option(search.HITS)
def search_(
    words: tuple[str, ...], everywhere: bool, limit: int, project: str, as_json: bool, **flags: Any
) -> None:
    """List the pages that have all of the words, best first."""
    op = search.Search(" ".join(words), None if everywhere else [project], limit)
    found = with_link(flags, lambda link: link.call(op))
    if as_json:
        print_json(found)
        return
    rows = ((h.project, h.path, h.title, " ".join(h.snippet.split())) for h in found.hits)
    showing.listing("pages match", ("PROJECT", "PATH", "TITLE", "TEXT"), rows)
    if found.truncated:
        warn(f"more pages match; add a word, or raise --limit up to {search.HITS_MAX}")


@page_command("lint")
def lint(project: str, as_json: bool, **flags: Any) -> None:
    """List broken links, pages without frontmatter and the like."""
    found = with_link(flags, lambda link: Pages(link, project).lint())
    if as_json:
        print_json(found)
        return
    rows = ((each.path, each.code, each.message) for each in found)
    showing.listing("findings", ("PATH", "CODE", "MESSAGE"), rows)


@page_command("audit")
@_limit_option(200)
def audit(limit: int, project: str, as_json: bool, **flags: Any) -> None:
    """List what forget and delete-project have removed from a project, newest first."""
    found = with_link(flags, lambda link: link.call(purging.ReadAudit(project, limit)))
    if as_json:
        print_json(found)
        return
    rows = (
        (showing.moment(a.at), a.actor, a.event, a.path, a.versions_forgotten, a.bytes_forgotten)
        for a in found
    )
    showing.listing("records", ("TIME", "ACTOR", "EVENT", "PATH", "VERSIONS", "BYTES"), rows)


def _projects(found: list[surveys.ProjectInfo]) -> None:
    rows = ((each.name, f"{each.changes:,}", f"{each.bytes_used:,}") for each in found)
    showing.listing("projects", ("PROJECT", "CHANGES", "BYTES"), rows)


_STYLES: Styles = {
    surveys.ListProjects: Style(
        _projects,
        fixed={"projects": None},
        summary="List the projects, with the bytes that their pages and versions use.",
    )
}

pages = click.Group(
    "pages",
    help="Read and write shared Markdown pages that keep every version.",
    commands=[
        *(get, put, list_, delete, history, diff, revert, forget),
        *(folders.export, folders.import_),
        *(search_, lint, audit, delete_project),
        *commands_of("pages", _STYLES),
    ],
)
