"""The MCP server over streamable HTTP.

Up to revision 2025-11-25, each client has a session, on one of the SDK's transports. The SDK's
session manager would share one state among them all, so it serves only the later revisions, whose
requests stand alone.
"""

import asyncio
import logging
import secrets
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import nullcontext
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup, TaskStatus
from cachetools import TTLCache
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_loop
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, StreamableHTTPServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS
from sse_starlette.sse import AppStatus
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from perdure.actors.core.checks import NAME_CHARS_MAX
from perdure.actors.core.operation import Operation
from perdure.http.exchange import check_items, digest, read_body
from perdure.http.guard import caller_of
from perdure.http.waiting import call_until_stopped
from perdure.links.link import OpenLink, Running
from perdure.links.wire import BODY_BYTES_MAX
from perdure.mcp.session import Context, Session, Sessions
from perdure.persist.errors import NotFound

R = TypeVar("R")

logger = logging.getLogger("perdure")

# Many clients never end theirs, so one more ends the one that has been idle for longest.
SESSIONS_MAX = 1000
# How long the open queries of a client with no session are remembered.
_CLIENT_IDLE_S = 3600


class Streamable:
    """It trusts the guard before it to have checked the Host, the Origin and the token.

    It is also its sessions' link, on which a wait ends when the server stops.
    """

    def __init__(
        self,
        running: Running,
        stopping: asyncio.Event,
        group: TaskGroup,
        server: Server[Sessions],
        open_link: OpenLink,
    ) -> None:
        self._running = running
        self._stopping = stopping
        self._group = group
        self._server = server
        self._open_link = open_link
        self._transports: OrderedDict[str, StreamableHTTPServerTransport] = OrderedDict()
        self._by_client: TTLCache[Hashable, Session] = TTLCache(SESSIONS_MAX, _CLIENT_IDLE_S)
        server.lifespan = lambda _: nullcontext(self)
        self._sessionless = StreamableHTTPSessionManager(
            server, stateless=True, max_request_body_size=BODY_BYTES_MAX
        )
        # Otherwise a shutdown would cut off the answers to requests in flight.
        AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]

    async def run(self, task_status: TaskStatus[None]) -> None:
        async with self._sessionless.run():
            task_status.started()
            await anyio.sleep_forever()

    async def call(self, op: Operation[R]) -> R:
        return await call_until_stopped(self._running.link, op, self._stopping)

    def of(self, context: Context) -> Session:
        """With no session, only its token and its own name tell a client from the others."""
        caller = caller_of(context.request) if context.request else None
        params = context.session.client_params
        key = caller and caller.name, params and params.client_info.name[:NAME_CHARS_MAX]
        session = self._by_client[key] = self._by_client.get(key) or self._new_session()
        return session

    def _new_session(self) -> Session:
        engine = self._running.engine
        return Session(
            self, engine.settings, self._open_link, is_durable=lambda: engine.durable, local=False
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        receive = await _checked_body(request)
        revision = request.headers.get(MCP_PROTOCOL_VERSION_HEADER)
        session_id = request.headers.get(MCP_SESSION_ID_HEADER)
        if revision not in (None, *KNOWN_PROTOCOL_VERSIONS) and request.method != "POST":
            raise HTTPException(400, f"the MCP revision {revision!r:.40} is not served")
        if revision not in (None, *HANDSHAKE_PROTOCOL_VERSIONS):
            # It also refuses a revision that it does not know, in the protocol's own form.
            await self._sessionless.handle_request(scope, receive, send)
        elif session_id is None:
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
        session = self._new_session()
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


async def _checked_body(request: Request) -> Receive:
    """Reads the body within the limits of all routes, and gives the means to read it again."""
    body = await read_body(request, BODY_BYTES_MAX)
    await digest(request, check_items, body)
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive
