"""dal's routes, with dal's shapes, as translations onto the operations."""

import asyncio
import datetime as dt
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from perdure.actors.agents.inbox import Send, TakeMessages
from perdure.actors.agents.lifecycle import GetAgent
from perdure.actors.agents.outcomes import WaitForMessage
from perdure.actors.core.operation import Operation
from perdure.actors.core.records import Task, TaskPriority
from perdure.actors.queues.tasks import Assign, WaitForTask
from perdure.actors.turns.cancelling import TakeTasks
from perdure.actors.waits.records import Outcome
from perdure.http.exchange import idempotency_key, read_json, reply, shaped
from perdure.http.guard import require
from perdure.http.waiting import call_while_connected
from perdure.links.link import Link
from perdure.persist.errors import NotFound, OutcomeUnknown, StoreUnavailable, TaskFailed
from perdure.persist.values.codec import decode, encode
from perdure.persist.values.records import NULL, Encoded
from perdure.values import answer_text, as_text, untagged

R = TypeVar("R")

# How long a turn that is waited for has at a shutdown. Docker kills after 10 seconds.
_WAIT_GRACE_S = 5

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
        given = {name: value for name in _METADATA if (value := getattr(self, name)) is not None}
        return encode(given) if given else NULL


_METADATA = [name for name in _Body.__annotations__ if name != "wait"]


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


@dataclass(frozen=True)
class WaitPolicy:
    """What a request with `wait: true` can expect."""

    answers_messages: bool
    # The queue for a task that is waited for. Raises `TaskFailed` if nobody would run it.
    queue_for_waited: Callable[[], Awaitable[str]]


class DalRoutes:
    def __init__(
        self, link: Link, agent: str, waits: WaitPolicy, stopping: asyncio.Event, *, degraded: bool
    ) -> None:
        self._waits = waits
        self._stopping = stopping
        self._link = link
        self._agent = agent
        self._mark = {"durable": False} if degraded else {}
        self._headers = {"Cache-Control": "no-store"} | (
            {"Perdure-Durable": "false"} if degraded else {}
        )
        self._plain_ok = self._json({"ok": True} | self._mark)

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
        caller = require(request, "member")
        body = shaped(await read_json(request), _MessageBody, ignore_unknown=True)
        awaited = bool(body.wait) and self._waits.answers_messages
        message_id = await self._link.call(
            Send(
                self._agent,
                encode(body.content),
                sender=body.sender_id,
                type=body.message_type or "user",
                metadata=body.metadata(),
                idempotency_key=idempotency_key(request),
                awaited=awaited,
                keep_reply=awaited,
                trace=caller.trace,
            )
        )
        if not awaited:
            return self._ok({})
        wait = WaitForMessage(self._agent, message_id)
        outcome = await self._wait(wait, message_id, request) or Outcome()
        return self._ok({"result": _run_result(outcome.result, outcome.error)})

    async def _post_task(self, request: Request) -> Response:
        caller = require(request, "member")
        body = shaped(await read_json(request), _TaskBody, ignore_unknown=True)
        queue, nobody = self._agent, None
        if body.wait:
            try:
                queue = await self._waits.queue_for_waited()
            except TaskFailed as error:
                nobody = error
        ref = await self._link.call(
            Assign(
                queue,
                encode(body.description),
                priority=_PRIORITIES.get(body.priority.lower(), "medium"),
                sender=body.requester_id or "task_requester",
                task_id=body.task_id or None,
                metadata=body.metadata(),
                idempotency_key=idempotency_key(request),
                trace=caller.trace,
            )
        )
        if nobody is not None:
            raise TaskFailed(f"{ref} is queued, but no behavior or model runs it: {nobody}")
        shown: dict[str, Any] = {"task_id": body.task_id or ref}
        if body.wait and (task := await self._wait(WaitForTask(ref), ref, request)):
            shown["result"] = _run_result(task.result, task.error)
        return self._ok(shown)

    async def _wait(self, op: Operation[R], item: str, request: Request) -> R:
        try:
            return await call_while_connected(
                self._link, op, request, self._stopping, grace_s=_WAIT_GRACE_S
            )
        except StoreUnavailable as error:
            # A 503 says that nothing changed, and its caller would queue the item again.
            raise OutcomeUnknown(
                f"{item} is queued and will still run, but the wait for it ended: {error}"
            ) from error

    def _ok(self, fields: dict[str, Any]) -> Response:
        if not fields:
            return self._plain_ok
        return self._json({"ok": True} | fields | self._mark)

    async def _take_messages(self, request: Request) -> Response:
        _require_removal(request)
        receiver = request.query_params.get("receiver_id", self._agent)
        try:
            take = TakeMessages(receiver, idempotency_key=idempotency_key(request))
            taken = await self._link.call(take)
        except NotFound:
            # A sender has a mailbox only once a reply has come.
            taken = []
        return self._json(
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
        return self._json([_show_task(task) for task in taken])

    def _json(self, content: object) -> Response:
        # The standard library writes what orjson will not: long integers and lone surrogates.
        return Response(json.dumps(content), headers=self._headers, media_type="application/json")


def _run_result(result: Encoded, error: str | None) -> dict[str, Any]:
    """A behavior's result in the shape of dal's model run. A dict may give any of its fields."""
    if error is not None:
        raise TaskFailed(error)
    value = decode(result)
    given = untagged(value) if isinstance(value, dict) and "final_text" in value else {}
    defaults = {"steps_used": 1, "max_steps_reached": False, "is_ask_user": False}
    return defaults | given | {"final_text": answer_text(value)}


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
