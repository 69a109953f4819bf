"""The recent failures of all agents, grouped by cause. Reads synced rows, and wakes no agent."""

import re
from dataclasses import dataclass

import trio

from perdure.actors.agents.agent import Agent
from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Text
from perdure.actors.core.selecting import Part, select
from perdure.actors.history.recording import FAILURES, entry_key, parse_failure
from perdure.actors.history.records import Stored

_ERROR_CHARS_MAX = 300
_READ_AT_ONCE = 50
# Ids, addresses and amounts differ between failures that have one cause.
_PARTICULARS = re.compile(r"[0-9a-f-]{8,}|0x[0-9a-f]+|\d+")


@dataclass(frozen=True)
class Failure:
    agent: str
    seq: int
    at: float
    attempt: int
    error: str


@dataclass(frozen=True)
class Cause:
    # Newest first. The traceback is the first one's.
    failures: list[Failure]
    traceback: str | None


def cause_of(error: str) -> str:
    return _PARTICULARS.sub("#", error.partition("\n")[0][:_ERROR_CHARS_MAX])


@operation("group_failures", "read-only", internal=True)
class GroupFailures(Operation[Part[Cause]]):
    """Of the `limit` newest failures, with the most frequent cause first."""

    limit: int
    after: Text | None = None
    kind: str = ""

    async def perform(self, system: JobContext) -> Part[Cause]:
        oldest = system.node.now() - system.limits.retention if system.node else 0

        async def pick(key: str, text: bytes) -> tuple[str, int] | None:
            agent, seq, at = parse_failure(key)
            is_of_kind = self.kind.casefold() in ("", read_record(key, text, str).casefold())
            return (agent, seq) if is_of_kind and at > oldest else None

        part = await select(system.backend, FAILURES, self.after, self.limit, pick)
        causes: dict[str, Cause] = {}
        for start in range(0, len(part.rows), _READ_AT_ONCE):
            some = part.rows[start : start + _READ_AT_ONCE]
            for (agent, seq), entry in (await _read(system, some)).items():
                error = (entry.error or "(erased)")[:_ERROR_CHARS_MAX]
                cause = causes.setdefault(cause_of(error), Cause([], entry.traceback))
                cause.failures.append(Failure(agent, seq, entry.at, entry.attempt, error))
        return Part(sorted(causes.values(), key=lambda cause: -len(cause.failures)), part.after)


async def _read(system: JobContext, wanted: list[tuple[str, int]]) -> dict[tuple[str, int], Stored]:
    """Together, so that a database gets one query for all."""
    found: dict[tuple[str, int], Stored] = {}

    async def read(agent: str, seq: int) -> None:
        if text := await system.backend.get(key := entry_key(Agent.prefix_of(agent), seq)):
            found[agent, seq] = read_record(key, text, Stored)

    try:
        async with trio.open_nursery() as nursery:
            for each in wanted:
                nursery.start_soon(read, *each)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return {each: found[each] for each in wanted if each in found}
