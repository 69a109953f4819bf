"""The tools that step through a query. Both modes are a cursor, which is a Prolog engine."""

import os
import re
from typing import Annotated, Any

from pydantic import Field

from perdure.actors.kb import queries
from perdure.actors.kb.records import DEFAULT
from perdure.compat.swipl.calls import TEXT_CHARS_MAX, Call, Refusal, describe, tool
from perdure.compat.swipl.terms import solution
from perdure.mcp.tools import Reply
from perdure.persist.errors import Error, PrologError
from perdure.persist.values.codec import decode

OPEN_MAX = 32
SOLUTIONS_MAX = 1000

Goal = Annotated[str, Field(description="A Prolog goal, such as parent(X, bob)")]
Name = Annotated[
    str, Field(description="Only to keep several queries open: which one", max_length=100)
]
Limit = Annotated[int, Field(description="How many solutions to get", ge=1, le=SOLUTIONS_MAX)]

_DONE: dict[str, Any] = {"solution": None, "status": "done", "more_solutions": False}
_REFUSED_GOAL = re.compile(r"unsafe_goal: (?:line \d+: )?(\S+?)/\d+ is not allowed")


def _open(call: Call) -> dict[str, str | None]:
    """The cursor of each of the connection's open queries, or None after its last solution."""
    cursors: dict[str, str | None] = call.connection.state.setdefault("swipl", {})
    return cursors


def _time_limit_s() -> float | None:
    """Anything but a positive number leaves it to the setting `prolog_timeout`."""
    ms = os.environ.get("SWI_MCP_QUERY_TIMEOUT_MS", "").strip()
    return int(ms) / 1000 if re.fullmatch(r"0*[1-9][0-9]{0,11}", ms) else None


def _describe(error: Error) -> str:
    if refused := _REFUSED_GOAL.match(str(error)):
        blocked = f"Operation blocked - contains dangerous predicate '{refused[1]}'"
        return describe(error, f"Security Error: {blocked}")
    return describe(error)


@tool("read-only")
async def query_start(call: Call, query: Goal, name: Name = "") -> Reply:
    """Check a goal and open it, in place of the open query. `query_next` gets its solutions."""
    await _start(call, query, name)
    return call.reply(f"Query started: {query}\nStatus: ready", query=query, status="ready")


@tool("read-only")
async def query_startEngine(call: Call, query: Goal, name: Name = "") -> Reply:
    """The same as `query_start`: every query keeps its choice points between solutions."""
    await _start(call, query, name)
    return call.reply(
        f"Engine started: {query}\nStatus: ready\nEngine ready: true",
        query=query,
        status="ready",
        engine_ready=True,
    )


async def _start(call: Call, goal: str, name: str) -> None:
    # Even if the new one is refused, so that the old one's solutions are not taken for its.
    await _close(call, name)
    if len(goal) > TEXT_CHARS_MAX:
        message = f"Query too long (max {TEXT_CHARS_MAX} characters)"
        raise Refusal(message, error_code="query_too_long")
    if len(_open(call)) >= OPEN_MAX:
        message = f"{OPEN_MAX} queries are open; end one with query_close"
        raise Refusal(message, error_code="session_conflict")
    query = queries.Query(DEFAULT, goal, limit=0, notation="compact", time_limit=_time_limit_s())
    try:
        _open(call)[name] = (await call.connection.link.call(query)).cursor
    except PrologError as error:
        raise Refusal(_describe(error)) from error


@tool("read-only")
async def query_next(call: Call, limit: Limit = 1, name: Name = "") -> Reply:
    """Get the open query's next solution, or up to `limit`. Repeat until the status is done."""
    if name not in _open(call):
        raise Refusal("No active query session. Start one with query_start", **_DONE)
    answers: list[dict[str, Any]] = []
    if (cursor := _open(call)[name]) is not None:
        try:
            page = await call.connection.link.call(
                queries.Next(DEFAULT, cursor, limit, _time_limit_s())
            )
        except Error as error:
            # Otherwise the next call would say that there were no more solutions.
            _open(call).pop(name, None)
            raise Refusal(_describe(error), **_DONE) from error
        _open(call)[name], answers = page.cursor, decode(page.answers)
    if not answers:
        return call.reply("No more solutions available\nStatus: done", **_DONE)
    solutions = [*map(solution, answers)]
    return call.reply(
        "".join(f"Solution: {each}\n" for each in solutions) + "Status: success",
        solution=solutions[0],
        status="success",
        more_solutions=True,
        answers=answers,
    )


@tool("read-only")
async def query_close(call: Call, name: Name = "") -> Reply:
    """Close the open query."""
    if name not in _open(call):
        return call.reply("No active session to close", status="no_active_session")
    await _close(call, name)
    return call.reply("Session closed", status="closed")


async def _close(call: Call, name: str) -> None:
    if cursor := _open(call).pop(name, None):
        await call.connection.link.call(queries.Close(DEFAULT, cursor))


TOOLS = query_start, query_startEngine, query_next, query_close
