"""Which agents exist, and what they belong to."""

from collections import defaultdict
from dataclasses import replace

from perdure.actors.agents.agent import MAILBOX_KIND, PROFILES, STATES, profile_key
from perdure.actors.agents.termination import Dismantle
from perdure.actors.core.records import Profile
from perdure.actors.queues import task_queue
from perdure.actors.queues.disbanding import Disband
from perdure.actors.queues.membership import Enroll
from perdure.actors.queues.task_queue import members_prefix
from perdure.actors.repair.table import Table, last_name
from perdure.actors.scheduling import hints
from perdure.actors.structures import checkpoints_layout
from perdure.actors.topics import Enlist, Topic
from perdure.persist import keys
from perdure.persist.values.records import NULL, Encoded

# Receipts are left out, since that of a deletion outlives its agent.
_PARTS = ("memory", "evolution", "log/", "inbox", "timer", "input", "parked-input", "signals/")


def repair_profiles(table: Table, now: float) -> None:
    """A membership is stored on both sides, and either brings back the other."""
    for key, profile in table.under(PROFILES).items():
        if key != profile_key(profile.name):
            table.lose(key, f"it holds the profile of {profile.name!r}")
    # While a letter is on its way, the two sides rightly differ.
    moving = {_member_key(op.queue, op.agent) for op in table.letters if isinstance(op, Enroll)}
    moving |= {_listener_key(op.topic, op.agent) for op in table.letters if isinstance(op, Enlist)}
    queues = _by_agent(table, "queue/", "member/", moving)
    topics = _by_agent(table, "topic/", "subscriber/", moving)

    names = table.names(PROFILES) | table.names(STATES) | table.names("agent/", *_PARTS)
    names |= {*queues, *topics} | _assignees(table)
    names -= {op.agent for op in table.letters if isinstance(op, Dismantle)}
    for name in sorted(names):
        profile = table.get(profile_key(name)) or _stand_in(table, name, queues[name], now)
        profile = replace(
            profile,
            queues=tuple(dict.fromkeys([*profile.queues, *queues[name]])),
            topics=tuple(dict.fromkeys([*profile.topics, *topics[name]])),
        )
        table.save(profile_key(name), profile)
        for key in {_member_key(queue, name) for queue in profile.queues} - moving:
            table.save(key, profile.kind)
        for key in {_listener_key(topic, name) for topic in profile.topics} - moving:
            table.save(key, None)


def _member_key(queue: str, agent: str) -> str:
    return members_prefix(queue) + keys.escape(agent)


def _listener_key(topic: str, agent: str) -> str:
    return f"{Topic.prefix_of(topic)}subscriber/{keys.escape(agent)}"


def _by_agent(
    table: Table, prefix: str, part: str, moving: set[str]
) -> defaultdict[str, list[str]]:
    groups = defaultdict(list)
    for group in sorted(table.names(prefix, part)):
        for key in table.keys(f"{prefix}{keys.escape(group)}/{part}"):
            if key not in moving:
                groups[last_name(key)].append(group)
    return groups


def _assignees(table: Table) -> set[str]:
    """A queue that was never shared has tasks only if an agent has its name."""
    gone = {op.queue for op in table.letters if isinstance(op, Disband)}
    return {
        name
        for name in table.names("queue/", "task/") - table.names("queue/", "member/") - gone
        if not ((state := table.get(task_queue.state_key(name))) and state.joined)
    }


def _stand_in(table: Table, name: str, queues: list[str], now: float) -> Profile[Encoded]:
    hint = table.get(hints.key(hints.AGENTS, name)) or table.get(hints.key(hints.QUEUES, name))
    kinds = [
        checkpoints_layout.KIND if name.startswith(checkpoints_layout.AGENT_PREFIX) else None,
        hint and hint.kind,
        *(table.get(_member_key(queue, name)) for queue in queues),
    ]
    kind = next(filter(None, kinds), MAILBOX_KIND)
    cure = "until it is spawned again" if kind == MAILBOX_KIND else "with no role or skills"
    table.found.lose(profile_key(name), f"the profile is gone; the agent is of kind {kind} {cure}")
    version = table.get("kinds/" + keys.escape(kind)) or 1
    return Profile(
        name=name, kind=kind, label=name, state_version=version, created_at=now, metadata=NULL
    )
