"""Work that was given up. An action with no `id` is on all of it."""

from starlette.responses import Response

from perdure.actors.core.dead_letters import ListDeadLetters, PurgeDeadLetters
from perdure.actors.turns.retry import RetryDeadLetters
from perdure.console.request import ASKED, ConsoleRequest, Handlers
from perdure.console.templating import counted
from perdure.console.urls import url

_LIST = "/dead-letters"


async def dead_letters(request: ConsoleRequest) -> Response:
    paged = request.by_offset(await request.call(ListDeadLetters(request.offset, ASKED)))
    return request.show(
        "dead_letters", paged=paged, total=(await request.monitor.sample()).dead_letters
    )


async def retry(request: ConsoleRequest) -> Response:
    count = await request.call(RetryDeadLetters(request.get("id")))
    return request.done(f"Queued {counted(count, 'dead letter')} again.", url(_LIST))


async def ask_to_purge(request: ConsoleRequest) -> Response:
    which = "all dead letters" if request.get("id") is None else f"the dead letter {request['id']}"
    effect = "What is purged cannot be retried or read again."
    return request.confirm("purge_dead_letters", f"Purge {which}?", effect, "Purge", url(_LIST))


async def purge(request: ConsoleRequest) -> Response:
    count = await request.call(PurgeDeadLetters(request.get("id")))
    return request.done(f"Purged {counted(count, 'dead letter')}.", url(_LIST))


HANDLERS: Handlers = {
    ("GET", "/dead-letters"): dead_letters,
    ("POST", "/dead-letters/retry"): retry,
    ("GET", "/dead-letters/purge"): ask_to_purge,
    ("POST", "/dead-letters/purge"): purge,
}
