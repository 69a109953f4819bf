"""What is read across agents: all that an input has caused, and the failures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.responses import RedirectResponse, Response

from perdure.actors.history.causes import GroupFailures
from perdure.actors.history.records import HistoryEntry
from perdure.actors.history.spending import SpentOn, total
from perdure.actors.history.surveys import Trace
from perdure.actors.history.timeline import FindCause
from perdure.actors.queues.task_queue import queue_of
from perdure.api.history import nested
from perdure.console.agent_frame import exists
from perdure.console.request import ConsoleRequest, Handlers
from perdure.console.urls import url
from perdure.persist.errors import NotFound
from perdure.persist.values.records import Encoded

TRACED_MAX = 500
FAILURES = 500

Entry = HistoryEntry[Encoded]


@dataclass(frozen=True)
class Bar:
    """An entry on the time axis. Its times are seconds from the trace's start."""

    depth: int
    entry: Entry
    start: float
    # When the wait began that it has resumed from, if any.
    waited_from: float


def _bars(entries: Sequence[Entry]) -> list[Bar]:
    began = min((entry.at - entry.duration for entry in entries), default=0)
    parked_at: dict[tuple[str, str | None], float] = {}
    bars = []
    for depth, entry in nested(entries):
        start, turn = entry.at - entry.duration - began, (entry.agent, entry.input_id)
        bars.append(Bar(depth, entry, start, min(start, parked_at.pop(turn, start))))
        if entry.outcome == "waiting":
            parked_at[turn] = entry.at - began
    return bars


async def trace(request: ConsoleRequest) -> Response:
    input_id = request["id"]
    to = queue_of(input_id) or request["to"]
    entries = await request.call(Trace(to, input_id, TRACED_MAX + 1))
    bars = _bars(entries[:TRACED_MAX])
    sender = bars[0].entry.sender if bars else None
    return request.show(
        "trace",
        to=to,
        id=input_id,
        bars=bars,
        has_cause=sender is not None and await exists(request, sender),
        length=max((bar.start + bar.entry.duration for bar in bars), default=0),
        agents=len({entry.agent for entry in entries}),
        spent=await request.call(SpentOn(to, input_id)) or total(*(e.spent for e in entries)),
        is_cut=len(entries) > TRACED_MAX,
    )


async def cause(request: ConsoleRequest) -> Response:
    """Leads to the trace of the input in whose turn `id` was sent."""
    sender = request["sender"]
    if (found := await request.call(FindCause(sender, request["id"]))) is None:
        raise NotFound(
            f"no turn in the history of {sender!r} has sent it: it came from outside, or that "
            "entry has expired"
        )
    return RedirectResponse(url("/trace", to=sender, id=found[1]), 303)


async def failures(request: ConsoleRequest) -> Response:
    kind = request.typed("kind")
    part = await request.call(GroupFailures(FAILURES, request.get("after"), kind))
    rows = [(each, Counter(f.agent for f in each.failures).most_common()) for each in part.rows]
    count = sum(len(each.failures) for each in part.rows)
    return request.show("failures", paged=request.up_to(rows, part.after), kind=kind, count=count)


HANDLERS: Handlers = {
    ("GET", "/trace"): trace,
    ("GET", "/trace/cause"): cause,
    ("GET", "/failures"): failures,
}
