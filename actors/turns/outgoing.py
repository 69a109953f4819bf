"""The letters that a commit sends."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import orjson

from perdure.actors.agents.agent import Agent
from perdure.actors.agents.inbox import Deliver
from perdure.actors.agents.spawning import SpawnByTurn
from perdure.actors.agents.state import Held, Input
from perdure.actors.core.dead_letters import Bury
from perdure.actors.core.operation import Operation
from perdure.actors.core.records import Message, Task
from perdure.actors.history.spending import lineage_after
from perdure.actors.kb.changes import ChangeByTurn
from perdure.actors.queues.tasks import Enqueue
from perdure.actors.topics import Announce
from perdure.actors.turns.effects import chosen_token
from perdure.actors.waits.parked import Child
from perdure.actors.waits.parking import turn_of
from perdure.actors.waits.signals import SignalByTurn
from perdure.persist.values import records
from perdure.persist.values.codec import plain
from perdure.persist.values.records import NULL, Encoded

if TYPE_CHECKING:
    from perdure.actors.turns.commit import Commit


@dataclass(slots=True)
class Outgoing:
    # The turn's result, which is its last reply unless it has another.
    result: Encoded
    letters: list[Operation[Any]] = field(default_factory=list)
    # The tasks and asks whose outcomes are kept for the turn, since it stays open.
    children: dict[str, Child] = field(default_factory=dict)
    # For the history: the kind, the receiver and the id of each.
    sent: list[tuple[str, str, str]] = field(default_factory=list)
    lineage: str = ""
    # Replies, as events for the input's stream.
    events: tuple[Encoded, ...] = ()


def outgoing_of(commit: "Commit", agent: Agent, held: Held, item: Input) -> Outgoing:
    out = Outgoing(commit.result)
    if commit.send or commit.assign:
        out.lineage = lineage_after(item.lineage, agent.name, turn_of(item))
    if commit.spawn:
        out.letters += [SpawnByTurn(**vars(new)) for new in commit.spawn]
    if commit.send:
        _add_messages(out, commit, agent, held, item)
    if commit.assign:
        _add_tasks(out, commit, agent, held, item)
    if commit.signal:
        out.letters += [SignalByTurn(new.to, new.name, new.value) for new in commit.signal]
        out.sent += [("signal", new.to, new.name) for new in commit.signal]
    if commit.edit_kbs:
        out.letters += [ChangeByTurn(new.kb, new.edits) for new in commit.edit_kbs if new.edits]
    return out


def _add_messages(out: Outgoing, commit: "Commit", agent: Agent, held: Held, item: Input) -> None:
    now, wait = agent.node.now(), commit.wait
    has_result = isinstance(item, Task) or item.awaited or item.parent is not None
    answer = None
    if has_result and wait is None:
        answer = max((n for n, new in enumerate(commit.send) if new.is_reply), default=None)
    is_the_result = answer is not None and out.result == NULL
    if answer is not None and is_the_result:
        out.result = commit.send[answer].body
    for index, new in enumerate(commit.send):
        message_id = "msg_" + chosen_token(new.token, held.seed, index)
        is_asked = wait is not None and new.to is not None and message_id in wait.children
        message = Message(
            id=message_id,
            body=new.body,
            sender=agent.name,
            type=new.type,
            topic=None if new.to is not None else new.topic,
            in_reply_to=item.id if new.is_reply else None,
            sent_at=now,
            metadata=new.metadata,
            # A worker with no tracer passes on the trace that it was given.
            trace=commit.trace or item.trace,
            parent=turn_of(item) if is_asked else None,
            lineage=out.lineage,
        )
        if new.to is None and new.topic is not None:
            out.sent.append(("publication", new.topic, message_id))
        elif (to := item.sender if new.to is None else new.to) is not None:
            out.sent.append(("message", to, message_id))
        if new.to is not None:
            out.letters.append(Deliver(new.to, message, kind=new.kind))
            if is_asked:
                out.children[message_id] = Child(new.to, is_task=False)
        elif new.topic is not None:
            out.letters.append(Announce(new.topic, message))
        elif item.sender is not None:
            is_copy = index == answer and _tells(out.result, new.body)
            # Who hears of the result anyway need not hear of it twice.
            if isinstance(item, Task):
                if not (is_copy and is_the_result and item.notify):
                    out.letters.append(Deliver(item.sender, message, open_mailbox=True))
            elif item.streams_replies:
                if not (is_copy and is_the_result):
                    out.events += (records.dump({"type": "reply", "value": plain(new.body)}),)
            elif not (is_copy and item.parent):
                is_copy = is_copy and not item.keep_reply
                out.letters.append(Deliver(item.sender, message, True, is_copy))
        elif not has_result:
            reason = f"it is a reply to {item.id}, which has no sender"
            out.letters.append(Bury("", "message", reason, now, message))


def _add_tasks(out: Outgoing, commit: "Commit", agent: Agent, held: Held, item: Input) -> None:
    # A queue may hear of a task before its agent has heard that it is spawned.
    spawned = {new.agent: new.kind for new in commit.spawn}
    for index, new in enumerate(commit.assign):
        ref = f"task_{chosen_token(new.token, held.seed, index)}@" + new.to
        task = Task(
            id=ref,
            ref=ref,
            queue=new.to,
            body=new.body,
            priority=new.priority,
            sender=agent.name,
            notify=True,
            assigned_at=agent.node.now(),
            result=NULL,
            metadata=new.metadata,
            trace=commit.trace or item.trace,
            parent=None if commit.wait is None else turn_of(item),
            lineage=out.lineage,
        )
        out.sent.append(("task", new.to, ref))
        out.letters.append(Enqueue(task, new.kind or spawned.get(new.to)))
        if commit.wait is not None:
            out.children[ref] = Child(new.to, is_task=True)


def _tells(result: Encoded, reply: Encoded) -> bool:
    """Whether the result is the reply, or has it as a field."""
    if result == reply or not result.startswith(b"{"):
        return result == reply
    return orjson.loads(reply) in orjson.loads(result).values()
