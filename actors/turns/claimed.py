"""What a worker is told of the input that it has claimed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from perdure.actors.agents.agent import Agent
from perdure.actors.agents.state import Held
from perdure.actors.core.records import Message, Source
from perdure.actors.scheduling.leases import Lease
from perdure.actors.turns import steps
from perdure.actors.waits.records import FinishedPart, WaitOutcome
from perdure.persist.values.records import NULL, Encoded, Opaque


@dataclass(kw_only=True)
class Claimed:
    """An input, and the lease under which to work on it."""

    lease: str
    lease_time: float
    time_limit: float
    agent: str
    kind: str
    state_version: int
    source: Source
    id: str
    body: Encoded
    sender: str | None
    metadata: Encoded
    attempt: int
    seed: str
    type: str = "task"
    in_reply_to: str | None = None
    topic: str | None = None
    timer: str | None = None
    trace: str | None = None
    # The saved steps' results, in the order saved, and what some of them have buffered.
    once: dict[str, Encoded] = field(default_factory=dict)
    effects: dict[str, list[Opaque]] = field(default_factory=dict)
    prefetched: dict[str, Encoded] = field(default_factory=dict)
    # Whether another agent of its kind was waiting for a worker.
    others_wait: bool = False
    # What the turn is known by, when its present part began, and how many are finished.
    turn: str = ""
    began: float = 0
    part: int = 0
    # All of those, or only the last one's outcome for a worker that rejoins.
    parts: Sequence[FinishedPart] = ()
    stale: Sequence[str] = ()
    park_after: float = 0
    # Names the inputs that have led to this one.
    lineage: str = ""


async def describe(
    agent: Agent, lease: Lease, held: Held, rejoined: WaitOutcome | None = None
) -> Claimed:
    item, profile = await agent.read_input(held), agent.require()
    claimed = Claimed(
        lease=lease.token,
        lease_time=lease.length_s,
        time_limit=agent.node.limits.turn_timeout,
        agent=agent.name,
        kind=profile.kind,
        state_version=profile.state_version,
        source="task",
        id=item.id,
        body=item.body,
        sender=item.sender,
        metadata=item.metadata,
        attempt=held.failures + 1,
        seed=held.seed,
        trace=item.trace,
        lineage=item.lineage,
        turn=item.id if held.source == "timer" else held.name,
        began=held.began or agent.node.now(),
        park_after=agent.node.limits.park_after,
    )
    if isinstance(item, Message):
        claimed.source = "message" if item.timer is None else "timer"
        claimed.type, claimed.in_reply_to = item.type, item.in_reply_to
        claimed.topic, claimed.timer = item.topic, item.timer
    if rejoined is not None:
        claimed.parts = [FinishedPart(Opaque(NULL), rejoined)]
    elif held.stepped:
        saved, claimed.parts = await steps.load(agent, lease, held)
        lease.saved = {name: step for name, step in saved.items() if step.part == held.part}
        claimed.once = {identity: step.result for identity, step in saved.items()}
        claimed.effects = {
            identity: [*step.effects] for identity, step in saved.items() if step.effects
        }
    if held.course is not None:
        lease.resumed = claimed.parts[-1].outcome if claimed.parts else None
        claimed.part, claimed.stale = held.course.part, held.course.stale
    return claimed
