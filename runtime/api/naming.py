"""Finds the agent that a person means."""

from perdure.actors.agents.lifecycle import GetAgent, ListAgents
from perdure.links.link import Link
from perdure.persist.errors import NotFound


async def exists(link: Link, name: str) -> bool:
    try:
        await link.call(GetAgent(name))
    except NotFound:
        return False
    return True


async def find_agent(link: Link, name: str, preferred: str | None = None) -> str:
    """An agent from dal is named by its id, while its users know it by its label."""
    if await exists(link, name):
        return name
    labelled = [agent for agent in await link.call(ListAgents()) if agent.label == name]
    best = max(labelled, key=lambda a: (a.name == preferred, a.created_at), default=None)
    return best.name if best else name
