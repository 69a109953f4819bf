"""Finds the agent, or the input, that a person means."""

from contextlib import suppress

from perdure.actors.agents.lifecycle import GetAgent, ListAgents
from perdure.actors.queues.task_queue import queue_of
from perdure.actors.queues.tasks import GetTask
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


async def find_input(link: Link, to: str, id: str) -> tuple[str, str]:
    """Its receiver and its id. A task that its assigner has given an id is known by its ref."""
    if queue_of(id) is None and not id.startswith("msg_"):
        with suppress(NotFound):
            id = (await link.call(GetTask(id))).ref
    return queue_of(id) or to, id
