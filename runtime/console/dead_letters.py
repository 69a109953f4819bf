"""Work that was given up. An action names the numbers that were listed, and touches no others."""

from starlette.responses import Response

from perdure.actors.history.reading import ReadInputHistory
from perdure.actors.turns.triage import (
    CountDeadLetters,
    PurgeSelected,
    RetrySelected,
    SelectDeadLetters,
    Selection,
    TallyDeadLetters,
)
from perdure.console.request import ROWS, ConsoleRequest, Handlers
from perdure.console.templating import counted
from perdure.console.urls import url
from perdure.persist.errors import NotFound

_GONE = "that dead letter has been retried or purged"


def _selection(request: ConsoleRequest, first: int, end: int) -> Selection:
    return Selection(first=first, end=end, to=request.typed("agent"), cause=request.typed("cause"))


def _chosen(request: ConsoleRequest) -> Selection:
    """One letter by its number, or all before `end` that pass the filter."""
    if (number := request.number("number")) is not None:
        return Selection(first=number, end=number + 1)
    return _selection(request, 0, request.required_number("end"))


def _list_url(request: ConsoleRequest) -> str:
    return url("/dead-letters", **{name: request.get(name) or None for name in ("agent", "cause")})


async def dead_letters(request: ConsoleRequest) -> Response:
    tally, after = await request.call(TallyDeadLetters()), request.number("after")
    selection = _selection(request, 0 if after is None else after + 1, tally.next_number)
    part = await request.call(SelectDeadLetters(selection, ROWS))
    paged = request.up_to(part.rows, part.after and int(part.after))
    return request.show("dead_letters", paged=paged, total=tally.count, selection=selection)


async def dead_letter(request: ConsoleRequest) -> Response:
    request.required_number("number")
    if not (found := (await request.call(SelectDeadLetters(_chosen(request), 1))).rows):
        raise NotFound(_GONE)
    letter = found[0]
    entries = await request.call(ReadInputHistory(letter.agent, letter.id)) if letter.agent else []
    failed = [e for e in entries if e.outcome == "failed" and e.input_id == letter.id]
    return request.show("dead_letter", letter=letter, attempts=failed[::-1])


async def _ask(request: ConsoleRequest, operation: str, verb: str, effect: str) -> Response:
    request.require(operation)
    if not (count := await request.call(CountDeadLetters(_chosen(request)))):
        return request.done("None of those dead letters is left.", _list_url(request))
    if request.get("number") is None:
        effect += " Any that have arrived since you saw the list are left alone."
    question = f"{verb} {counted(count, 'dead letter')}?"
    return request.confirm(operation, question, effect, verb, _list_url(request))


async def ask_to_retry(request: ConsoleRequest) -> Response:
    return await _ask(request, "retry_selected", "Retry", "Each goes back to its receiver.")


async def retry(request: ConsoleRequest) -> Response:
    request.require("retry_selected")
    count = await request.call(RetrySelected(_chosen(request), request.once))
    notice = f"Queued {counted(count, 'dead letter')} again."
    if not count:
        notice = "Nothing was queued: it was already retried or purged, or cannot be read."
    return request.done(notice, _list_url(request))


async def ask_to_purge(request: ConsoleRequest) -> Response:
    effect = "What is purged cannot be retried or read again."
    return await _ask(request, "purge_selected", "Purge", effect)


async def purge(request: ConsoleRequest) -> Response:
    request.require("purge_selected")
    count = await request.call(PurgeSelected(_chosen(request), request.once))
    return request.done(f"Purged {counted(count, 'dead letter')}.", _list_url(request))


HANDLERS: Handlers = {
    ("GET", "/dead-letters"): dead_letters,
    ("GET", "/dead-letter"): dead_letter,
    ("GET", "/dead-letters/retry"): ask_to_retry,
    ("POST", "/dead-letters/retry"): retry,
    ("GET", "/dead-letters/purge"): ask_to_purge,
    ("POST", "/dead-letters/purge"): purge,
}
