"""The knowledge base actor. Its rows are the truth: Prolog text, one row a clause, in order."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import orjson

from perdure.actors.core.context import ActorContext
from perdure.actors.core.machine import Machine
from perdure.actors.core.operation import Address, Operation
from perdure.actors.kb import history
from perdure.actors.kb.pool import Processes
from perdure.actors.kb.process import Process
from perdure.persist import keys
from perdure.persist.backend import Row
from perdure.persist.values import records

R = TypeVar("R")

# These rows stand apart, so that the knowledge bases can be listed quickly.
STATES = "kb-states/"
PAGE_ROWS = 5000

# A clause or a directive. With the file that it was loaded from, it is a pair.
Stored = str | list[str]

_REFILL_S = 600


@dataclass(kw_only=True)
class State:
    # Counts the changes, so that a process which has missed one is known to be stale.
    version: int = 0
    next_number: int = 0
    log: history.Bounds


class PrologContext(ActorContext, Protocol):
    """What a knowledge base may ask of its node."""

    prolog: Processes


class KnowledgeBase(Machine):
    table = "kb"
    may_wait = True
    node: PrologContext

    async def load(self) -> None:
        self._state_key = STATES + keys.escape(self.name)
        self.state = await self.rows.load(self._state_key, State) or State(log=history.Bounds())
        self._clauses = self.prefix + "clause/"

    async def pages(self, prefix: str | None = None) -> AsyncIterator[list[Row]]:
        """Its clauses' rows, or else those under `prefix`."""
        after = None
        while page := await self.rows.scan(prefix or self._clauses, after=after, limit=PAGE_ROWS):
            yield page
            after = page[-1][0]

    def process(self, *, reads: bool = True) -> AbstractAsyncContextManager[Process]:
        """It may have to queue for one, and can lose it again once the block is left."""
        return self.node.prolog.hold(self.name, self.state.version, self._refill, reads=reads)

    async def _refill(self, process: Process) -> None:
        async for page in self.pages():
            numbers = [int(key[len(self._clauses) :]) for key, _ in page]
            stored = orjson.loads(b"[%b]" % b",".join(text for _, text in page))
            await process.ask("refill", numbers, stored, limit_s=_REFILL_S)

    def has_cursor(self, cursor: str) -> bool:
        process = self.node.prolog.find(self.name, self.state.version)
        return process is not None and cursor in process.cursors

    async def ask(self, *request: Any, time_limit: float | None = None, reads: bool = True) -> Any:
        async with self.process(reads=reads) as process:
            return await process.run(*request, time_limit=time_limit)

    def write(self, changed: Iterable[tuple[int, Stored | None]]) -> None:
        writes, prefix = self.rows.writes, self._clauses
        for number, stored in changed:
            writes[prefix + keys.counter(number)] = None if stored is None else records.dump(stored)

    async def record(self, entries: list[history.Entry]) -> None:
        """Finish a change to the clauses."""
        await history.add(self, self.state.log, entries)
        self.state.version += 1
        self.save_state()
        self.rows.tell("kb", kb=self.name)

    def save_state(self) -> None:
        self.rows.save(self._state_key, self.state)


class ForKb(Operation[R]):
    kb: str

    def owner(self) -> Address:
        return KnowledgeBase, self.kb
