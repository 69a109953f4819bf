"""The `perdure` command.

It is the top layer, and may import anything.
"""

import gc
import logging
import re
from collections import UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import click

# The module of each command, which is imported only when that is asked for, and its name there.
_COMMANDS = {
    "agent": "agent:agent",
    "backup": "store:backup",
    "chaos": "chaos:chaos",
    "check": "store:check",
    "compact": "store:compact",
    "import": "importing:importing",
    "kb": "kb:kb",
    "mcp": "mcp:mcp",
    "migrate": "store:migrate",
    "pages": "pages.commands:pages",
    "restore": "store:restore",
    "status": "store:status",
    "token": "token:token",
    "zpm": "zpm.group:zpm",
}

_YOUNG_OBJECTS_MAX = 20_000

_GIVEN = "perdure.arguments"
_SECRET = re.compile(r"://.*[:@]|(password|pwd)\s*=", re.IGNORECASE | re.DOTALL)
_HIDDEN = "[not shown]"


class _Commands(UserDict[str, Any]):
    """click takes the names from here too, to suggest one for a misspelt command."""

    def __getitem__(self, name: str) -> Any:
        return resolve_name(f"{__name__}.{self.data[name]}")


class _Main(click.Group):
    """click quotes an argument that it has no use for, and a database's may hold a password."""

    def main(self, *args: Any, **options: Any) -> Any:
        # Above what a batch of requests holds, so that those waiting for a sync are not searched.
        gc.set_threshold(_YOUNG_OBJECTS_MAX)
        return super().main(*args, **options)

    def make_context(self, info_name: str | None, args: list[str], *more: Any, **extra: Any) -> Any:
        given = list(args)
        with _hiding_passwords(given):
            context = super().make_context(info_name, args, *more, **extra)
        context.meta[_GIVEN] = given
        return context

    def invoke(self, ctx: click.Context) -> Any:
        with _hiding_passwords(ctx.meta[_GIVEN]):
            return super().invoke(ctx)


@contextmanager
def _hiding_passwords(arguments: list[str]) -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        values = [re.sub(r"^--[\w-]+=", "", argument) for argument in arguments]
        message = told = error.format_message()
        for value in sorted(filter(_SECRET.search, values), key=len, reverse=True):
            message = message.replace(repr(value)[1:-1], _HIDDEN).replace(value, _HIDDEN)
        if message == told:
            raise
        hint = "\nA database is named with --store."
        raise click.UsageError(message + hint, error.ctx) from None


@click.group(cls=_Main, commands=_Commands(_COMMANDS))
@click.version_option(package_name="perdure")
def main() -> None:
    """Keep the state of AI agents alive across restarts, crashes and power cuts."""
    # What the imports made lasts until the exit, so no collection need look at it again.
    gc.freeze()
    logging.basicConfig(format="%(levelname)s: %(message)s", level=logging.WARNING)
