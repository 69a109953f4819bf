"""Stands between a client's lines and the SDK, so that requests are served in order, to the last.

The SDK runs requests concurrently, and drops those in flight when its input ends. So it is handed
one request at a time, and its input ends only after the last answer. Responses and notifications
do not queue, since the request in flight may be waiting for one of them.
"""

import json
import math
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import anyio
import trio
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectReceiveStream
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_dual_era_loop
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp.types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from perdure.http.exchange import parse_json
from perdure.mcp.pipes import LINE_BYTES_MAX, LineReader, LineWriter
from perdure.mcp.session import Session, Sessions
from perdure.persist.errors import Error
from perdure.task_group import open_task_group

NOT_INITIALIZED = -32002

# Past either, the client waits.
_WAITING_MAX = 10_000
_WAITING_BYTES_MAX = 2 * LINE_BYTES_MAX
# A ping keeps its place in the order for this long, and then overtakes.
_PING_PATIENCE_S = 0.5
# Scripts that are written by hand leave these out.
_INITIALIZE_DEFAULTS = {
    "protocolVersion": LATEST_HANDSHAKE_VERSION,
    "capabilities": {},
    "clientInfo": {"name": "unknown", "version": ""},
}


@dataclass(eq=False)
class _Refusal:
    """The answer to a line that is not a message."""

    error: types.JSONRPCError


@dataclass(eq=False)
class _Waiting:
    item: types.JSONRPCRequest | _Refusal
    size_bytes: int


class Relay:
    def __init__(self, reader: LineReader, writer: LineWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._to_sdk, self._sdk_input = anyio.create_memory_object_stream[
            SessionMessage | Exception
        ](math.inf)
        self._waiting: OrderedDict[_Waiting, None] = OrderedDict()
        self._waiting_bytes = 0
        self._changed = trio.Event()
        self._settled = trio.Event()
        # The server's own requests that the client has yet to answer.
        self._asked: set[types.RequestId | None] = set()
        self._initialized = False
        self._serving: types.JSONRPCRequest | None = None
        self._ended = False

    async def run(self, server: Server[Sessions], session: Session) -> None:
        sdk_output, from_sdk = anyio.create_memory_object_stream[SessionMessage]()
        async with open_task_group() as group:
            group.start_soon(self._read, group)
            group.start_soon(self._serve_in_order)
            group.start_soon(self._write, from_sdk)
            await serve_dual_era_loop(server, self._sdk_input, sdk_output, lifespan_state=session)
            group.cancel_scope.cancel()

    async def _read(self, group: TaskGroup) -> None:
        while (line := await self._reader.read()) is not None:
            if not line.strip():
                continue
            match message := _parse(line):
                case types.JSONRPCRequest() | _Refusal():
                    waiting = self._enqueue(message, len(line))
                    if isinstance(message, types.JSONRPCRequest) and message.method == "ping":
                        group.start_soon(self._overtake, waiting, message.id)
                case types.JSONRPCNotification():
                    if message.method == "notifications/cancelled":
                        self._withdraw((message.params or {}).get("requestId"))
                    self._to_sdk.send_nowait(SessionMessage(message))
                case _:
                    self._asked.discard(message.id)
                    self._to_sdk.send_nowait(SessionMessage(message))
            while len(self._waiting) >= _WAITING_MAX or self._waiting_bytes > _WAITING_BYTES_MAX:
                await self._changed.wait()
        self._ended = True
        self._give_up_asking()
        self._announce_change()

    def _enqueue(self, item: types.JSONRPCRequest | _Refusal, size_bytes: int) -> _Waiting:
        waiting = _Waiting(item, size_bytes)
        self._waiting[waiting] = None
        self._waiting_bytes += size_bytes
        self._announce_change()
        return waiting

    def _dequeue(self, waiting: _Waiting) -> None:
        del self._waiting[waiting]
        self._waiting_bytes -= waiting.size_bytes
        self._announce_change()

    def _announce_change(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    def _withdraw(self, request_id: object) -> None:
        for waiting in list(self._waiting):
            if isinstance(waiting.item, types.JSONRPCRequest) and waiting.item.id == request_id:
                self._dequeue(waiting)

    async def _overtake(self, ping: _Waiting, request_id: types.RequestId) -> None:
        await trio.sleep(_PING_PATIENCE_S)
        # After the end of the input, nobody is left to wonder whether we are alive.
        if ping in self._waiting and not self._ended:
            self._dequeue(ping)
            await self._send(types.JSONRPCResponse(jsonrpc="2.0", id=request_id, result={}))

    def _give_up_asking(self) -> None:
        while self._asked:
            error = _error(self._asked.pop(), types.CONNECTION_CLOSED, "the input has ended")
            self._to_sdk.send_nowait(SessionMessage(error))

    async def _serve_in_order(self) -> None:
        with self._to_sdk:
            while self._waiting or not self._ended:
                if (first := next(iter(self._waiting), None)) is None:
                    await self._changed.wait()
                    continue
                self._dequeue(first)
                if isinstance(first.item, _Refusal):
                    await self._send(first.item.error)
                else:
                    await self._serve(first.item)
            # A ping that overtook may still be on its way out.
            await self._writer.flush()

    async def _serve(self, request: types.JSONRPCRequest) -> None:
        if request.method == "initialize":
            request.params = _INITIALIZE_DEFAULTS | (request.params or {})
        elif not (self._initialized or request.method == "ping" or _names_its_revision(request)):
            await self._send(_error(request.id, NOT_INITIALIZED, "Server not initialized"))
            return
        self._serving, self._settled = request, trio.Event()

        async def cancelled() -> None:
            self._settled.set()

        metadata = ServerMessageMetadata(on_request_unanswered=cancelled)
        self._to_sdk.send_nowait(SessionMessage(request, metadata))
        await self._settled.wait()

    async def _write(self, from_sdk: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with from_sdk:
            async for sent in from_sdk:
                match message := sent.message:
                    case types.JSONRPCRequest():
                        self._asked.add(message.id)
                        if self._ended:
                            self._give_up_asking()
                        else:
                            await self._send(message)
                    case types.JSONRPCNotification():
                        await self._send(message)
                    case _:
                        if self._serving and self._serving.method == "initialize":
                            self._initialized |= isinstance(message, types.JSONRPCResponse)
                        await self._send(message)
                        self._settled.set()

    async def _send(self, message: types.JSONRPCMessage) -> None:
        fields = message.model_dump(by_alias=True, exclude_unset=True)
        text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        # A lone surrogate becomes its JSON escape.
        await self._writer.write(text.encode(errors="backslashreplace"))


def _names_its_revision(request: types.JSONRPCRequest) -> bool:
    """From 2026-07-28 on each request does, and there is no `initialize`."""
    meta = (request.params or {}).get("_meta")
    return isinstance(meta, dict) and types.PROTOCOL_VERSION_META_KEY in meta


def _error(request_id: types.RequestId | None, code: int, text: str) -> types.JSONRPCError:
    error = types.ErrorData(code=code, message=text)
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error)


def _parse(line: bytearray) -> types.JSONRPCMessage | _Refusal:
    if len(line) > LINE_BYTES_MAX:
        limit = f"the line is over the limit of {LINE_BYTES_MAX >> 20} MiB"
        return _Refusal(_error(None, types.INVALID_REQUEST, limit))
    try:
        raw = parse_json(line)
    except Error as error:
        return _Refusal(_error(None, types.PARSE_ERROR, f"Parse error: {error}"))
    fields: dict[str, Any] = raw if isinstance(raw, dict) else {}
    try:
        return _kind_of(fields).model_validate(fields, by_name=False)
    except ValidationError:
        request_id = fields.get("id") if type(fields.get("id")) in (int, str) else None
        expected = 'Invalid request: send one object a line, with "jsonrpc", "id" and "method"'
        return _Refusal(_error(request_id, types.INVALID_REQUEST, expected))


def _kind_of(fields: dict[str, Any]) -> type[types.JSONRPCMessage]:
    """Left to guess, the SDK would take a request with a bad id for a notification."""
    if "method" not in fields:
        return types.JSONRPCError if "error" in fields else types.JSONRPCResponse
    if "id" not in fields or str(fields["method"]).startswith("notifications/"):
        return types.JSONRPCNotification
    return types.JSONRPCRequest
