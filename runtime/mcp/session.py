"""One client's session: the `Connection` that its tools get, and what they may ask of it."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol, TypeVar

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from perdure.actors.core.operation import Operation, Role
from perdure.http.access import CallersLink
from perdure.http.guard import caller_of
from perdure.links.link import Link, OpenLink
from perdure.mcp.tools import Connection
from perdure.settings import Settings

R = TypeVar("R")
M = TypeVar("M", bound=BaseModel)

Question = types.ListRootsRequest | types.CreateMessageRequest

logger = logging.getLogger("perdure")

ROOTS_PATIENCE_S = 5
ROOTS_KEPT_S = 300
# A person may have to approve the request first.
SAMPLE_PATIENCE_S = 120
_SAMPLE_TOKENS_MAX = 2048


class Sessions(Protocol):
    def of(self, context: "Context") -> "Session":
        """The one that a request belongs to."""


Context = ServerRequestContext[Sessions]


def is_sessionless(context: Context) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def may(context: Context, needed: Role, tool: str | None = None) -> bool:
    """On stdio the client is the user, who could as well open the store."""
    if context.request is None:
        return True
    return (caller := caller_of(context.request)) is not None and caller.may(needed, tool)


class InputNeeded(Exception):
    """With no session, the server asks by its answer, and the client then calls again."""

    def __init__(self, request: Question) -> None:
        super().__init__(request.method)
        self.requests: types.InputRequests = {request.method: request}


@dataclass
class Call:
    """The request that a task is serving."""

    context: Context
    connection: Connection
    # To what an earlier try of this call asked, by method.
    answers: types.InputResponses
    # Whether it made a change that is only in memory.
    unsaved: bool = False


_call: ContextVar[Call | None] = ContextVar("call", default=None)


@contextmanager
def serving(context: Context, answers: types.InputResponses | None = None) -> Iterator[Call]:
    connection = context.lifespan_context.of(context).connection
    token = _call.set(call := Call(context, connection, answers or {}))
    try:
        yield call
    finally:
        _call.reset(token)


def _request() -> Request | None:
    return call.context.request if (call := _call.get()) else None


class Session:
    """Is both the link and the client of its `connection`."""

    def __init__(
        self,
        link: Link,
        settings: Settings,
        open_link: OpenLink,
        *,
        is_durable: Callable[[], bool],
        local: bool,
    ) -> None:
        self._link = link
        self._is_durable = is_durable
        self._roots: list[tuple[str, str | None]] = []
        self._roots_expire_at = -math.inf
        self._roots_changes = 0
        self.connection = Connection(
            self, self, local, settings=settings, request=_request, open_link=open_link
        )

    def of(self, context: Context) -> "Session":
        return self

    async def call(self, op: Operation[R]) -> R:
        link, call = self._link, _call.get()
        if caller := self.connection.caller():
            link = CallersLink(link, caller)
        result = await link.call(op)
        if op.spec.writes and not self._is_durable() and call:
            call.unsaved = True
        return result

    def forget_roots(self) -> None:
        self._roots_expire_at = -math.inf
        self._roots_changes += 1

    async def roots(self) -> list[tuple[str, str | None]]:
        # With no session, a client has no way to say that they have changed.
        if (call := _call.get()) and is_sessionless(call.context):
            self._roots = []
            self.forget_roots()
        if anyio.current_time() >= self._roots_expire_at and _capabilities().roots is not None:
            changes = self._roots_changes
            answer = await _ask(types.ListRootsRequest(), types.ListRootsResult, ROOTS_PATIENCE_S)
            self._roots = [(str(root.uri), root.name) for root in answer.roots] if answer else []
            # Silence is not kept, nor an answer that may be older than a change.
            if answer and changes == self._roots_changes:
                self._roots_expire_at = anyio.current_time() + ROOTS_KEPT_S
        return list(self._roots)

    async def sample(self, prompt: str) -> str | None:
        if _capabilities().sampling is None:
            return None
        message = types.SamplingMessage(role="user", content=types.TextContent(text=prompt))
        params = types.CreateMessageRequestParams(messages=[message], max_tokens=_SAMPLE_TOKENS_MAX)
        request = types.CreateMessageRequest(params=params)
        answer = await _ask(request, types.CreateMessageResult, SAMPLE_PATIENCE_S)
        if answer and isinstance(answer.content, types.TextContent):
            return answer.content.text
        return None


def encodable(text: str) -> str:
    """Stored text may hold a lone surrogate, which the SDK cannot write."""
    return text.encode(errors="backslashreplace").decode()


def _capabilities() -> types.ClientCapabilities:
    """Outside a request there is no way to ask the client anything."""
    call = _call.get()
    return (call and call.context.session.client_capabilities) or types.ClientCapabilities()


async def _ask(request: Question, expected: type[M], patience_s: float) -> M | None:
    if (call := _call.get()) is None:
        return None
    if is_sessionless(call.context):
        if (answer := call.answers.get(request.method)) is None:
            raise InputNeeded(request)
        return answer if isinstance(answer, expected) else None
    # Over HTTP this sends it on the stream of the request, which is sure to be open.
    related = ServerMessageMetadata(related_request_id=call.context.request_id)
    try:
        return await call.context.session.send_request(request, expected, patience_s, related)
    except (MCPError, ValidationError) as error:
        logger.warning("the client gave no usable answer to %s: %s", request.method, error)
        return None
