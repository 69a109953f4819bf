"""The first screen."""

from starlette.responses import Response

from perdure.console.request import ConsoleRequest, Handlers


async def overview(request: ConsoleRequest) -> Response:
    monitor = request.monitor
    totals, sample = await monitor.totals(), await monitor.sample()
    return request.show("overview", totals=totals, sample=sample, nodes=monitor.nodes())


HANDLERS: Handlers = {("GET", ""): overview}
