"""Makes a command from an operation's declaration: its help, arguments and options."""

import dataclasses
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import click
import trio

from perdure.actors.operation import Operation
from perdure.cli.common import (
    json_option,
    parse_option,
    print_json,
    reporting_errors,
    settings_from,
    store_options,
    value_from,
)
from perdure.cli.reach import reach
from perdure.naming import find_agent
from perdure.persist.errors import NotFound
from perdure.persist.records import Encoded
from perdure.settings import Settings

_NAMES_OF_AGENTS = ("agent", "to", "queue")


def call(op: Any, settings: Settings) -> Any:
    """Where no agent has the given name, one that has it as its label is meant."""

    async def run() -> Any:
        async with reach(settings, writes=op.spec.writes) as link:
            try:
                return await link.call(op)
            except NotFound:
                named = vars(op).keys() & _NAMES_OF_AGENTS
                found = {field: await find_agent(link, getattr(op, field)) for field in named}
                if (labelled := dataclasses.replace(op, **found)) == op:
                    raise
                return await link.call(labelled)

    return trio.run(run)


def derive(
    name: str,
    declared: type[Operation[Any]],
    show: Callable[[Any], object],
    *,
    arguments: Sequence[str] = (),
    fixed: Mapping[str, Any] = {},
) -> click.Command:
    """The fields in `arguments` are positional, and the others that are not `fixed` are options."""
    hints: dict[str, Any] = get_type_hints(declared)
    every = dataclasses.fields(declared)  # type: ignore[arg-type]
    fields = {field.name: field for field in every if field.name not in fixed}
    values = [n for n in fields if hints[n] is Encoded]
    params = [_parameter(fields[n], hints[n], positional=True) for n in arguments] + [
        _parameter(field, hints[n], positional=False)
        for n, field in fields.items()
        if n not in arguments
    ]

    @store_options
    @json_option
    @reporting_errors
    def run(as_json: bool, parse: bool = False, **flags: Any) -> None:
        given = {n: value for n in fields if (value := flags.pop(n)) not in (None, ())}
        given |= {n: value_from(given[n], parse=parse) for n in values if n in given}
        (print_json if as_json else show)(call(declared(**given, **fixed), settings_from(flags)))

    summary = (inspect.getdoc(declared) or "").partition("\n\n")[0]
    return click.command(name, params=params, help=summary)(parse_option(run) if values else run)


def _parameter(field: "dataclasses.Field[Any]", hint: Any, *, positional: bool) -> click.Parameter:
    if get_origin(hint) in (Union, types.UnionType):
        hint = get_args(hint)[0]
    many = get_origin(hint) is Sequence
    kind = str if many or hint is Encoded else hint
    if get_origin(hint) is Literal:
        kind = click.Choice(get_args(hint), case_sensitive=False)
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
