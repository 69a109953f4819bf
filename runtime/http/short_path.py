"""Takes a POST straight to its endpoint, once it has passed the same guards as any request.

Starlette would try each route's pattern in turn, inside two more layers.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from inspect import iscoroutinefunction

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from perdure.http.exchange import ErrorFormats, refuse
from perdure.persist.errors import Error

# The errors that are answered, and are no fault of the server's.
REFUSALS = (Error, HTTPException, ClientDisconnect)

Endpoint = Callable[[Request], Awaitable[Response]]


class ShortPath:
    def __init__(
        self, app: ASGIApp, routes: Sequence[BaseRoute], paths: Iterable[str], formats: ErrorFormats
    ) -> None:
        self._app = app
        self._routes = routes
        self._formats = formats
        # Each is looked up at its first request.
        self._found: dict[str, tuple[Endpoint, Scope] | None] = dict.fromkeys(paths)

    def _look_up(self, scope: Scope) -> tuple[Endpoint, Scope] | None:
        for route in self._routes:
            match, child = route.matches(scope)
            if match == Match.FULL:
                is_plain = isinstance(route, Route) and iscoroutinefunction(route.endpoint)
                self._found[scope["path"]] = (child["endpoint"], child) if is_plain else None
                break
        return self._found[scope["path"]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_hot = scope["method"] == "POST" and (path := scope["path"]) in self._found
        if not (is_hot and (found := self._found[path] or self._look_up(scope))):
            await self._app(scope, receive, send)
            return
        scope.update(found[1])
        try:
            response = await found[0](Request(scope, receive, send))
        except REFUSALS as error:
            response = refuse(self._formats, path, error)
        await response(scope, receive, send)
