"""What the commands share: the flags that choose a store, and how results and errors are shown."""

import functools
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import orjson

from perdure.links.wire import error_body
from perdure.persist.errors import Error
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded
from perdure.settings import Settings, load_settings

Command = Callable[..., None]

# Persian, the Indic scripts and emoji are spelled with these.
_JOINERS = "\u200c\u200d"

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
parse_option = click.option("--parse", is_flag=True, help="Read the value as JSON, not as text.")


def value_from(text: str, *, parse: bool) -> Encoded:
    if not parse:
        return codec.encode(text)
    # Imported here, since it brings Starlette with it.
    from perdure.http.exchange import parse_json

    return codec.from_json(parse_json(text))


def left_out(flag: str, what: str) -> Callable[[Command], Command]:
    """A flag of dal's that perdure has not, and that gets a clear error."""

    def refuse(context: click.Context, param: click.Parameter, given: object) -> None:
        if given:
            raise click.ClickException(
                f"{flag}: perdure leaves out dal's {what}; see docs/coming-from/dal.md"
            )

    return click.option(flag, multiple=True, hidden=True, expose_value=False, callback=refuse)


def store_options(command: Command) -> Command:
    store = click.option(
        "--store",
        "runtime_path",
        metavar="PATH",
        help="A .json or .db file, or a postgresql:// URL.",
    )
    backend = click.option(
        "--backend", "runtime_backend", metavar="file|sqlite", help="The kind of a new store."
    )
    return store(backend(command))


def settings_from(flags: dict[str, Any]) -> Settings:
    """Click gives an empty tuple for a repeatable flag that was not used."""
    params = click.get_current_context().command.params
    origins = {param.name: param.opts[0] for param in params}
    given = {name: value for name, value in flags.items() if value != ()}
    return load_settings(given, origin=lambda key: origins[key])


def reporting_errors(command: Command) -> Command:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except Error as error:
            if arguments.get("as_json"):
                print_json(error_body(error))
            click.echo(f"Error: {error}", err=True)
            sys.exit(1)

    return run


def print_json(result: object) -> None:
    click.echo(orjson.dumps(orjson.loads(codec.dump_plain(result)), option=orjson.OPT_INDENT_2))


def printable(text: str) -> str:
    """What agents stored stays text: it cannot move the cursor or start a line of its own."""
    return "".join(char if _is_harmless(char) else repr(char)[1:-1] for char in text)


def _is_harmless(char: str) -> bool:
    return char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"


def print_text(text: str) -> None:
    click.echo("\n".join(map(printable, text.expandtabs().splitlines())))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
