"""The MCP server over streamable HTTP: one of the SDK's transports for each client's session.

The SDK's session manager is not used, since it shares one state among all sessions, and also
serves the protocol's sessionless revision, which has no place for a client's open query or roots.
"""

import asyncio
import logging
import secrets
from collections import OrderedDict
from typing import TypeVar

from anyio.abc import TaskGroup, TaskStatus
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_loop
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, StreamableHTTPServerTransport
from mcp.server.transport_security import RequestBodyLimitMiddleware
from sse_starlette.sse import AppStatus
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.actors.core.operation import Operation
from perdure.http.waiting import call_until_stopped
from perdure.links.link import OpenLink, Running
from perdure.links.wire import BODY_BYTES_MAX
from perdure.mcp.session import Session
from perdure.persist.errors import NotFound

R = TypeVar("R")

logger = logging.getLogger("perdure")

# Many clients never end theirs, so one more ends the one that has been idle for longest.
SESSIONS_MAX = 1000


def streamable_app(
    running: Running,
    stopping: asyncio.Event,
    group: TaskGroup,
    server: Server[Session],
    open_link: OpenLink,
) -> ASGIApp:
    """It trusts the guard before it to have checked the Host, the Origin and the token."""
    # Otherwise a shutdown would cut off the answers to requests in flight.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    return RequestBodyLimitMiddleware(
        _Sessions(running, stopping, group, server, open_link), BODY_BYTES_MAX
    )


class _Sessions:
    """Is also their link, on which a wait ends when the server stops."""

    def __init__(
        self,
        running: Running,
        stopping: asyncio.Event,
        group: TaskGroup,
        server: Server[Session],
        open_link: OpenLink,
    ) -> None:
        self._running = running
        self._stopping = stopping
        self._group = group
        self._server = server
        self._open_link = open_link
        self._transports: OrderedDict[str, StreamableHTTPServerTransport] = OrderedDict()

    async def call(self, op: Operation[R]) -> R:
        return await call_until_stopped(self._running.link, op, self._stopping)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        session_id = Headers(scope=scope).get(MCP_SESSION_ID_HEADER)
        if session_id is None:
            await self._open(scope, receive, send)
        elif transport := self._transports.get(session_id):
            self._transports.move_to_end(session_id)
            await transport.handle_request(scope, receive, send)
        else:
            raise NotFound("that MCP session has ended; send initialize to begin another")

    async def _open(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The transport refuses any first request but `initialize`."""
        session_id = secrets.token_hex(16)
        transport = StreamableHTTPServerTransport(session_id)

        async def admit_if_accepted(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                self._transports[session_id] = transport
                if len(self._transports) > SESSIONS_MAX:
                    await self._transports.popitem(last=False)[1].terminate()
            await send(message)

        await self._group.start(self._serve, session_id, transport)
        try:
            await transport.handle_request(scope, receive, admit_if_accepted)
        finally:
            if session_id not in self._transports:
                await transport.terminate()

    async def _serve(
        self,
        session_id: str,
        transport: StreamableHTTPServerTransport,
        task_status: TaskStatus[None],
    ) -> None:
        engine = self._running.engine
        session = Session(
            self, engine.settings, self._open_link, is_durable=lambda: engine.durable, local=False
        )
        try:
            async with transport.connect() as streams:
                task_status.started()
                await serve_loop(
                    self._server, *streams, lifespan_state=session, session_id=session_id
                )
        except Exception:
            # One session's failure must not stop the server.
            logger.exception("an MCP session failed")
        finally:
            self._transports.pop(session_id, None)
