"""agent-hub's REST routes for pages, as translations onto the operations."""

from starlette.routing import Route

from perdure.links import Link


def page_routes(link: Link, *, durable: bool) -> list[Route]:
    return []
