"""An agent's history: its timeline, one entry in full, and going back to one."""

from typing import Any

from starlette.responses import Response

from perdure.actors.history.reading import ReadInputHistory
from perdure.actors.history.records import HistoryEntry
from perdure.actors.history.rewinding import Fork
from perdure.actors.history.timeline import PreviewRewind, ReadTimeline, RewindAsPreviewed
from perdure.console.agent_frame import inspect, of_an_agent
from perdure.console.request import ConsoleRequest, Handlers
from perdure.console.urls import url
from perdure.links.wire import STATUS_OF
from perdure.persist.errors import Conflict, Error, Invalid, NotFound
from perdure.persist.values.records import Encoded

ENTRIES = 25

_SENT_BODIES_MAX = 20


async def tab(request: ConsoleRequest, name: str) -> dict[str, Any]:
    found = await request.call(ReadTimeline(name, ENTRIES, request.number("before")))
    return {"paged": request.newest_first(found.moments, found.first, found.end, ENTRIES)}


async def _bodies_sent(request: ConsoleRequest, entry: HistoryEntry[Encoded]) -> dict[str, Encoded]:
    """By id. They are in the histories of the agents that have taken them."""
    bodies = {}
    for sent in [s for s in entry.sent if s.kind in ("message", "task")][:_SENT_BODIES_MAX]:
        for taken in await request.call(ReadInputHistory(sent.to, sent.id)):
            if taken.input_id == sent.id and not taken.erased:
                bodies[sent.id] = taken.body
    return bodies


async def entry(request: ConsoleRequest) -> Response:
    name, seq = request["name"], request.required_number("seq")
    found = await request.call(ReadTimeline(name, 1, seq + 1))
    if not (found.moments and found.moments[0].entry.seq == seq):
        fate = "has expired" if 0 < seq < found.end else "does not exist"
        raise NotFound(f"the entry {seq} of the history of {name!r} {fate}")
    bodies = await _bodies_sent(request, found.moments[0].entry)
    return request.show("moment", name=name, moment=found.moments[0], kept=found, bodies=bodies)


async def _preview(request: ConsoleRequest, template: str, problem: Error | None) -> Response:
    name, seq, now = request["name"], request.number("seq"), await inspect(request)
    return request.show(
        template,
        STATUS_OF.get(type(problem), 500) if problem else 200,
        name=name,
        seq=seq,
        now=now,
        difference=None if seq is None else await request.call(PreviewRewind(name, seq)),
        form=request.form,
        problem=problem,
    )


async def ask_to_fork(request: ConsoleRequest) -> Response:
    request.require("fork")
    return await _preview(request, "fork", None)


async def fork(request: ConsoleRequest) -> Response:
    request.require("fork")
    name, new = request["name"], request.field("fork").strip()
    try:
        if not new:
            raise Invalid("the fork needs a name")
        await request.call(Fork(name, new, request.number("seq"), request.once))
    except Error as error:
        return await _preview(request, "fork", error)
    return request.done(f"Forked {name} as {new}.", url("/agent", name=new))


async def ask_to_rewind(request: ConsoleRequest) -> Response:
    request.require("rewind")
    request.required_number("seq")
    return await _preview(request, "rewind", None)


async def rewind(request: ConsoleRequest) -> Response:
    request.require("rewind")
    name, seq = request["name"], request.required_number("seq")
    try:
        await request.call(RewindAsPreviewed(name, seq, request.field("digest"), request.once))
    except Conflict as error:
        return await _preview(request, "rewind", error)
    return request.done(f"Rewound to entry {seq}.", url("/agent", name=name, tab="timeline"))


HANDLERS: Handlers = of_an_agent(
    {
        ("GET", "/agent/history"): entry,
        ("GET", "/agent/fork"): ask_to_fork,
        ("POST", "/agent/fork"): fork,
        ("GET", "/agent/rewind"): ask_to_rewind,
        ("POST", "/agent/rewind"): rewind,
    }
)
