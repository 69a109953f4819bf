"""`/mcp`. The SDK takes a second to load, so that waits for the first request."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from anyio.abc import TaskGroup
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from perdure.http.guard import require
from perdure.links.link import OpenLink, Running
from perdure.task_group import open_task_group

if TYPE_CHECKING:
    from perdure.mcp.streamable import Streamable


class _Endpoint:
    def __init__(
        self, running: Running, stopping: asyncio.Event, group: TaskGroup, open_link: OpenLink
    ) -> None:
        self._open_link = open_link
        self._running = running
        self._stopping = stopping
        self._group = group
        self._loading = asyncio.Lock()
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Whoever may call any tool may call this one.
        require(Request(scope), "read-only", "list_approvals")
        async with self._loading:
            if self._app is None:
                # In a thread, so that other requests are served meanwhile.
                app = await asyncio.to_thread(self._load)
                await self._group.start(app.run)
                self._app = app
        await self._app(scope, receive, send)

    def _load(self) -> "Streamable":
        from perdure.mcp.server import build_server
        from perdure.mcp.streamable import Streamable
        from perdure.server.tool_sets import load_tool_sets, server_name

        names = self._running.engine.settings.mcp_tools
        server = build_server(load_tool_sets(names), server_name(names))
        return Streamable(self._running, self._stopping, self._group, server, self._open_link)


@asynccontextmanager
async def mcp_route(
    running: Running, stopping: asyncio.Event, open_link: OpenLink
) -> AsyncIterator[Route]:
    """The clients' sessions end with the block."""
    async with open_task_group() as group:
        # The server has nothing to say unasked, so it offers no stream to GET.
        yield Route(
            "/mcp", _Endpoint(running, stopping, group, open_link), methods=["POST", "DELETE"]
        )
        group.cancel_scope.cancel()
