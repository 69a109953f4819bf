"""Makes a command from an operation's declaration: its help, arguments and options."""

import dataclasses
import inspect
import types
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import click
import trio

from perdure.actors.agents.spawning import Spawn
from perdure.actors.core.operation import Operation
from perdure.actors.kb.changes import Add, Load
from perdure.actors.kb.records import DEFAULT
from perdure.actors.pages.writing import Put
from perdure.actors.registry.tokens import CreateToken
from perdure.api.naming import find_agent
from perdure.cli.common import (
    json_option,
    parse_option,
    print_json,
    reporting_errors,
    settings_from,
    store_options,
    value_from,
)
from perdure.cli.store_link import is_missing, open_link
from perdure.links.catalog import INTERNAL, OPERATIONS
from perdure.links.link import Link
from perdure.persist.errors import NotFound
from perdure.persist.values.records import NULL, Encoded
from perdure.settings import Settings

_NAMES_OF_AGENTS = {"agent", "to", "queue"}
# Only these are a reason for a new store. Otherwise a mistyped path would make one.
_FOUNDERS = (Spawn, CreateToken, Add, Load, Put)
_DEFAULTS = {"kb": DEFAULT}
_UNOFFERED = {"bindings": NULL, "metadata": NULL, "trace": None}
_HELP = {
    "after": "Start after the agent with this id.",
    "all": "Remove every clause whose head unifies.",
    "at": "As it was after this entry of the history.",
    "before": "Only the entries before this one.",
    "by": "Who decides.",
    "expires": "Keep it for so many seconds at most.",
    "idempotency_key": "Makes the command safe to repeat.",
    "key": "Only the entries that changed this key.",
    "last": "Only so many of the newest.",
    "limit": "List this many at most.",
    "logs": "Search only this log. May be repeated.",
    "memory": "Search the memory beside the named logs.",
    "offset": "Skip this many.",
    "projects": "Limit it to this project. May be repeated.",
    "sender": "Who it is from.",
    "since": "From this Unix time on.",
    "snapshot": "Print this snapshot instead.",
    "source": "Where its facts come from.",
    "with_files": "Name the file of each loaded clause in a comment.",
    "task_id": "An id of your choice.",
}


def call(op: Any, settings: Settings) -> Any:
    """Where no agent has the given name, one that has it as its label is meant."""

    async def run() -> Any:
        writes = op.spec.writes and (isinstance(op, _FOUNDERS) or not is_missing(settings))
        async with open_link(settings, writes=writes) as link:
            # These accept an unknown name. It would become an agent, or a mailbox for replies,
            # and hide the agent that has it as its label.
            open_ended = {"agent"} if isinstance(op, Spawn) else {"sender"}
            first = await _by_label(link, op, open_ended)
            try:
                return await link.call(first)
            except NotFound:
                if (second := await _by_label(link, first, _NAMES_OF_AGENTS)) == first:
                    raise
                return await link.call(second)

    return trio.run(run)


async def _by_label(link: Link, op: Any, fields: Set[str]) -> Any:
    named = {field: name for field, name in vars(op).items() if field in fields and name}
    found = {field: await find_agent(link, name) for field, name in named.items()}
    return dataclasses.replace(op, **found)


def _plainly(result: object) -> None:
    if result is not None:
        print_json(result)


@dataclasses.dataclass(frozen=True)
class Style:
    """How a command departs from the plain one, which prints its result as JSON."""

    show: Callable[[Any], object] = _plainly
    # The positional fields. By default, those that are required.
    arguments: Sequence[str] | None = None
    fixed: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    summary: str | None = None


Styles = Mapping[type[Operation[Any]], Style]


def commands_of(group: str, styles: Styles) -> list[click.Command]:
    """One for each operation whose `command` is a word under `group`."""
    return [
        _derive(words[2], declared, styles.get(declared, Style()))
        for declared in (OPERATIONS | INTERNAL).values()
        if (words := (declared.spec.command or "").rpartition(" "))[0] == group
    ]


def _derive(name: str, declared: type[Operation[Any]], style: Style) -> click.Command:
    hints: dict[str, Any] = get_type_hints(declared)
    every = dataclasses.fields(declared)  # type: ignore[arg-type]
    fixed = {field.name: _UNOFFERED[field.name] for field in every if field.name in _UNOFFERED}
    fixed |= style.fixed
    fields = {field.name: field for field in every if field.name not in fixed}
    arguments = style.arguments or [
        n
        for n, field in fields.items()
        if field.default is dataclasses.MISSING and n not in _DEFAULTS
    ]
    values = [n for n in fields if hints[n] is Encoded]
    params = [_argument(fields[n], hints[n]) for n in arguments] + [
        _option(field, hints[n], _DEFAULTS.get(n))
        for n, field in fields.items()
        if n not in arguments
    ]

    @store_options
    @json_option
    @reporting_errors
    def run(as_json: bool, parse: bool = False, **flags: Any) -> None:
        given = {n: value for n in fields if (value := flags.pop(n)) not in (None, ())}
        given |= {n: value_from(given[n], parse=parse) for n in values if n in given}
        (print_json if as_json else style.show)(
            call(declared(**given, **fixed), settings_from(flags))
        )

    summary = style.summary or (inspect.getdoc(declared) or "").partition("\n\n")[0]
    return click.command(name, params=params, help=summary)(parse_option(run) if values else run)


def _argument(field: "dataclasses.Field[Any]", hint: Any) -> click.Parameter:
    if field.default is dataclasses.MISSING:
        return click.Argument([field.name], type=hint if hint in (int, bool) else str)

    def one_at_most(context: click.Context, _: click.Parameter, words: Sequence[str]) -> str | None:
        if len(words) > 1:
            raise click.UsageError("too many arguments; quote text that has spaces", context)
        return words[0] if words else None

    # Only an argument of any length can be left out ahead of required ones.
    metavar = f"[{field.name.upper()}]"
    return click.Argument([field.name], nargs=-1, metavar=metavar, callback=one_at_most)


def _option(field: "dataclasses.Field[Any]", hint: Any, default: Any) -> click.Parameter:
    if get_origin(hint) in (Union, types.UnionType):
        hint = get_args(hint)[0]
    many = get_origin(hint) is Sequence
    kind = str if many or hint is Encoded else hint
    if get_origin(hint) is Literal:
        kind = click.Choice(get_args(hint), case_sensitive=False)
    shown = default or (isinstance(field.default, str) and field.default)
    given: dict[str, Any] = {} if default is None else {"default": default}
    if hint is bool:
        given = {"is_flag": True, "default": None if field.default is None else False}
    return click.Option(
        ["--" + field.name.replace("_", "-").removesuffix("s" * many), field.name],
        type=kind,
        required=field.default is dataclasses.MISSING and default is None,
        multiple=many,
        help=f"[default: {shown}]" if shown else _HELP.get(field.name),
        **given,
    )
