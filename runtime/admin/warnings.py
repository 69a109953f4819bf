"""Work that will not get done unless somebody steps in."""

from collections import Counter
from collections.abc import Collection, Iterable

from perdure.actors.agents.agent import DEFAULT_KIND, MAILBOX_KIND, Agent, profile_key
from perdure.actors.census import Depths
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.core.records import Profile
from perdure.actors.node import Node
from perdure.actors.queues.task_queue import members_prefix
from perdure.actors.scheduling import hints
from perdure.persist.backend import Backend
from perdure.persist.values.records import Encoded

_NAMES_MAX = 5
# Programs with no behaviors at all use these as plain inboxes, as dal does.
_PLAIN_KINDS = (DEFAULT_KIND, "worker")


def _some(names: Iterable[str]) -> str:
    listed = [*map(repr, names)]
    more = len(listed) - _NAMES_MAX
    return ", ".join(listed[:_NAMES_MAX]) + f" and {more:,} more" * (more > 0)


def of_failures(depths: Depths) -> list[str]:
    if not depths.failing:
        return []
    worst = depths.failing.most_common()
    return [
        f"the turns of {_some(name for name, _ in worst)} keep failing: up to {worst[0][1]:,} "
        "attempts in a row; see the log and the dead letters"
    ]


async def of_unattended_work(node: Node, hosted: Collection[str] | None) -> list[str]:
    backend, waiting, deserted = node.backend, Counter[str](), []
    attended = {*(hosted or ()), *node.scheduler.asked_for}
    attended |= {MAILBOX_KIND, *(() if attended else _PLAIN_KINDS)}
    async for name, hint in read_named(backend, hints.AGENTS, hints.AgentHint):
        waiting[hint.kind] += hint.due <= node.now() and not node.leases.is_working(name)
    async for name, queue in read_named(backend, hints.QUEUES, hints.QueueHint):
        kinds = {queue.kind} if queue.kind else set()
        if queue.joined:
            kinds |= {kind async for _, kind in read_named(backend, members_prefix(name), str)}
        if not kinds:
            deserted.append(name)
        elif not kinds & attended:
            waiting.update(kinds)
    return [
        f"the kind {kind!r} has work waiting, and no behavior"
        for kind in sorted(+waiting)
        if hosted is not None and kind not in attended
    ] + [f"tasks wait in {_some(deserted)}, which no agent is a member of"] * bool(deserted)


async def of_backpressure(node: Node) -> list[str]:
    found = []
    for table, name in sorted(node.bus.full_receivers())[:_NAMES_MAX]:
        topics = await _topics_of(node.backend, name) if table == Agent.table else ()
        blocked = f"the topics {_some(topics)} and " * bool(topics)
        if table != "topic":
            found.append(
                f"{name!r} is full and so are the dead letters, which blocks {blocked}the turns "
                "that send to it"
            )
    return found


async def _topics_of(backend: Backend, name: str) -> tuple[str, ...]:
    text = await backend.get(key := profile_key(name))
    return read_record(key, text, Profile[Encoded]).topics if text else ()
