"""A2A's methods, for one kind."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler, validate_request_params
from a2a.utils import errors
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.task import (
    ListTasksCursor,
    apply_history_length,
    decode_list_tasks_cursor,
    encode_list_tasks_cursor,
    validate_history_length,
    validate_page_size,
)
from starlette.exceptions import HTTPException
from starlette.requests import Request

from perdure.a2a.desk import Desk, Listed, standing_of
from perdure.a2a.progress import Progress, Update
from perdure.actors.core.operation import Operation, Role
from perdure.actors.turns.cancelling import Cancel
from perdure.http.access import CallersLink
from perdure.http.guard import is_still_allowed, require
from perdure.http.waiting import call_until_stopped
from perdure.links.link import Link
from perdure.persist.errors import (
    Conflict,
    Error,
    Invalid,
    NotAllowed,
    NotFound,
    OutcomeUnknown,
    StoreUnavailable,
    TooLarge,
    UnsupportedValue,
)

R = TypeVar("R")

# Where a call's context has its request, and a request's scope an error that HTTP is to tell.
REQUEST = "perdure.request"
REFUSAL = "perdure.refusal"
_TRUSTED_UNTIL = "perdure.trusted_until"

# How often a reader that hears nothing is checked on, and how long its token counts as checked.
_PATIENCE_S = 5
_RECHECK_S = 1
# How long a commit has to reach its queue and its stream, when the server stops.
_LAST_NEWS_S = 0.25


@dataclass(frozen=True)
class _UntilStopped:
    link: Link
    stopping: asyncio.Event

    async def call(self, op: Operation[R]) -> R:
        return await call_until_stopped(self.link, op, self.stopping)


class Handler(RequestHandler):
    def __init__(self, link: Link, kind: str, stopping: asyncio.Event) -> None:
        self._link = _UntilStopped(link, stopping)
        self._kind = kind
        self._stopping = stopping

    @contextmanager
    def _desk(self, context: ServerCallContext, role: Role) -> Iterator[Desk]:
        request: Request = context.state[REQUEST]
        try:
            caller = require(request, role)
            yield Desk(CallersLink(self._link, caller), self._kind, caller.name)
        except NotFound as error:
            raise errors.TaskNotFoundError(str(error)) from None
        except (Error, HTTPException) as error:
            if type(error) in (Conflict, Invalid, TooLarge, UnsupportedValue):
                raise errors.InvalidParamsError(str(error)) from None
            # A2A has no error for a role, a full queue or a store that is away.
            request.scope[REFUSAL] = error
            raise errors.InternalError(str(error)) from None

    async def _advance(self, progress: Progress, request: Request) -> AsyncIterator[Update]:
        try:
            async for update in progress.advance(_PATIENCE_S):
                await _require_token(request)
                yield update
            await _require_token(request)
        except (StoreUnavailable, OutcomeUnknown):
            if not self._stopping.is_set():
                # Another node may be taking the task over.
                await asyncio.sleep(_RECHECK_S)
                return
            # The turn may be the one that the server has just waited for.
            await asyncio.sleep(_LAST_NEWS_S)
            before = progress.standing
            async for update in progress.look_again():
                yield update
            if not progress.standing.is_at_rest or progress.standing == before:
                raise

    @validate_request_params
    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        with self._desk(context, "member") as desk:
            ref, request = await desk.take(_message_of(params)), context.state[REQUEST]
            progress = await Progress.read(desk.link, ref)
            while not (
                params.configuration.return_immediately
                or progress.standing.is_at_rest
                or await request.is_disconnected()
            ):
                async for _ in self._advance(progress, request):
                    pass
            return apply_history_length(await progress.task(), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with self._desk(context, "member") as desk:
            # However quick the turn is, all that the message leads to comes as updates.
            if (message := _message_of(params)).task_id:
                asking = await desk.find(message.task_id)
                progress = await Progress.read(desk.link, asking.task.ref)
                await desk.take(message)
            else:
                ref = await desk.take(message)
                progress = Progress(desk.link, await standing_of(desk.link, ref))
            progress.rewind()
            yield apply_history_length(await progress.task(), params.configuration)
            async for update in progress.advance(0):
                yield update
            while not progress.standing.is_at_rest:
                async for update in self._advance(progress, context.state[REQUEST]):
                    yield update

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with self._desk(context, "read-only") as desk:
            found = await desk.find(params.id)
            if found.is_over:
                raise errors.UnsupportedOperationError(f"the task {params.id} is over; get it")
            progress = await Progress.read(desk.link, found.task.ref)
            yield await progress.task()
            while not progress.standing.is_over:
                async for update in self._advance(progress, context.state[REQUEST]):
                    yield update

    @validate_request_params
    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        validate_history_length(params)
        with self._desk(context, "read-only") as desk:
            found = await desk.find(params.id)
            return apply_history_length(await _task(desk, found.task.ref), params)

    @validate_request_params
    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with self._desk(context, "member") as desk:
            ref = (await desk.find(params.id)).task.ref
            if not await desk.link.call(Cancel(ref)):
                raise errors.TaskNotCancelableError(f"the task {params.id} is over")
            return await _task(desk, ref)

    @validate_request_params
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        validate_history_length(params)
        size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
        validate_page_size(size)
        cursor = decode_list_tasks_cursor(params.page_token) if params.page_token else None
        if params.page_token and cursor is None:
            raise errors.InvalidParamsError("the page token is not one that a listing gave")
        with self._desk(context, "read-only") as desk:
            found = [each for each in await desk.listed(params.context_id) if _fits(each, params)]
            rest = [e for e in found if not cursor or _cursor(e).sort_key() < cursor.sort_key()]
            rest.sort(key=lambda each: _cursor(each).sort_key(), reverse=True)
            page = types.ListTasksResponse(page_size=size, total_size=len(found))
            for each in rest[:size]:
                with suppress(NotFound):
                    page.tasks.append(apply_history_length(await _task(desk, each.ref), params))
                    if not params.include_artifacts:
                        page.tasks[-1].ClearField("artifacts")
            if len(rest) > size:
                page.next_page_token = encode_list_tasks_cursor(_cursor(rest[size - 1]))
            return page

    async def on_get_extended_agent_card(self, params: Any, context: Any) -> NoReturn:
        raise errors.UnsupportedOperationError("this agent has no extended card")

    async def _no_pushes(self, params: Any, context: Any) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _no_pushes
    on_get_task_push_notification_config = _no_pushes
    on_list_task_push_notification_configs = _no_pushes
    on_delete_task_push_notification_config = _no_pushes


async def _require_token(request: Request) -> None:
    """It may be revoked while its caller waits."""
    if time.monotonic() >= request.scope.get(_TRUSTED_UNTIL, 0):
        if not await is_still_allowed(request):
            raise NotAllowed("the token is no longer valid")
        request.scope[_TRUSTED_UNTIL] = time.monotonic() + _RECHECK_S


def _message_of(params: types.SendMessageRequest) -> types.Message:
    validate_history_length(params.configuration)
    if params.configuration.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError
    return params.message


async def _task(desk: Desk, ref: str) -> types.Task:
    return await (await Progress.read(desk.link, ref)).task()


def _fits(listed: Listed, params: types.ListTasksRequest) -> bool:
    is_recent = listed.since_ns >= params.status_timestamp_after.ToNanoseconds()
    return is_recent and params.status in (types.TaskState.TASK_STATE_UNSPECIFIED, listed.state)


def _cursor(listed: Listed) -> ListTasksCursor:
    return ListTasksCursor(listed.since_ns, listed.id)
