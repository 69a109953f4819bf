"""What the `perdure pages` commands share: their options, and the way to a project."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

import click
import trio

from perdure.actors.pages.records import HUMAN
from perdure.cli.common import (
    Command,
    json_option,
    printable,
    reporting_errors,
    settings_from,
    store_options,
)
from perdure.cli.store_link import is_missing, open_link
from perdure.links.link import Link
from perdure.opening.engine import start_engine

R = TypeVar("R")

project_option = click.option(
    "--project",
    default="default",
    envvar=["PERDURE_PROJECT", "HUB_PROJECT"],
    help="[default: PERDURE_PROJECT, HUB_PROJECT, or else default]",
)
actor_option = click.option(
    "--actor", default=HUMAN, show_default=True, help="Who the history says did it."
)


def page_command(name: str) -> Callable[[Command], click.Command]:
    def make(command: Command) -> click.Command:
        shared = project_option(store_options(json_option(reporting_errors(command))))
        return click.command(name)(shared)

    return make


def with_link(
    flags: dict[str, Any],
    work: Callable[[Link], Awaitable[R]],
    *,
    writes: bool = False,
    founds: bool = False,
    rehearses: bool = False,
) -> R:
    """Only work that `founds` is a reason for a new store. Otherwise a typo would make one.

    Work that `rehearses` a founding finds an empty store in memory where there is none.
    """
    settings = settings_from(flags)

    async def run() -> R:
        if rehearses and is_missing(settings):
            async with start_engine(replace(settings, runtime_persist=False)) as engine:
                return await work(engine.link)
        async with open_link(
            settings, writes=founds or (writes and not is_missing(settings))
        ) as link:
            return await work(link)

    return trio.run(run)


def say(line: str) -> None:
    click.echo(printable(line))


def warn(line: str) -> None:
    click.echo(printable(f"Warning: {line}"), err=True)
