"""What is read across agents: all that one input has caused, and the failures."""

from collections import deque
from contextlib import suppress

from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Ref
from perdure.actors.history.reading import ReadHistory, ReadInputHistory
from perdure.actors.history.recording import FAILURES, failure_key, parse_failure
from perdure.actors.history.records import HistoryEntry
from perdure.actors.queues.task_queue import members_prefix, queue_of
from perdure.actors.queues.tasks import GetTask
from perdure.actors.topics import Topic
from perdure.persist import keys
from perdure.persist.errors import NotFound
from perdure.persist.values.records import Encoded

_PAGE_ROWS = 200


async def _takers(system: JobContext, queue: str, task_id: str) -> list[str]:
    members = [name async for name, _ in read_named(system.backend, members_prefix(queue), str)]
    if members or queue_of(task_id):
        with suppress(NotFound):
            task = await system.call(GetTask(task_id))
            if task.agent is not None and task.attempts <= 1:
                return [task.agent]
            members += [task.agent] if task.agent else []
    return [*dict.fromkeys([queue, *members])]


async def _subscribers(system: JobContext, topic: str) -> list[str]:
    found = await system.backend.scan(Topic.prefix_of(topic) + "subscriber/")
    return [keys.unescape(key.rpartition("/")[2]) for key, _ in found]


@operation("trace", "read-only", tool=True, command="agent trace")
class Trace(Operation[list[HistoryEntry[Encoded]]]):
    """Read the entries that a message or a task has caused on all agents, causes first."""

    to: str
    id: Ref
    limit: int = 10_000

    async def perform(self, system: JobContext) -> list[HistoryEntry[Encoded]]:
        found: dict[tuple[str, int], HistoryEntry[Encoded]] = {}
        # Who may have had each input, and its id.
        inputs = deque([(await _takers(system, self.to, self.id), self.id)])
        while inputs and len(found) < self.limit:
            agents, input_id = inputs.popleft()
            entries = [
                entry
                for agent in agents
                for entry in await system.call(ReadInputHistory(agent, input_id))
                if (agent, entry.seq) not in found
            ]
            for entry in sorted(
                entries, key=lambda entry: (entry.in_reply_to == input_id, entry.at)
            ):
                found[entry.agent, entry.seq] = entry
                for sent in entry.sent:
                    if sent.kind == "message":
                        inputs.append(([sent.to], sent.id))
                    elif sent.kind == "publication":
                        inputs.append((await _subscribers(system, sent.to), sent.id))
                    elif sent.kind == "task":
                        # Its outcome may have come back to its assigner as a message.
                        takers = await _takers(system, sent.to, sent.id)
                        inputs.append(([*dict.fromkeys([*takers, entry.agent])], sent.id))
        # Stable, so that a cause stays ahead of an effect that has its time.
        return sorted(found.values(), key=lambda entry: entry.at)[: self.limit]


@operation("list_failures", "read-only", tool=True, command="agent failures")
class ListFailures(Operation[list[HistoryEntry[Encoded]]]):
    """List the failed attempts of all agents, newest first, from the Unix time `since` on.

    To read them in pages, pass the last one's agent, seq and time as `before_agent` and so on.
    """

    since: float | None = None
    kind: str | None = None
    limit: int = 100
    before_agent: str | None = None
    before_seq: int = 0
    before_at: float = 0

    async def perform(self, system: JobContext) -> list[HistoryEntry[Encoded]]:
        found: list[HistoryEntry[Encoded]] = []
        after = None
        if self.before_agent is not None:
            after = failure_key(self.before_agent, self.before_seq, self.before_at)
        while page := await system.backend.scan(FAILURES, after=after, limit=_PAGE_ROWS):
            for after, text in page:
                agent, seq, at = parse_failure(after)
                if len(found) >= self.limit or at + 0.001 < (self.since or 0):
                    return found
                if self.kind in (None, read_record(after, text, str)):
                    with suppress(NotFound):
                        entries = await system.call(ReadHistory(agent, 1, seq + 1))
                        found += [entry for entry in entries if entry.at >= (self.since or 0)]
        return found
