"""Knowledge bases: their clauses, queries, proofs and snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
from starlette.responses import PlainTextResponse, Response

from perdure.actors.kb.queries import Close, Query
from perdure.actors.kb.reasoning import Explain, ListKnowledgeBases
from perdure.actors.kb.records import Step
from perdure.actors.kb.snapshots import (
    DeleteSnapshot,
    Dump,
    ListClauses,
    ListSnapshots,
    RestoreSnapshot,
    SaveSnapshot,
)
from perdure.console.request import ASKED, ConsoleRequest, Handlers
from perdure.console.urls import url
from perdure.http.guard import is_from_elsewhere
from perdure.persist.errors import Invalid, PrologError

PROOF_DEPTH_MAX = 40
PROOF_STEPS_MAX = 2000


@dataclass(frozen=True)
class _Proof:
    step: Step
    reasons: list["_Proof"] = field(default_factory=list)


def _as_trees(steps: Sequence[Step]) -> list[_Proof]:
    top = _Proof(Step(-1, ""))
    above = [top]
    for each in steps:
        while above[-1].step.depth >= each.depth:
            above.pop()
        above[-1].reasons.append(proof := _Proof(each))
        above.append(proof)
    return top.reasons


async def bases(request: ConsoleRequest) -> Response:
    return request.show("kbs", paged=request.part_of(await request.call(ListKnowledgeBases())))


async def clauses(request: ConsoleRequest) -> Response:
    found = await request.call(ListClauses(name := request["name"], request.number("after"), ASKED))
    return request.show("kb_clauses", name=name, paged=request.by_cursor(found, lambda row: row[0]))


async def _answers(request: ConsoleRequest, name: str, goal: str) -> list[dict[str, Any]]:
    """Each part runs the goal anew, so that no cursor waits for a browser that may not return."""
    found = await request.call(Query(name, goal, limit=request.offset + ASKED, notation="source"))
    if found.cursor is not None:
        await request.call(Close(name, found.cursor))
    return list(orjson.loads(found.answers))


async def query(request: ConsoleRequest) -> Response:
    name, goal = request["name"], (request.get("goal") or "").strip()
    answers = proofs = problem = None
    steps: list[Step] = []
    try:
        # A goal can keep Prolog busy, so a link from another site only fills in the box.
        if goal and not is_from_elsewhere(request.http.headers):
            if request.get("explain") is None:
                answers = request.part_of(await _answers(request, name, goal))
            else:
                steps = await request.call(Explain(name, goal, PROOF_DEPTH_MAX))
                proofs = _as_trees(steps[:PROOF_STEPS_MAX])
    except PrologError as error:
        problem = str(error)
    return request.show(
        "kb_query",
        422 if problem else 200,
        name=name,
        goal=goal,
        answers=answers,
        proofs=proofs,
        steps_left_out=max(0, len(steps) - PROOF_STEPS_MAX),
        problem=problem,
    )


async def source(request: ConsoleRequest) -> Response:
    return PlainTextResponse(await request.call(Dump(request["name"], request.get("snapshot"))))


def _snapshots_url(request: ConsoleRequest) -> str:
    return url("/kb/snapshots", name=request["name"])


async def snapshots(request: ConsoleRequest) -> Response:
    found = await request.call(ListSnapshots(request["name"]))
    return request.show("kb_snapshots", name=request["name"], paged=request.part_of(found[::-1]))


async def save(request: ConsoleRequest) -> Response:
    name, snapshot = request["name"], request.field("snapshot").strip()
    if not snapshot or any(snapshot == s.name for s in await request.call(ListSnapshots(name))):
        raise Invalid("a snapshot needs a name that no other has")
    await request.call(SaveSnapshot(name, snapshot))
    return request.done(f"Saved the snapshot {snapshot}.", _snapshots_url(request))


async def ask_to_restore(request: ConsoleRequest) -> Response:
    question = f"Restore the snapshot {request['snapshot']}?"
    effect = f"It replaces every clause of {request['name']}. To keep those, save a snapshot first."
    return request.confirm(
        "kb_restore_snapshot", question, effect, "Restore", _snapshots_url(request)
    )


async def restore(request: ConsoleRequest) -> Response:
    await request.call(RestoreSnapshot(request["name"], request["snapshot"]))
    return request.done(
        f"Restored the snapshot {request['snapshot']}.", url("/kb", name=request["name"])
    )


async def ask_to_delete(request: ConsoleRequest) -> Response:
    question = f"Delete the snapshot {request['snapshot']}?"
    effect = f"The present clauses of {request['name']} stay as they are."
    return request.confirm(
        "kb_delete_snapshot", question, effect, "Delete", _snapshots_url(request)
    )


async def delete(request: ConsoleRequest) -> Response:
    await request.call(DeleteSnapshot(request["name"], request["snapshot"]))
    return request.done(f"Deleted the snapshot {request['snapshot']}.", _snapshots_url(request))


HANDLERS: Handlers = {
    ("GET", "/kbs"): bases,
    ("GET", "/kb"): clauses,
    ("GET", "/kb/query"): query,
    ("GET", "/kb/source"): source,
    ("GET", "/kb/snapshots"): snapshots,
    ("POST", "/kb/snapshots"): save,
    ("GET", "/kb/snapshots/restore"): ask_to_restore,
    ("POST", "/kb/snapshots/restore"): restore,
    ("GET", "/kb/snapshots/delete"): ask_to_delete,
    ("POST", "/kb/snapshots/delete"): delete,
}
