"""`/a2a/KIND`, for each kind with a behavior here. The SDK is loaded at the first request."""

import asyncio
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from perdure.api.turns.behaviors import Behavior
from perdure.http.guard import require
from perdure.links.link import Running
from perdure.persist.errors import NotFound

if TYPE_CHECKING:
    from perdure.a2a.endpoints import Endpoints

_ROOT = "/a2a"
_CARD = "/.well-known/agent-card.json"


def a2a_routes(
    running: Running, behaviors: Mapping[str, Behavior], first_kind: str, stopping: asyncio.Event
) -> list[Route]:
    """The card at the server's root is that of `first_kind`."""
    loaded: dict[str, Endpoints] = {}

    async def respond(request: Request) -> Response:
        require(request, "read-only")
        kind, path = _split(request.path_params.get("rest", first_kind + _CARD), behaviors)
        if kind not in loaded:
            if find_spec("a2a") is None:
                raise NotFound("A2A needs its extra: pip install 'perdure[a2a]'")
            # In a thread, so that other requests are served meanwhile.
            module = await asyncio.to_thread(import_module, "perdure.a2a.endpoints")
            loaded[kind] = module.Endpoints(running.link, kind, behaviors[kind], stopping)
        url = running.engine.settings.public_url or _url_as_called(request)
        return await loaded[kind].respond(request, path, url.rstrip("/") + _ROOT)

    return [
        Route(_CARD, respond),
        Route(_ROOT + "/{rest:path}", respond, methods=["GET", "POST", "DELETE"]),
    ]


def _split(path: str, behaviors: Mapping[str, Behavior]) -> tuple[str, str]:
    """The kind that a path begins with, and the rest. A kind's name may have slashes."""
    if fitting := [kind for kind in behaviors if f"{path}/".startswith(f"{kind}/")]:
        kind = max(fitting, key=len)
        return kind, path.removeprefix(kind).rstrip("/") or "/"
    kinds = ", ".join(map(repr, behaviors)) or "and this server has none"
    raise NotFound(f"{_ROOT}/KIND serves the kinds of --behavior, {kinds}")


def _url_as_called(request: Request) -> str:
    def told(name: str, default: str) -> str:
        # Each proxy on the way may add its own.
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip() or default

    return f"{told('proto', 'http')}://{told('host', request.url.netloc)}{told('prefix', '')}"
