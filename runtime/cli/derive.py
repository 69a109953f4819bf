"""Makes a command from an operation's declaration: its help, arguments and options."""

import dataclasses
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import click
import trio

from perdure.actors.operation import Operation
from perdure.cli.common import (
    json_option,
    print_json,
    reporting_errors,
    settings_from,
    store_options,
)
from perdure.cli.reach import reach
from perdure.settings import Settings


def call(op: Operation[Any], settings: Settings) -> Any:
    async def run() -> Any:
        async with reach(settings) as link:
            return await link.call(op)

    return trio.run(run)


def derive(
    name: str, declared: Any, show: Callable[[Any], object], *, arguments: Sequence[str] = ()
) -> click.Command:
    """The fields named in `arguments` are positional, and the others become options."""
    hints = get_type_hints(declared)
    fields = {field.name: field for field in dataclasses.fields(declared)}
    params = [_parameter(fields[n], hints[n], positional=True) for n in arguments] + [
        _parameter(field, hints[n], positional=False)
        for n, field in fields.items()
        if n not in arguments
    ]

    @store_options
    @json_option
    @reporting_errors
    def run(as_json: bool, **values: Any) -> None:
        given = {n: value for n in fields if (value := values.pop(n)) not in (None, ())}
        (print_json if as_json else show)(call(declared(**given), settings_from(values)))

    return click.command(name, params=params, help=inspect.getdoc(declared))(run)


def _parameter(field: "dataclasses.Field[Any]", hint: Any, *, positional: bool) -> click.Parameter:
    if get_origin(hint) in (Union, types.UnionType):
        hint = get_args(hint)[0]
    many = get_origin(hint) is Sequence
    kind = click.Choice(get_args(hint)) if get_origin(hint) is Literal else str if many else hint
    required = field.default is dataclasses.MISSING
    if positional:
        return click.Argument([field.name], type=kind, required=required)
    shown = field.default and isinstance(field.default, str)
    return click.Option(
        ["--" + field.name.replace("_", "-")],
        type=kind,
        required=required,
        multiple=many,
        help=f"[default: {field.default}]" if shown else "May be repeated." * many,
    )
