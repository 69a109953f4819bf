"""The order in which the parts of a store are mended."""

from perdure.actors.repair.agents import mend_agents
from perdure.actors.repair.checkpoints import mend_threads
from perdure.actors.repair.indexes import mend_dead_letters, mend_shelves
from perdure.actors.repair.knowledge import mend_knowledge
from perdure.actors.repair.pages import mend_projects
from perdure.actors.repair.profiles import mend_profiles
from perdure.actors.repair.queues import mend_queues, recover_tasks
from perdure.actors.repair.table import Table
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
