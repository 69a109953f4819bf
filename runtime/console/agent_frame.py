"""What an agent's screens share: its state now, its tabs, and what to say if it is gone."""

from typing import Any

from starlette.responses import Response

from perdure.actors.agents.inspection import InspectAgent, Inspection
from perdure.actors.agents.lifecycle import GetAgent
from perdure.console.request import ConsoleRequest, Handler, Handlers
from perdure.persist.errors import NotFound

TABS = (
    "timeline",
    "conversation",
    "memory",
    "logs",
    "evolution",
    "inbox",
    "tasks",
    "waits",
    "timers",
)

_WAITS_SHOWN = 3


async def exists(request: ConsoleRequest, name: str) -> bool:
    try:
        await request.call(GetAgent(name))
    except NotFound:
        return False
    return True


async def inspect(request: ConsoleRequest) -> Inspection:
    return await request.call(InspectAgent(request["name"], _WAITS_SHOWN))


def show_tab(request: ConsoleRequest, now: Inspection, tab: str, **values: Any) -> Response:
    # The latest entry when the screen was opened, so that a refresh can tell of newer ones.
    seen = request.number("seen") if request.is_refresh else now.latest
    return request.show("agent", now=now, agent=now.info, tabs=TABS, tab=tab, seen=seen, **values)


def _of_an_agent(handler: Handler) -> Handler:
    async def handle(request: ConsoleRequest) -> Response:
        try:
            return await handler(request)
        except NotFound:
            if await exists(request, name := request["name"]):
                raise
        return request.show("no_agent", 404, name=name, typed=request.form.get("content"))

    return handle


def of_an_agent(handlers: Handlers) -> Handlers:
    """For screens whose `name` is an agent's."""
    return {route: _of_an_agent(handler) for route, handler in handlers.items()}
