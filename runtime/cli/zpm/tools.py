"""Runs the tools on the nearest project: each as a command, or all as a server."""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import trio

from perdure.compat.zpm import mounting
from perdure.compat.zpm.memories import Memories
from perdure.compat.zpm.project import Project
from perdure.compat.zpm.replies import EXECUTION_FAILED, INVALID_ARGUMENTS, compact
from perdure.compat.zpm.tools import TOOLS
from perdure.mcp.tools import Connection, Reply, Tool
from perdure.opening.shared import shared_link
from perdure.persist.errors import Error
from perdure.settings import Settings, load_settings

logger = logging.getLogger("perdure")

_POSITIONAL = {"define_rule": "head", "assume_fact": "fact"}


def _settings(project: Project) -> Settings:
    return load_settings({"runtime_path": project.store})


def serve_project() -> None:
    # Imported here, since no other command needs it.
    from perdure.mcp.stdio import serve_stdio

    project = Project.find(Path.cwd())

    async def prepare(connection: Connection) -> None:
        try:
            async with Memories.of(connection, project).open():
                pass
        except Error as error:
            logger.warning("the project's files are not loaded yet: %s", error)

    serve_stdio(shared_link, _settings(project), [TOOLS], name="zpm", prepare=prepare)


async def _call(project: Project, tool: Tool, arguments: Mapping[str, Any]) -> Reply:
    async with shared_link(_settings(project)) as link:
        Memories.of(connection := Connection(link, open_link=shared_link), project)
        return await tool.run(connection, arguments)


def _print(reply: Reply, command: str, *, as_json: bool) -> None:
    text, *notes = reply.texts
    if reply.is_error and text in (INVALID_ARGUMENTS, EXECUTION_FAILED):
        click.echo(f"zpm {command}: {text}", err=True)
    elif reply.is_error:
        click.echo(f"ERROR: {text}")
    else:
        # Without `color`, click would strip escape sequences from what a script reads.
        click.echo(compact([text]) if as_json else text, color=True)
    for note in notes:
        click.echo(note, err=True)


def _option(name: str, schema: Mapping[str, Any]) -> click.Option:
    flags, about = [f"--{name.replace('_', '-')}"], schema["description"]
    if schema["type"] == "boolean":
        # Both `--dry-run` and `--dry-run false`.
        return click.Option(flags, help=about, is_flag=False, flag_value="true", metavar="[BOOL]")
    return click.Option(flags, help=about, type=int if schema["type"] == "integer" else str)


def _command(tool: Tool, name: str) -> click.Command:
    def run(output: str, positional: str | None = None, **arguments: Any) -> None:
        if positional is not None:
            arguments[_POSITIONAL[tool.name]] = positional
        reply = trio.run(_call, Project.find(Path.cwd()), tool, arguments)
        _print(reply, name, as_json=output == "json")
        sys.exit(int(reply.is_error))

    schemas, formats = tool.input_schema["properties"], click.Choice(["text", "json"])
    params: list[click.Parameter] = [_option(*each) for each in schemas.items()]
    params.append(click.Option(["--format", "output"], type=formats, help="json prints an array."))
    if first := _POSITIONAL.get(tool.name):
        params.append(click.Argument(["positional"], required=False, metavar=f"[{first.upper()}]"))
    return click.Command(name, callback=run, params=params, help=tool.description)


def _commands() -> dict[str, click.Command]:
    verbs = [_command(tool, tool.name.partition("_")[0]) for tool in mounting.TOOLS]
    memory = click.Group("memory", verbs, help="Create, mount, unmount and list memories.")
    named = {tool.name.replace("_", "-"): tool for tool in TOOLS.tools}
    return {"memory": memory} | {name: _command(tool, name) for name, tool in named.items()}


COMMANDS = _commands()
