"""The console's addresses. Names go in the query, where a browser leaves `/` and `..` alone."""

from urllib.parse import quote, urlencode

from perdure.http.guard import CONSOLE


def url(screen: str = "", /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return CONSOLE + screen + ("?" + urlencode(given, safe="/", quote_via=quote) if given else "")
