"""The order in which the parts of a store are repaired."""

from perdure.actors.repair.agents import repair_agents
from perdure.actors.repair.checkpoints import repair_checkpoints
from perdure.actors.repair.history import repair_streams
from perdure.actors.repair.indexes import repair_dead_letters, repair_retention
from perdure.actors.repair.knowledge import repair_knowledge
from perdure.actors.repair.pages import repair_projects
from perdure.actors.repair.profiles import repair_profiles
from perdure.actors.repair.queues import recover_tasks, repair_queues
from perdure.actors.repair.steps import repair_steps
from perdure.actors.repair.table import Table
from perdure.actors.repair.vectors import repair_vectors
from perdure.persist.salvage.findings import Findings


async def reconcile(found: Findings, now: float) -> list[str]:
    """Changes the rows of `found`, adds to its losses, and gives the keys that it has touched."""
    table = Table(found)
    repair_retention(table)
    repair_dead_letters(table)
    # Before the agents let go of their copies, and so that the queues' agents are known.
    recover_tasks(table)
    repair_profiles(table, now)
    repair_agents(table)
    repair_checkpoints(table, now)
    repair_queues(table)
    repair_steps(table)
    repair_streams(table)
    await repair_knowledge(table, now)
    await repair_projects(table, now)
    repair_vectors(table)
    return sorted(table.mended)
