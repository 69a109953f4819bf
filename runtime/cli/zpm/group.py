"""`perdure zpm`: zpm's own command line. The tools are imported only once one is named."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from perdure.persist.errors import Error


@contextmanager
def _exiting_as_zpm() -> Iterator[None]:
    """Every failure exits with 1, where click would give 2 for wrong usage."""
    try:
        yield
    except click.UsageError as error:
        error.show()
        raise click.exceptions.Exit(1) from None
    except Error as error:
        raise click.ClickException(str(error)) from None


class _Zpm(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exiting_as_zpm():
            return super().parse_args(ctx, args or ["--help"])

    def invoke(self, ctx: click.Context) -> Any:
        with _exiting_as_zpm():
            return super().invoke(ctx)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not {"-h", "--help"} & {*args}:
            from perdure.actors.kb.process import Process
            from perdure.settings import load_settings

            # A fault in the settings is told later, where the store is known.
            with suppress(Error):
                Process.start_ahead(load_settings({}))
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        from perdure.cli.zpm.tools import COMMANDS

        return [*self.commands, *COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        from perdure.cli.zpm.tools import COMMANDS

        return COMMANDS.get(cmd_name)


@click.group(cls=_Zpm, context_settings={"help_option_names": ["-h", "--help"]})
def zpm() -> None:
    """zpm's command line and MCP server, on a .zpm/ project."""


@zpm.command()
def init() -> None:
    """Make the working directory a project."""
    from perdure.compat.zpm.project import Project

    project = Project(Path.cwd() / ".zpm")
    if project.path.is_dir():
        click.echo(".zpm/ project directory already initialized")
    else:
        project.initialize()
        click.echo("Initialized .zpm/ project directory")


@zpm.command()
def serve() -> None:
    """Serve the tools over MCP, on standard input and output."""
    from perdure.cli.zpm.tools import serve_project

    serve_project()


@zpm.command()
def version() -> None:
    """Print perdure's version, in zpm's form."""
    from importlib import metadata

    click.echo(f"zpm {metadata.version('perdure')}")
