"""The console's addresses. Names go in the query, where a browser leaves `/` and `..` alone.

Those in a reply are relative to its request, so they hold under any prefix that a proxy adds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import quote, urlencode

from perdure.http.guard import CONSOLE

# The way to the server's root.
ROOT = ContextVar("root", default="")


@contextmanager
def relative_to(raw_path: bytes) -> Iterator[None]:
    token = ROOT.set("/".join([".."] * (raw_path.count(b"/") - 1)) or ".")
    try:
        yield
    finally:
        ROOT.reset(token)


def url(screen: str = "", /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    path = ROOT.get() + CONSOLE + screen
    return path + ("?" + urlencode(given, safe="/", quote_via=quote) if given else "")
