"""The first screen, and the samples that its charts are drawn from."""

from starlette.responses import Response

from perdure.console.request import ConsoleRequest, Handlers
from perdure.http.exchange import reply


async def overview(request: ConsoleRequest) -> Response:
    monitor = request.monitor
    totals, sample = await monitor.totals(), await monitor.sample()
    return request.show("overview", totals=totals, sample=sample, nodes=monitor.nodes())


async def sample(request: ConsoleRequest) -> Response:
    totals, sample = await request.monitor.totals(), await request.monitor.sample()
    counts = {"agents": totals.agents, "messages": totals.messages, "tasks": totals.tasks}
    return reply(vars(sample) | counts | {"health": request.monitor.health().state})


HANDLERS: Handlers = {("GET", ""): overview, ("GET", "/sample"): sample}
