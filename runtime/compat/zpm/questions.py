"""The tools that run goals."""

import math
import re
from typing import Annotated, Any

from perdure.actors.core.checks import NUMBER_MAX
from perdure.actors.kb.queries import Query
from perdure.actors.kb.reasoning import Explain, ListViolations
from perdure.actors.kb.records import Step
from perdure.compat.zpm.declare import About, MemoryName, tool
from perdure.compat.zpm.memories import Memories
from perdure.compat.zpm.replies import INVALID_ARGUMENTS, Refusal, compact, require
from perdure.persist.errors import PrologError, TooLarge
from perdure.persist.values.codec import decode, encode

_DEPTH = 1000


@tool("read-only")
async def query_logic(
    memories: Memories,
    *,
    goal: Annotated[str, About("A Prolog goal, such as parent(tom, X).")],
    memory: MemoryName = "",
) -> list[str]:
    """Run a goal, and give a JSON object of bindings for each solution. It changes nothing."""
    require(goal, "Goal must not be empty")
    goal, memory = await memories.route(goal, memory)
    async with memories.open(memory) as kb:
        try:
            answers = decode((await kb.link.call(Query(kb.name, goal))).answers)
        except (PrologError, TooLarge) as error:
            # zpm's scripts expect a success for a goal that does not parse.
            if isinstance(error, PrologError) and error.kind == "syntax_error":
                return ["[]", str(error)]
            raise Refusal("Query execution failed", str(error)) from error
    constraints: list[list[str]] = [[] for _ in answers]
    text = compact(
        [
            {name: _shown(value, left) for name, value in answer.items()}
            for answer, left in zip(answers, constraints, strict=True)
        ]
    )
    return (
        [text, f"Constraints, by solution: {compact(constraints)}"] if any(constraints) else [text]
    )


def _shown(value: Any, constraints: list[str]) -> Any:
    """A value in zpm's form. That has no place for constraints, so they are gathered."""
    match value:
        case list():
            return [_shown(item, constraints) for item in value]
        case {"functor": functor, "args": args}:
            return {"functor": functor, "args": _shown(args, constraints)}
        case {"variable": name, "constraints": goals}:
            constraints += [goal for goal in goals if goal not in constraints]
            return name if name.startswith("_") else f"_{name}"
        case float() if not math.isfinite(value):
            return str(value)
    return value


@tool("read-only")
async def trace_dependency(
    memories: Memories,
    *,
    start_node: Annotated[str, About("An atom that needs no quotes.")],
    memory: MemoryName = "",
) -> str:
    """List each X of path(X, start_node). You define path/2."""
    require(start_node, "start_node must not be empty")
    if not re.fullmatch("[a-z_][A-Za-z0-9_]*", start_node):
        raise Refusal("start_node must be a valid Prolog atom")
    async with memories.open(memory) as kb:
        found = await kb.link.call(Query(kb.name, "path(X, Start)", encode({"Start": start_node})))
    nodes = (answer["X"] for answer in decode(found.answers))
    return compact([str(node) for node in nodes if isinstance(node, str | int | float)])


@tool("read-only")
async def verify_consistency(
    memories: Memories,
    *,
    scope: Annotated[str, About("Ask integrity_violation_<scope>(X) instead.")] = "",
    memory: MemoryName = "",
) -> str:
    """List each X of integrity_violation(X). You define its rules."""
    async with memories.open(memory) as kb:
        return compact({"violations": await kb.link.call(ListViolations(kb.name, scope, "bare"))})


@tool("read-only")
async def explain_why(
    memories: Memories,
    *,
    fact: Annotated[str, About("The goal to prove.")],
    max_depth: Annotated[int, About("Where the tree is cut. The root is at 0.")] = _DEPTH,
    memory: MemoryName = "",
) -> str:
    """Give the first proof of a goal, as a tree."""
    require(fact, INVALID_ARGUMENTS)
    depth = _DEPTH if max_depth < 0 else min(max_depth, NUMBER_MAX)
    goal, memory = await memories.route(fact, memory)
    async with memories.open(memory) as kb:
        steps = await kb.link.call(Explain(kb.name, goal, depth, notation="prefix"))
    if not steps:
        return compact({"goal": fact, "proven": False, "children": []})
    return _tree([Step(0, fact), *steps[1:]], depth)


def _tree(steps: list[Step], max_depth: int) -> str:
    """Written without recursion, since a proof can be deeper than Python's stack."""
    parts = []
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        parts.append(f'{{"goal":{compact(step.goal)},"proven":true,"children":')
        next_depth = following.depth if following else 0
        if next_depth > step.depth:
            parts.append("[")
        else:
            parts.append('"truncated"}' if step.depth >= max_depth else "[]}")
            parts.append("]}" * (step.depth - next_depth) + ("," if following else ""))
    return "".join(parts)


TOOLS = (query_logic, trace_dependency, verify_consistency, explain_why)
