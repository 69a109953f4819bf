"""`perdure token`."""

import click

from perdure.actors.registry.tokens import CreateToken, ListTokens, RevokeToken, Token
from perdure.cli.common import print_table
from perdure.cli.derive import Style, Styles, commands_of


def _show(tokens: list[Token]) -> None:
    print_table([[token.name, token.role, ", ".join(token.projects or ())] for token in tokens])


_STYLES: Styles = {
    CreateToken: Style(click.echo, ["name"]),
    ListTokens: Style(_show),
    RevokeToken: Style(lambda _: click.echo("Revoked.")),
}

token = click.Group(
    "token",
    help="Create, list and revoke the server's bearer tokens.",
    commands=commands_of("token", _STYLES),
)
