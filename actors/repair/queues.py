"""Task queues. Every unfinished task ends up waiting, or with exactly one agent or letter."""

from collections import defaultdict
from dataclasses import replace
from typing import get_args

from perdure.actors.agents import agent
from perdure.actors.core.records import Task, TaskPriority
from perdure.actors.queues.task_queue import (
    STATES,
    QueueState,
    Slot,
    TaskQueue,
    alias_prefix,
    members_prefix,
    queue_of,
    state_key,
    token_of,
)
from perdure.actors.repair.table import Table, last_name, number_of
from perdure.actors.scheduling import hints
from perdure.actors.turns.cancelling import Drop
from perdure.actors.turns.handover import Finish, Hand, HandBack
from perdure.actors.waits.cancellation import Cancelled
from perdure.actors.waits.parked import PARKED
from perdure.persist import keys
from perdure.persist.values import records
from perdure.persist.values.records import NULL, Encoded


def _key(ref: str, part: str) -> str:
    return f"{TaskQueue.prefix_of(queue_of(ref) or '')}{part}/{keys.escape(token_of(ref))}"


def recover_tasks(table: Table) -> None:
    """The agent that takes a task gets a copy, which outlives the loss of the queue's."""
    copies = [op.task for op in table.letters if isinstance(op, Hand)]
    for name in sorted(table.names("agent/", "input")):
        copies.append(table.get(agent.Agent.prefix_of(name) + "input"))
    # A turn that has resumed keeps its copy where it was parked.
    for owner in (*table.under(PARKED).values(), *table.under(agent.STATES).values()):
        if (held := owner.held) and not (held.course and held.course.is_cancelled):
            copies.append(table.get(held.row))
    dropped = {op.ref for op in table.letters if isinstance(op, Drop)}
    for task in copies:
        is_open = isinstance(task, Task) and task.ref not in dropped
        if is_open and not (_key(task.ref, "task") in table or _key(task.ref, "result") in table):
            table.save(_key(task.ref, "task"), replace(task, status="pending", agent=None))


def repair_queues(table: Table) -> None:
    takers = _takers(table)
    wanted: dict[str, dict[str, bytes]] = defaultdict(dict)
    for name in sorted(table.names("queue/") | table.names(STATES)):
        prefix = TaskQueue.prefix_of(name)
        state = table.get(state_key(name)) or QueueState()
        tasks = _unfinished(table, name)
        slots = _repair_slots(table, prefix, tasks, takers, state)
        waiting = [slot.priority for slot in slots if slot.taker is None]
        state.waiting = len(waiting)
        state.joined |= bool(table.keys(members_prefix(name)))
        if state != QueueState() or state_key(name) in table:
            table.save(state_key(name), state)
        if waiting:
            profile = table.get(agent.profile_key(name))
            first = max(waiting, key=get_args(TaskPriority).index)
            hint = hints.QueueHint(profile and profile.kind, state.joined, first)
            wanted[hints.QUEUES][hints.key(hints.QUEUES, name)] = hints.text(hint)
        finished = table.under(prefix + "result/").values()
        for task in (*tasks, *(records.load(kept.value, Task[Encoded]) for kept in finished)):
            wanted["task-ids/"].update(dict.fromkeys(aliases_of(task), NULL))
    for prefix in (hints.QUEUES, "task-ids/"):
        table.replace(prefix, wanted[prefix])


def aliases_of(task: Task[Encoded]) -> list[str]:
    return [] if task.id == task.ref else [alias_prefix(task.id) + keys.escape(task.ref)]


def _takers(table: Table) -> dict[str, str | None]:
    """Who has each task that is away from its queue. A letter on its way back does not say."""
    takers: dict[str, str | None] = {
        op.ref: None for op in table.letters if isinstance(op, HandBack | Finish | Cancelled)
    }
    takers |= {op.task.ref: op.agent for op in table.letters if isinstance(op, Hand)}
    for key, state in table.under(agent.STATES).items():
        if state.held and state.held.source == "task":
            takers[state.held.name] = last_name(key)
    for parked in table.under(PARKED).values():
        if parked.held.source == "task":
            takers[parked.held.name] = parked.wait.agent
    return takers


def _unfinished(table: Table, queue: str) -> list[Task[Encoded]]:
    tasks = []
    for key, task in table.under(TaskQueue.prefix_of(queue) + "task/").items():
        if key != _key(task.ref, "task") or not queue == task.queue == queue_of(task.ref):
            table.lose(key, "the task's ref or queue is damaged")
        elif _key(task.ref, "result") in table:
            table.remove(key)
        else:
            tasks.append(task)
    return sorted(tasks, key=lambda task: task.assigned_at)


def _repair_slots(
    table: Table,
    prefix: str,
    tasks: list[Task[Encoded]],
    takers: dict[str, str | None],
    state: QueueState,
) -> list[Slot]:
    old = {}
    for key, slot in table.under(prefix + "slot/").items():
        old[slot.token] = replace(slot, number=number_of(key))
        state.next_number = max(state.next_number, number_of(key) + 1)
    slots = []
    for task in tasks:
        if (slot := old.pop(token := token_of(task.ref), None)) is None:
            slot = Slot(state.next_number, token, task.priority, task.assigned_at)
            state.next_number += 1
        if task.ref in takers:
            slot.taker = takers[task.ref] or slot.taker or task.queue
        else:
            slot.taker = None
        slots.append(slot)
    for token in old:
        if f"{prefix}result/{token}" not in table:
            table.found.lose(f"{prefix}task/{token}", "the task is gone")
    rows = {f"{prefix}slot/{keys.counter(slot.number)}": records.dump(slot) for slot in slots}
    table.replace(prefix + "slot/", rows)
    return slots
