"""Every operation and letter. Importing a module is what declares those in it."""

from perdure import operating, skills, watching
from perdure.actors import (
    batches,
    chains,
    checkpoints,
    checkpoints_removal,
    checkpoints_transcripts,
    entries,
    hosting,
    item_lists,
    kinds,
    lifecycle,
    retry,
    termination,
    timers,
    tokens,
    topics,
)
from perdure.actors.kb import changes, mounts, queries, reasoning, snapshots
from perdure.actors.operation import OPERATIONS
from perdure.actors.pages import browsing, purging, search, surveys, writing
from perdure.actors.turns import cancelling, commit, working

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
