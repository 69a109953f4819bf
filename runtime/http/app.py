"""Starlette on uvicorn: the app, and the two places where it listens."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from types import MappingProxyType

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import Receive, Scope, Send

from perdure.engine import Engine
from perdure.http.connections import Acceptor, Admission, Connection
from perdure.http.events import event_route
from perdure.http.exchange import ErrorFormats, refuse, reply
from perdure.http.guard import Guard, Policy
from perdure.http.native import native_routes
from perdure.http.short_path import REFUSALS, ShortPath
from perdure.http.streams import stream_route
from perdure.links.catalog import INTERNAL, OPERATIONS
from perdure.links.link import Link
from perdure.links.wire import API, INTERNAL_API

# How long requests in flight have to finish at a shutdown.
GRACE_S = 30

Drain = Callable[[], Awaitable[object]]


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, engine: Engine, stopping: asyncio.Event, drain: Drain | None
    ) -> None:
        super().__init__(config)
        self._engine = engine
        self._stopping = stopping
        self._drain = drain
        self._acceptors: list[Acceptor] = []

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        state = self.server_state
        connect = partial(Connection, self.config, state, self.lifespan.state)
        self._acceptors = [Acceptor(each, state.connections, connect) for each in sockets or ()]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Requests go on meanwhile, so that those who wait for an open turn get its result.
        if self._drain is not None:
            self._engine.draining = True
            draining = asyncio.ensure_future(self._drain())
            while not (draining.done() or self.force_exit):
                await asyncio.wait([draining], timeout=0.1)
            draining.cancel()
        # Streams and long polls would never finish by themselves.
        self._stopping.set()
        for acceptor in self._acceptors:
            acceptor.stop()
        await super().shutdown(sockets)
        for acceptor in self._acceptors:
            acceptor.close()


async def _with_other_slash(scope: Scope, receive: Receive, send: Send) -> None:
    """Serves `/mcp/` as `/mcp`. A redirect would not know a proxy's scheme, host and prefix."""
    router, path = scope["router"], scope["path"]
    other = {**scope, "path": path.rstrip("/") if path.endswith("/") else path + "/"}
    is_known = any(route.matches(other)[0] != Match.NONE for route in router.routes)
    await (router.app if is_known else router.not_found)(other, receive, send)


def ready_route(engine: Engine, stopping: asyncio.Event) -> Route:
    """Whether calls are served now. `/health` says only that the process is alive."""

    async def ready(request: Request) -> Response:
        is_stopping = engine.draining or stopping.is_set()
        state = "stopping" if is_stopping else "ready" if engine.node else "recovering"
        return reply({"status": state}, 200 if state == "ready" else 503)

    return Route("/ready", ready)


def build_server(
    engine: Engine,
    link: Link,
    policy: Policy,
    stopping: asyncio.Event,
    routes: Sequence[BaseRoute] = (),
    error_formats: ErrorFormats = MappingProxyType({}),
    drain: Drain | None = None,
) -> uvicorn.Server:
    """A shutdown first waits for `drain`, and then sets `stopping`."""

    async def on_error(request: Request, error: Exception) -> Response:
        return refuse(error_formats, request.scope["path"], error)

    middleware = [
        Middleware(Admission, error_formats),
        Middleware(Guard, link, policy, error_formats),
    ]
    if policy.allowed_origins:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=policy.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Mcp-Session-Id", "Perdure-Durable", "Retry-After", "WWW-Authenticate"],
        )
        middleware.insert(0, cors)
    routes = [
        *routes,
        ready_route(engine, stopping),
        event_route(link, stopping),
        stream_route(link, stopping),
        *native_routes(link, stopping, durable=engine.durable),
    ]
    hot = [
        route.path for route in routes if isinstance(route, Route) and not route.param_convertors
    ]
    hot += [*(f"{API}/{name}" for name in OPERATIONS), *(f"{INTERNAL_API}/{n}" for n in INTERNAL)]
    middleware.append(Middleware(ShortPath, routes, hot, error_formats))
    app = Starlette(
        routes=routes,
        middleware=middleware,
        exception_handlers=dict.fromkeys(REFUSALS, on_error),
    )
    app.router.redirect_slashes, app.router.default = False, _with_other_slash
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_S,
    )
    return _Server(config, engine, stopping, drain)


def serve_socket(
    engine: Engine, link: Link, listener: socket.socket, stop: threading.Event
) -> None:
    """Serve the store's Unix socket on this thread. Its file's mode is the access check."""
    policy = Policy(on_loopback=True, local_role="admin")
    server = build_server(engine, link, policy, asyncio.Event())

    def stop_when_told() -> None:
        stop.wait()
        server.should_exit = True

    threading.Thread(target=stop_when_told, name="perdure socket stop", daemon=True).start()
    asyncio.run(server.serve([listener.dup()]))
