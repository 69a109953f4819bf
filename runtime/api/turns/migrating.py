"""Brings all agents of a kind to their behavior's state version, without waiting for inputs."""

from collections.abc import Iterator
from typing import Any

import anyio

from perdure.actors.agents.lifecycle import ListAgents
from perdure.actors.turns.release import Release
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.failures import reason_of
from perdure.api.turns.leasing import give_back, local_claim
from perdure.api.turns.taking import attempt_at, behave
from perdure.api.turns.turn import Turn
from perdure.links.link import Link
from perdure.persist.errors import Conflict, NotFound, TaskFailed
from perdure.task_group import open_task_group

_PAGE_AGENTS = 1000
_AT_ONCE = 64
_CONFLICTS_MAX = 20


class Migration:
    def __init__(self, link: Link, kind: str, behavior: Behavior, deps: Any) -> None:
        self._link = link
        self._kind = kind
        self._behavior = behavior
        self._deps = deps
        self._count = 0
        self._failures: dict[str, Exception] = {}

    async def run(self) -> int:
        """One agent's failure does not hold the others up."""
        after, version = None, self._behavior.version
        while page := await self._link.call(ListAgents(after, _PAGE_AGENTS)):
            after = page[-1].name
            names = (a.name for a in page if a.kind == self._kind and a.state_version < version)
            async with open_task_group() as group:
                for _ in range(min(_AT_ONCE, self._behavior.concurrency or _AT_ONCE)):
                    group.start_soon(self._work_through, names)
        for name, error in self._failures.items():
            raise TaskFailed(
                f"{len(self._failures):,} agents of kind {self._kind!r} could not be migrated, and "
                f"{self._count:,} were; the first is {name!r}: {reason_of(error)}"
            ) from error
        return self._count

    async def _work_through(self, names: Iterator[str]) -> None:
        for name in names:
            for _ in range(_CONFLICTS_MAX):
                try:
                    await self._migrate(name)
                    self._failures.pop(name, None)
                except Exception as error:
                    self._failures[name] = error
                if not isinstance(self._failures.get(name), Conflict):
                    break

    async def _migrate(self, name: str) -> None:
        try:
            claimed = await self._link.call(local_claim(agent=name, migration=True))
        except NotFound:
            return
        assert claimed is not None
        attempt = attempt_at(self._link, claimed, self._behavior, self._deps)
        try:
            # An input may have brought it up to date meanwhile.
            if claimed.kind == self._kind and attempt.migration is not None:
                with anyio.fail_after(claimed.time_limit):
                    await behave(Turn(attempt), self._behavior)
                await self._link.call(await attempt.finish())
                self._count += 1
        finally:
            attempt.is_over = True
            await give_back(self._link, Release(name, claimed.lease))
