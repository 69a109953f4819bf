"""The order in which the parts of a store are mended."""

from perdure.actors.mending.agents import mend_agents
from perdure.actors.mending.knowledge import mend_knowledge
from perdure.actors.mending.pages import mend_projects
from perdure.actors.mending.profiles import mend_profiles
from perdure.actors.mending.queues import mend_queues, recover_tasks
from perdure.actors.mending.shelves import mend_dead_letters, mend_shelves
from perdure.actors.mending.table import Table
from perdure.actors.mending.threads import mend_threads
from perdure.persist.salvage.findings import Findings


async def mend(found: Findings, now: float) -> list[str]:
    """Changes the rows of `found`, adds to its losses, and gives the keys that it has touched."""
    table = Table(found)
    mend_shelves(table)
    mend_dead_letters(table)
    # Before the agents let go of their copies, and so that the queues' agents are known.
    recover_tasks(table)
    mend_profiles(table, now)
    mend_agents(table)
    mend_threads(table, now)
    mend_queues(table)
    await mend_knowledge(table, now)
    await mend_projects(table, now)
    return sorted(table.mended)
