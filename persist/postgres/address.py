"""A database's location, as a URL or in keywords: what libpq is given, and what may be shown."""

import re
from dataclasses import dataclass, field
from typing import TypeGuard
from urllib.parse import quote, unquote

from perdure.persist.errors import Invalid

DEFAULT_SCHEMA = "perdure"

_URL = re.compile(r"\s*postgres(?:ql)?://(?:(.*)@)?([^?]*?)(?:\?(.*?))?\s*", re.I | re.DOTALL)
_HOST = re.compile(r"(?:\[[^]]*\]|[^:]*)(?::[0-9]*)?")
_SCHEMA = re.compile(r"[a-z_][a-z0-9_]{0,62}")
_SHOWN_OPTIONS = ("host", "hostaddr", "port", "dbname", "user")

# libpq's other form. It would take the next pair for the value of one that is left empty.
_PAIR = re.compile(
    r"\s*(\w+)\s*=(?!\s+\w+\s*=)\s*(?:'((?:\\.|[^\\'])*)'|(?!')((?:\\.|[^\\\s])*+))",
    re.ASCII | re.DOTALL,
)
_KEYWORDS = {*_SHOWN_OPTIONS, "password", "service"}
# Such as user=42/state.db
_PATH = re.compile(r"(?!password)\w+=[^/'].*(?:/.*|\.json|\.db|\.sqlite)", re.I)


def is_postgres(location: object) -> TypeGuard[str]:
    return isinstance(location, str) and bool(_URL.fullmatch(location) or has_keywords(location))


def has_keywords(text: str) -> bool:
    """Even mistyped or in another dialect, lest its password end up in a file's name."""
    if not re.match(r"""[\s'"]*\w[\w ]*=""", text):
        return False
    names = re.findall(r"""(?:^|[\s;'"])(\w+)\s*=""", text.lower())
    return not _KEYWORDS.isdisjoint(names) and not (len(names) == 1 and _PATH.fullmatch(text))


def _as_url(keywords: str) -> str:
    options, at = {}, 0
    while pair := _PAIR.match(keywords, at):
        options[pair[1]], at = re.sub(r"(?s)\\(.)", r"\1", pair[2] or pair[3] or ""), pair.end()
    # What is shown must not have swallowed a password.
    swallowed = any(re.search("=|://", options.get(name, "")) for name in _SHOWN_OPTIONS)
    if keywords[at:].strip() or swallowed or not all(map(str.islower, options)):
        raise Invalid(
            "a database's keywords are written as host=HOST dbname=NAME user=USER, with spaces "
            "between them, and single quotes around a value that is empty or has spaces"
        )
    query = (f"{name}={quote(value, '/,', errors='replace')}" for name, value in options.items())
    return "postgresql://?" + "&".join(query)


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
    if has_keywords(location):
        location = _as_url(location)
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
