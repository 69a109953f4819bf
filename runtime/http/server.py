"""Starlette on uvicorn: the app, and the two places where it listens."""

import asyncio
import socket
import threading

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from perdure.engine import Engine
from perdure.http.exchange import refuse
from perdure.http.guard import Guard, Policy
from perdure.http.native import native_routes
from perdure.links import Link
from perdure.persist.errors import Error

# How long requests in flight have to finish at a shutdown.
GRACE_S = 30


def build_app(engine: Engine, link: Link, policy: Policy, routes: list[BaseRoute]) -> ASGIApp:
    middleware = [Middleware(Guard, link, policy)]
    if policy.allowed_origins:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=policy.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
        )
        middleware.insert(0, cors)
    return Starlette(
        routes=[*routes, *native_routes(link, durable=engine.durable)],
        middleware=middleware,
        exception_handlers=dict.fromkeys((Error, HTTPException, ClientDisconnect), refuse),
    )


def build_server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=GRACE_S,
        )
    )


def serve_socket(
    engine: Engine, link: Link, listener: socket.socket, stop: threading.Event
) -> None:
    """Serve the store's Unix socket on this thread. Its file's mode is the access check."""
    server = build_server(build_app(engine, link, Policy(on_loopback=True, local_role="admin"), []))

    def stop_when_told() -> None:
        stop.wait()
        server.should_exit = True

    threading.Thread(target=stop_when_told, name="perdure socket stop", daemon=True).start()
    asyncio.run(server.serve([listener.dup()]))
