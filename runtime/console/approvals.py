"""The inbox of approvals, and what all agents wait for."""

from starlette.responses import Response

from perdure.actors.waits.approvals import Decide, GetDecision, PageApprovals
from perdure.actors.waits.listing import ListWaits
from perdure.actors.waits.records import ParkedTurn
from perdure.console.request import ASKED, ROWS, ConsoleRequest, Handlers
from perdure.console.urls import url
from perdure.links.wire import STATUS_OF
from perdure.persist import keys
from perdure.persist.errors import Conflict, Error, Invalid

_VERDICTS = {"approve": "approved", "reject": "rejected"}


async def inbox(request: ConsoleRequest, problem: Error | None = None) -> Response:
    part = await request.call(PageApprovals(ROWS, request.get("after")))
    return request.show(
        "approvals",
        STATUS_OF.get(type(problem), 500) if problem else 200,
        paged=request.up_to(part.rows, part.after),
        problem=problem,
        typed=request.form.get("content"),
    )


async def _decide(request: ConsoleRequest) -> str:
    approval, verdict, by = (
        request.field("id"),
        request.field("verdict"),
        request.session.caller.name,
    )
    if verdict not in _VERDICTS:
        raise Invalid("press Approve or Reject")
    note = request.field("content").replace("\r\n", "\n").strip()
    await request.call(Decide(approval, verdict == "approve", by, note))
    # The same answer again is no error, but this person should know that it was not theirs.
    if (first := await request.call(GetDecision(approval))) and first.by != by:
        raise Conflict(f"it was already {_VERDICTS[verdict]} by {first.by or 'someone'}")
    return f"You {_VERDICTS[verdict]} the request of {approval.partition('@')[2]}."


async def decide(request: ConsoleRequest) -> Response:
    request.require("decide")
    try:
        return request.done(await _decide(request), url("/approvals"))
    except Error as error:
        return await inbox(request, error)


def _place(wait: ParkedTurn) -> str:
    return f"{keys.escape(wait.agent)}/{keys.escape(wait.id)}"


async def waits(request: ConsoleRequest) -> Response:
    agent, _, turn = map(keys.unescape, (request.get("after") or "").partition("/"))
    found = await request.call(ListWaits(None, ASKED, agent or None, turn))
    return request.show("waits", paged=request.by_cursor(found, _place))


HANDLERS: Handlers = {
    ("GET", "/approvals"): inbox,
    ("POST", "/approvals"): decide,
    ("GET", "/waits"): waits,
}
