"""What an entry says of the attempt that it is about."""

from typing import Any

from perdure.actors.agents.state import Held, Input
from perdure.actors.core.context import ActorContext
from perdure.actors.core.records import Task
from perdure.actors.history.recording import SMALL_BYTES_MAX
from perdure.actors.scheduling.leases import Lease
from perdure.persist.values.records import NULL


def describe_attempt(
    entry: dict[str, Any],
    held: Held,
    item: Input,
    lease: Lease | None,
    node: ActorContext,
    *,
    last: bool,
) -> None:
    """Only what differs from the defaults is added, since every turn pays for each field."""
    entry["input_id"], entry["seed"], entry["began"] = item.id, held.seed, held.began
    if isinstance(item, Task):
        entry["source"], entry["type"] = "task", "task"
        if item.ref != item.id:
            entry["ref"] = item.ref
    else:
        entry["source"] = "message" if item.timer is None else "timer"
        if item.type != "user" or item.topic or item.in_reply_to:
            entry |= {"type": item.type, "in_reply_to": item.in_reply_to}
            entry |= {"topic": item.topic, "timer": item.timer}
    if last or len(item.body) <= SMALL_BYTES_MAX:
        entry["body"] = item.body
    else:
        entry["body_in"] = ""
    if item.sender is not None:
        entry["sender"] = item.sender
    if item.metadata != NULL:
        entry["metadata"] = item.metadata
    if held.failures:
        entry["attempt"] = held.failures + (entry.get("outcome") != "failed")
    if held.course is not None:
        entry["part"] = held.course.part
    if lease is None or not lease.started:
        return
    entry["duration"] = round(node.clock() - lease.started_at, 6)
    if lease.resumed is not None:
        entry["resumed"] = lease.resumed
    if lease.saved:
        # Until an attempt is the last at its part, a later entry will have the large ones too.
        is_final = last or entry.get("outcome") != "failed"
        entry["steps"] = {
            identity: step
            for identity, step in lease.saved.items()
            if is_final or len(step.result) + sum(map(len, step.effects)) <= SMALL_BYTES_MAX
        }
