"""The SDK's routes for one kind, held to this server's limits."""

import asyncio
from urllib.parse import quote

from a2a.server.context import ServerCallContext
from a2a.server.routes import (
    DefaultServerCallContextBuilder,
    create_agent_card_routes,
    create_jsonrpc_routes,
    create_rest_routes,
)
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Message

from perdure.a2a.card import card_of
from perdure.a2a.handler import REFUSAL, REQUEST, Handler
from perdure.api.turns.behaviors import Behavior
from perdure.http.exchange import check_items, digest, read_body, require_json
from perdure.links.link import Link
from perdure.links.wire import BODY_BYTES_MAX

# At a shutdown a stream goes on while the open turns finish, and ends when the server says so.
_NO_HURRY_S = 86_400


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state[REQUEST] = request
        return context


class Endpoints:
    def __init__(self, link: Link, kind: str, behavior: Behavior, stopping: asyncio.Event) -> None:
        self._kind = kind
        self._behavior = behavior
        handler, contexts = Handler(link, kind, stopping), _Contexts()
        rpc = create_jsonrpc_routes(
            handler, "/", contexts, enable_v0_3_compat=True, shutdown_grace_period=_NO_HURRY_S
        )
        rest = create_rest_routes(handler, contexts, shutdown_grace_period=_NO_HURRY_S)
        self._routes = [route for route in (*rpc, *rest) if isinstance(route, Route)]

    async def respond(self, request: Request, path: str, base_url: str) -> Response:
        """`path` is what follows the kind, and `base_url` what comes before it."""
        routes = self._routes
        if path == AGENT_CARD_WELL_KNOWN_PATH:
            url = f"{base_url}/{quote(self._kind)}"
            needs_token = "authorization" in request.headers
            card = card_of(self._kind, self._behavior, url, needs_token=needs_token)
            routes = create_agent_card_routes(card, cache_control="private, max-age=60")
        scope = {**request.scope, "path": path, "root_path": ""}
        for route in routes:
            match, found = route.matches(scope)
            if match == Match.FULL:
                request.scope.update(found)
                response: Response = await route.endpoint(await _within_limits(request))
                if refusal := request.scope.pop(REFUSAL, None):
                    raise refusal
                return response
        is_known = any(route.matches(scope)[0] != Match.NONE for route in routes)
        raise HTTPException(405 if is_known else 404)


async def _within_limits(request: Request) -> Request:
    """The same request, to be read again. The SDK would read a body of any size."""
    if body := await read_body(request, BODY_BYTES_MAX):
        require_json(request)
        await digest(request, check_items, body)
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return Request(request.scope, receive)
