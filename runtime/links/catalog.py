"""Every operation and letter. Importing a module is what declares those in it."""

from perdure import skills
from perdure.actors import events as watching
from perdure.actors import topics
from perdure.actors.agents import lifecycle, termination, timers
from perdure.actors.core.operation import OPERATIONS
from perdure.actors.kb import changes, mounts, queries, reasoning, snapshots
from perdure.actors.pages import browsing, purging, search, surveys, writing
from perdure.actors.registry import kinds, tokens
from perdure.actors.registry import served_agent as hosting
from perdure.actors.structures import (
    batches,
    chains,
    checkpoints,
    checkpoints_removal,
    checkpoints_transcripts,
    entries,
    item_lists,
)
from perdure.actors.turns import cancelling, commit, retry, working
from perdure.admin import status as operating

MODULES = (
    *(operating, skills, watching),
    *(batches, chains, entries, item_lists),
    *(hosting, kinds, lifecycle, retry, termination, timers, tokens, topics),
    *(checkpoints, checkpoints_removal, checkpoints_transcripts),
    *(cancelling, commit, working),
    *(browsing, purging, search, surveys, writing),
    *(changes, mounts, queries, reasoning, snapshots),
)

__all__ = ["OPERATIONS"]
