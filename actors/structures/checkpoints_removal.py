"""Removing checkpoints and whole threads, and with them the pieces that nothing else needs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.termination import DeleteAgent
from perdure.actors.core.operation import operation
from perdure.actors.structures import batches
from perdure.actors.structures import checkpoints_transcripts as transcripts
from perdure.actors.structures.checkpoints_layout import (
    Checkpoint,
    Head,
    Thread,
    Tombstone,
    Value,
    Write,
    key_of,
    refs_in,
)

# A checkpoint's namespace and id.
Place = tuple[str, str]

_LATE_IDS_MAX = 1000
_PAGE_PIECES = 500


@dataclass(kw_only=True)
class Retention:
    """Times are in seconds."""

    keep_last: int | None = None
    keep_for: float | None = None
    delete_after: float | None = None

    @property
    def trims(self) -> bool:
        return self.keep_last is not None or self.keep_for is not None


async def _all_of(thread: Thread) -> dict[Place, Checkpoint]:
    return {(c.namespace, c.id): c for c in await thread.scan("checkpoint/", Checkpoint)}


def _with_ancestors(stored: dict[Place, Checkpoint], wanted: set[Place]) -> set[Place]:
    """Add the ancestors whose writes rebuild a channel, back to where it has a value."""
    ever_replayed = {channel for c in stored.values() for channel in c.replayed or ()}
    kept, walked = set(wanted), defaultdict[Place, set[str]](set)
    for place in wanted:
        at = stored[place]
        channels = at.lacks(ever_replayed if at.replayed is None else at.replayed)
        while (above := (at.namespace, at.parent or "")) in stored:
            if not (channels := channels - walked[above]):
                break
            walked[above] |= channels
            kept.add(above)
            at = stored[above]
            channels = at.lacks(channels)
    return kept


async def _keep_only(thread: Thread, stored: dict[Place, Checkpoint], kept: set[Place]) -> bool:
    """Returns whether any checkpoint or write is left."""
    oldest: dict[str, str] = {}
    heads = {namespace: Head() for namespace, _ in stored}
    for namespace, id in sorted(kept):
        oldest.setdefault(namespace, id)
        if not stored[namespace, id].hidden:
            heads[namespace].latest = id
    for place in stored.keys() - kept:
        thread.put(key_of("checkpoint", *place), None)
    values = [value for place in kept for value in stored[place].values()]
    for write in await thread.scan("write/", Write):
        place, head = (write.namespace, write.checkpoint), heads.setdefault(write.namespace, Head())
        # A write can arrive ahead of its checkpoint, which is then a recent one.
        early = place not in stored and write.checkpoint > oldest.get(write.namespace, "")
        if place in kept or (early and await thread.get(write.key)):
            values.append(write.value)
            head.with_writes = max(head.with_writes, write.checkpoint)
        else:
            thread.put(write.key, None)
    for namespace, head in heads.items():
        thread.set_head(namespace, head)
    entries = await transcripts.trim(thread, (stored[place] for place in kept))
    await _free_pieces(thread, [*values, *(entry.value for entry in entries)])
    return bool(values)


async def _free_pieces(thread: Thread, kept: Sequence[Value]) -> None:
    unreached: dict[str, list[str]] = {}
    after = None
    while page := await batches.scan(thread.agent, "piece/", after, _PAGE_PIECES):
        unreached |= {key: refs_in(piece) for key, piece in page.items()}
        after = next(reversed(page))
    wanted = [ref for value in kept for ref in value.refs()]
    while wanted:
        wanted += unreached.pop(key_of("piece", wanted.pop()), ())
    for key in unreached:
        thread.put(key, None)


def _within(retention: Retention, stored: dict[Place, Checkpoint], now: float) -> set[Place]:
    """The newest checkpoint of a namespace stays, however old it is."""
    kept, counts = set[Place](), defaultdict[str, int](int)
    for place in sorted((place for place in stored if not stored[place].hidden), reverse=True):
        counts[place[0]] += 1
        too_many = retention.keep_last is not None and counts[place[0]] > retention.keep_last
        age = now - stored[place].saved_at
        too_old = retention.keep_for is not None and age > retention.keep_for
        if counts[place[0]] == 1 or not (too_many or too_old):
            kept.add(place)
    return kept


async def trim(thread: Thread, retention: Retention, *, subgraphs: bool = True) -> None:
    stored = await _all_of(thread)
    wanted = _within(retention, stored, thread.agent.node.now())
    if subgraphs:
        # Each call of a subgraph has a namespace, `node:task`, which goes with the calling step.
        oldest = min((id for namespace, id in wanted if not namespace), default="")
        wanted -= {
            place
            for place in wanted
            if ":" in place[0] and (within := stored[place].within) and within[0] < oldest
        }
    kept = _with_ancestors(stored, wanted)
    if len(kept) < len(stored):
        await _keep_only(thread, stored, kept)
    if len(kept) < len(stored) or thread.summary.puts_since_trim:
        thread.summary.puts_since_trim, thread.summary.kept_at_trim = 0, len(kept)
        thread.save("thread", thread.summary)


async def _delete(thread: Thread) -> None:
    agent, heads = thread.agent, await thread.scan("namespace/", Head)
    tombstone = await thread.tombstone() or Tombstone(0, "")
    newest = max([tombstone.newest, *(max(head.latest, head.with_writes) for head in heads)])
    await DeleteAgent(agent.name).apply(agent)
    agent.rows.save(thread.tombstone_key, Tombstone(agent.node.now(), newest, tombstone.late))


async def _delete_idle(thread: Thread) -> None:
    """A run may have just read it, and is let save, unless its state rests on what is removed."""
    if any(c.replayed or c.transcripts for c in (await _all_of(thread)).values()):
        await _delete(thread)
    else:
        await DeleteAgent(thread.agent.name).apply(thread.agent)


async def turn_away(thread: Thread, tombstone: Tombstone, late: Checkpoint) -> None:
    """Note a checkpoint of a deleted run, and remove what that run has sent ahead of it."""
    stored = await _all_of(thread)
    # A run that saves only at its exit has called subgraphs from steps that were never stored.
    inside = {
        place
        for place, c in stored.items()
        if late.id in c.within
        or (c.within and c.within[0] < late.id and ("", c.within[0]) not in stored)
    }
    tombstone.late = [*tombstone.late, *(id for _, id in inside), late.id][-_LATE_IDS_MAX:]
    thread.agent.rows.save(thread.tombstone_key, tombstone)
    if not thread.exists:
        return
    for write in await thread.scan("write/", Write):
        if write.checkpoint in tombstone.late:
            thread.put(write.key, None)
    if not await _keep_only(thread, stored, stored.keys() - inside):
        await DeleteAgent(thread.agent.name).apply(thread.agent)


@operation("delete_thread", "member")
class DeleteThread(ForAgent[None]):
    """Remove a LangGraph thread, and turn away the later writes of its runs."""

    agent: str
    idempotency_key: str | None = None

    async def apply(self, agent: Agent) -> None:
        if (thread := await Thread.open(agent)).exists:
            await _delete(thread)


@operation("prune_thread", "member")
class PruneThread(ForAgent[None]):
    """Keep only the newest checkpoint of each namespace of a LangGraph thread."""

    agent: str

    async def apply(self, agent: Agent) -> None:
        await trim(await Thread.open(agent), Retention(keep_last=1), subgraphs=False)


@operation("expire_thread", "member")
class ExpireThread(ForAgent[None]):
    """Remove from a LangGraph thread what `retention` does not keep."""

    agent: str
    retention: Retention

    async def apply(self, agent: Agent) -> None:
        thread, now = await Thread.open(agent), agent.node.now()
        idle_max = self.retention.delete_after
        if not thread.exists:
            tombstone = await thread.tombstone()
            if tombstone and now - tombstone.deleted_at > agent.node.limits.retention:
                agent.rows.delete(thread.tombstone_key)
        elif idle_max is not None and now - thread.summary.updated_at > idle_max:
            await _delete_idle(thread)
        elif self.retention.trims:
            await trim(thread, self.retention)


@operation("delete_runs", "member")
class DeleteRuns(ForAgent[None]):
    """Remove the checkpoints that some runs left in a LangGraph thread."""

    agent: str
    runs: Sequence[str]

    async def apply(self, agent: Agent) -> None:
        thread, runs = await Thread.open(agent), set(self.runs)
        stored = await _all_of(thread)
        if not (doomed := {place for place, c in stored.items() if c.run in runs}):
            return
        others = {place for place, c in stored.items() if not c.hidden} - doomed
        kept = _with_ancestors(stored, others)
        for place in kept & doomed:
            stored[place] = replace(stored[place], hidden=True)
            thread.save(key_of("checkpoint", *place), stored[place])
        await _keep_only(thread, stored, kept)
