"""The list of agents."""

from typing import cast, get_args

from starlette.responses import Response

from perdure.actors.agents.directory import Condition, FindAgents
from perdure.console.request import ROWS, ConsoleRequest, Handlers


async def agents(request: ConsoleRequest) -> Response:
    words, kind, state = map(request.typed, ("q", "kind", "state"))
    search = FindAgents(ROWS, request.get("after"), words, kind, cast(Condition, state) or None)
    part = await request.call(search)
    return request.show(
        "agents",
        paged=request.up_to(part.rows, part.after),
        words=words,
        kind=kind,
        state=state,
        states=get_args(Condition),
    )


HANDLERS: Handlers = {("GET", "/agents"): agents}
