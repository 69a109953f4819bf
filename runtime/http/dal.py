"""dal's routes, with dal's shapes, as translations onto the operations."""

import base64
import datetime as dt
import json
import math
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from perdure.actors.inbox import Send, TakeMessages
from perdure.actors.lifecycle import GetAgent
from perdure.actors.records import Task, TaskPriority
from perdure.actors.tasks import Assign
from perdure.actors.turns.cancelling import TakeTasks
from perdure.http.exchange import idempotency_key, read_json, reply, shaped
from perdure.http.guard import require
from perdure.links import Link
from perdure.persist.codec import decode, encode
from perdure.persist.records import Encoded

_PRIORITIES: dict[str, TaskPriority] = {"low": "low", "high": "high", "critical": "critical"}


@dataclass(kw_only=True)
class _Body:
    wait: bool | None = None
    objective: str | None = None
    sub_tasks: list[str] | None = None
    working_root: str | None = None
    include_dal_summary: bool | None = None
    dal_file: str | None = None
    include_rag: bool | None = None

    def metadata(self) -> Encoded:
        names = (name for name in _Body.__annotations__ if name != "wait")
        return encode({n: value for n in names if (value := getattr(self, n)) is not None} or None)


@dataclass(kw_only=True)
class _MessageBody(_Body):
    sender_id: str
    content: str
    message_type: str = ""


@dataclass(kw_only=True)
class _TaskBody(_Body):
    description: str
    task_id: str = ""
    priority: str = ""
    requester_id: str = ""


class DalRoutes:
    def __init__(self, link: Link, agent: str, *, degraded: bool) -> None:
        self._link = link
        self._agent = agent
        self._mark = {"durable": False} if degraded else {}
        self._headers = {"Cache-Control": "no-store"} | (
            {"Perdure-Durable": "false"} if degraded else {}
        )

    def routes(self) -> list[Route]:
        return [
            Route("/message", self._post_message, methods=["POST"]),
            Route("/task", self._post_task, methods=["POST"]),
            Route("/messages", self._take_messages),
            Route("/tasks", self._take_tasks),
            Route("/status", self._status),
            Route("/health", self._health),
        ]

    async def _health(self, request: Request) -> Response:
        return reply({"status": "ok"} | self._mark)

    async def _status(self, request: Request) -> Response:
        require(request, "read-only")
        info = await self._link.call(GetAgent(self._agent))
        shown = {"id": info.name, "name": info.label, "type": info.kind, "status": info.status}
        return reply(shown | self._mark)

    async def _post_message(self, request: Request) -> Response:
        require(request, "member")
        body = shaped(await read_json(request), _MessageBody, ignore_unknown=True)
        await self._link.call(
            Send(
                self._agent,
                encode(body.content),
                sender=body.sender_id,
                type=body.message_type or "user",
                metadata=body.metadata(),
                idempotency_key=idempotency_key(request),
            )
        )
        return reply({"ok": True} | self._mark, headers=self._headers)

    async def _post_task(self, request: Request) -> Response:
        require(request, "member")
        body = shaped(await read_json(request), _TaskBody, ignore_unknown=True)
        ref = await self._link.call(
            Assign(
                self._agent,
                encode(body.description),
                priority=_PRIORITIES.get(body.priority.lower(), "medium"),
                sender=body.requester_id or "task_requester",
                task_id=body.task_id or None,
                metadata=body.metadata(),
                idempotency_key=idempotency_key(request),
            )
        )
        return reply(
            {"ok": True, "task_id": body.task_id or ref} | self._mark, headers=self._headers
        )

    async def _take_messages(self, request: Request) -> Response:
        _require_removal(request)
        taken = await self._link.call(
            TakeMessages(self._agent, idempotency_key=idempotency_key(request))
        )
        return self._list(
            [
                {
                    "message_id": message.id,
                    "sender_id": message.sender or "",
                    "message_type": message.type,
                    "content": untagged(decode(message.body)),
                }
                for message in taken
            ]
        )

    async def _take_tasks(self, request: Request) -> Response:
        _require_removal(request)
        taken = await self._link.call(
            TakeTasks(self._agent, idempotency_key=idempotency_key(request))
        )
        return self._list([_show_task(task) for task in taken])

    def _list(self, items: list[dict[str, Any]]) -> Response:
        # The standard library writes what orjson will not: long integers and lone surrogates.
        return Response(json.dumps(items), headers=self._headers, media_type="application/json")


def _require_removal(request: Request) -> None:
    require(request, "member")
    if request.method == "HEAD":
        raise HTTPException(
            405, "HEAD would remove the items without showing them", {"Allow": "GET"}
        )


def _show_task(task: Task[Encoded]) -> dict[str, Any]:
    metadata = decode(task.metadata)
    # A task that came from dal keeps the spelling of its time, and its status.
    original = metadata if isinstance(metadata, dict) and "dependencies" in metadata else {}
    assigned_at = dt.datetime.fromtimestamp(task.assigned_at, dt.UTC).isoformat()
    return {
        "task_id": task.id,
        "description": as_text(decode(task.body)),
        "priority": task.priority,
        "status": "inprogress" if original.get("status") == "in_progress" else "pending",
        "assigned_at": untagged(original.get("assigned_at", assigned_at)),
    }


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(untagged(value), ensure_ascii=False)


def untagged(value: Any) -> Any:
    """A value as plain JSON, the way dal shows one. It loses what JSON lacks."""
    match value:
        case float():
            return value if math.isfinite(value) else 0
        case int() if value.bit_length() > 2000:
            return hex(value)
        case None | str() | int():
            return value
        case dict():
            return {as_text(key): untagged(item) for key, item in value.items()}
        case list() | tuple():
            return [untagged(item) for item in value]
        case set() | frozenset():
            return sorted(map(untagged, value), key=str)
        case bytes():
            return base64.b64encode(value).decode()
        case dt.date() | dt.time():
            return value.isoformat()
    return str(value)
