"""Work that was given up. An action with no `id` is on all of it."""

from starlette.responses import Response

from perdure.actors.core.dead_letters import ListDeadLetters, PurgeDeadLetters
from perdure.actors.turns.retry import RetryDeadLetters
from perdure.console.request import ASKED, Handlers, Visit
from perdure.console.templating import counted
from perdure.console.urls import url

_LIST = url("/dead-letters")


async def dead_letters(visit: Visit) -> Response:
    paged = visit.by_offset(await visit.call(ListDeadLetters(visit.offset, ASKED)))
    return visit.show("dead_letters", paged=paged, total=(await visit.vitals.pulse()).dead_letters)


async def retry(visit: Visit) -> Response:
    count = await visit.call(RetryDeadLetters(visit.get("id")))
    return visit.done(f"Queued {counted(count, 'dead letter')} again.", _LIST)


async def ask_to_purge(visit: Visit) -> Response:
    which = "all dead letters" if visit.get("id") is None else f"the dead letter {visit['id']}"
    effect = "What is purged cannot be retried or read again."
    return visit.confirm("purge_dead_letters", f"Purge {which}?", effect, "Purge", _LIST)


async def purge(visit: Visit) -> Response:
    count = await visit.call(PurgeDeadLetters(visit.get("id")))
    return visit.done(f"Purged {counted(count, 'dead letter')}.", _LIST)


HANDLERS: Handlers = {
    ("GET", "/dead-letters"): dead_letters,
    ("POST", "/dead-letters/retry"): retry,
    ("GET", "/dead-letters/purge"): ask_to_purge,
    ("POST", "/dead-letters/purge"): purge,
}
