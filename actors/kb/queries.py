"""Asking a knowledge base: all answers at once, or a page at a time."""

from typing import Any, Literal

from perdure.actors.core.operation import operation
from perdure.actors.kb.base import ForKb, KnowledgeBase
from perdure.actors.kb.process import Process
from perdure.actors.kb.records import Answers, Notation, Program
from perdure.actors.kb.terms import bindings_of
from perdure.persist.errors import NotFound, PrologError, TooLarge
from perdure.persist.values.codec import encode
from perdure.persist.values.records import NULL, Encoded

ANSWERS_MAX = 500_000
ANSWER_BYTES_MAX = 64 * 1024 * 1024
CURSORS_MAX = 256


def _encode(names: list[str], rows: list[list[Any]]) -> Encoded:
    """A row that is longer than the names ends in its constraints."""
    keys = [*names, "constraints"]
    try:
        answers = [dict(zip(keys, row, strict=False)) for row in rows]
        return encode(answers, bytes_max=ANSWER_BYTES_MAX)
    except TooLarge:
        raise TooLarge("the answers take over 64 MiB; ask for fewer at a time") from None


async def _next_page(process: Process, cursor: str, limit: int, seconds: float | None) -> Answers:
    # Prolog drops it too if it ends or raises.
    del process.cursors[cursor]
    names, rows = await process.run("next", cursor, min(limit, ANSWERS_MAX), time_limit=seconds)
    if is_open := len(rows) == min(limit, ANSWERS_MAX):
        process.cursors[cursor] = None
    return Answers(_encode(names, rows), cursor if is_open else None)


@operation("kb_query", "read-only")
class Query(ForKb[Answers]):
    """Run a goal. Gives all answers, or with a `limit` so many and a cursor for `kb_next`.

    A limit of 0 only checks the goal. As values, a compound is {"functor", "args"} and an unbound
    variable {"variable", "constraints"}. In the other notations each value is text, and an answer
    that has constraints lists them under "constraints".
    """

    kb: str
    goal: Program
    bindings: Encoded = NULL
    limit: int | None = None
    notation: Literal["values", Notation] = "values"
    time_limit: float | None = None

    async def apply(self, kb: KnowledgeBase) -> Answers:
        request = (self.goal, bindings_of(self.bindings), self.notation)
        if self.limit is None:
            names, rows = await kb.ask("all", *request, ANSWERS_MAX + 1, time_limit=self.time_limit)
            if len(rows) > ANSWERS_MAX:
                raise PrologError(
                    f"too_many_answers: the goal has over {ANSWERS_MAX:,}; take them in pages"
                )
            return Answers(_encode(names, rows))
        cursor = kb.node.new_id("cursor")
        async with kb.process() as process:
            await process.run("open", cursor, *request)
            process.cursors[cursor] = None
            if len(process.cursors) > CURSORS_MAX:
                await process.run("close", process.cursors.popitem(last=False)[0])
            return await _next_page(process, cursor, self.limit, self.time_limit)


@operation("kb_next", "read-only")
class Next(ForKb[Answers]):
    """Get a cursor's next answers. It closes itself after the last, and after an error."""

    kb: str
    cursor: str
    limit: int = 100
    time_limit: float | None = None

    async def apply(self, kb: KnowledgeBase) -> Answers:
        if kb.has_cursor(self.cursor):
            async with kb.process() as process:
                # The process may have died just now.
                if self.cursor in process.cursors:
                    return await _next_page(process, self.cursor, self.limit, self.time_limit)
        raise NotFound(
            "that cursor is closed: it was finished or long unused, or Prolog was restarted or "
            "needed for another knowledge base (prolog_processes); run the query again"
        )


@operation("kb_close", "read-only")
class Close(ForKb[None]):
    """Close a cursor, if it is open."""

    kb: str
    cursor: str

    async def apply(self, kb: KnowledgeBase) -> None:
        if kb.has_cursor(self.cursor):
            async with kb.process() as process:
                process.cursors.pop(self.cursor, None)
                await process.run("close", self.cursor)
