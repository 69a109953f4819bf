"""The first screen, and the samples that its charts are drawn from."""

from starlette.responses import Response

from perdure.console.request import Handlers, Visit
from perdure.http.exchange import reply


async def overview(visit: Visit) -> Response:
    vitals = visit.vitals
    totals, pulse = await vitals.totals(), await vitals.pulse()
    return visit.show("overview", totals=totals, pulse=pulse, nodes=vitals.nodes())


async def sample(visit: Visit) -> Response:
    totals, pulse = await visit.vitals.totals(), await visit.vitals.pulse()
    counts = {"agents": totals.agents, "messages": totals.messages, "tasks": totals.tasks}
    return reply(vars(pulse) | counts | {"health": visit.vitals.health().state})


HANDLERS: Handlers = {("GET", ""): overview, ("GET", "/sample"): sample}
