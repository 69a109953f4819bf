"""Saved steps, of which those go that no input owns any longer."""

import re

from perdure.actors.core.steps import Steps
from perdure.actors.repair.table import Table

# An input names its seed wherever it is: held, parked, queued, dead, or in a letter.
_SEED = re.compile(rb'"seed":\s*"([0-9a-f]+)"')
_PAST = re.compile("queue/[^/]*/result/|agent/[^/]*/history/")


def repair_steps(table: Table) -> None:
    orphans = table.names(f"{Steps.table}/")
    for key, text in table.found.rows.items() if orphans else ():
        if not _PAST.match(key):
            orphans.difference_update(seed.decode() for seed in _SEED.findall(text))
    for seed in sorted(orphans):
        for key in table.keys(Steps.prefix_of(seed)):
            table.lose(key, "the input that this step was saved for is not known")
