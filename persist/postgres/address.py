"""A `postgresql://` location: what libpq is given, and what may be shown."""

import re
from dataclasses import dataclass, field
from typing import TypeGuard
from urllib.parse import unquote

from perdure.persist.errors import Invalid

DEFAULT_SCHEMA = "perdure"

_URL = re.compile(r"\s*postgres(?:ql)?://(?:(.*)@)?([^?]*?)(?:\?(.*?))?\s*", re.I | re.DOTALL)
_HOST = re.compile(r"(?:\[[^]]*\]|[^:]*)(?::[0-9]*)?")
_SCHEMA = re.compile(r"[a-z_][a-z0-9_]{0,62}")
_SHOWN_OPTIONS = ("host", "hostaddr", "port", "dbname", "user")


def is_postgres(location: object) -> TypeGuard[str]:
    return isinstance(location, str) and _URL.fullmatch(location) is not None


@dataclass(frozen=True)
class Address:
    conninfo: str = field(repr=False)
    # With no password, and no option that could hold a secret.
    public_url: str
    schema: str

    def __str__(self) -> str:
        if self.schema == DEFAULT_SCHEMA:
            return self.public_url
        return f"{self.public_url}{'&' if '?' in self.public_url else '?'}schema={self.schema}"


def parse_address(location: str) -> Address:
    """No error quotes the location, since a mistyped one may have its password anywhere."""
    if (match := _URL.fullmatch(location)) is None:
        raise Invalid("a database is named as postgresql://USER:PASSWORD@HOST:PORT/NAME")
    login, place, query = match.groups("")
    # libpq would take the rest of such a password for the host, and quote it in its errors.
    if re.search(r"[@/?]", login) or re.search(r"%(?![0-9A-Fa-f]{2})", location):
        raise Invalid(
            "in the database's URL, write @ as %40, / as %2F, ? as %3F and % as %25, "
            "or leave the password out and set PGPASSWORD"
        )
    if not all(map(_HOST.fullmatch, place.partition("/")[0].split(","))):
        raise Invalid("the port in the database's URL is not a number; is the @ missing?")
    options = [option.partition("=") for option in query.split("&") if option]
    schema = unquote({name: value for name, _, value in options}.get("schema", DEFAULT_SCHEMA))
    if not _SCHEMA.fullmatch(schema):
        raise Invalid("a schema's name is up to 63 of a-z, 0-9 and _, and starts with no digit")

    def url(login: str, options: list[tuple[str, str, str]]) -> str:
        query = "&".join(map("".join, options))
        return f"postgresql://{login and login + '@'}{place}{query and '?' + query}"

    return Address(
        url(login, [option for option in options if option[0] != "schema"]),
        url(login.partition(":")[0], [option for option in options if option[0] in _SHOWN_OPTIONS]),
        schema,
    )
