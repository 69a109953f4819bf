"""`perdure token`."""

import click

from perdure.actors.registry.tokens import CreateToken, ListTokens, RevokeToken, Token
from perdure.cli.common import print_table
from perdure.cli.derive import derive


def _show(tokens: list[Token]) -> None:
    print_table([[token.name, token.role, ", ".join(token.projects or ())] for token in tokens])


token = click.Group(
    "token",
    help="Create, list and revoke the server's bearer tokens.",
    commands=[
        derive("create", CreateToken, click.echo, arguments=["name"]),
        derive("list", ListTokens, _show),
        derive("revoke", RevokeToken, lambda _: click.echo("Revoked."), arguments=["name"]),
    ],
)
