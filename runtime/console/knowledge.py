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
from perdure.console.request import ASKED, Handlers, Visit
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


async def bases(visit: Visit) -> Response:
    return visit.show("kbs", paged=visit.part_of(await visit.call(ListKnowledgeBases())))


async def clauses(visit: Visit) -> Response:
    found = await visit.call(ListClauses(name := visit["name"], visit.number("after"), ASKED))
    return visit.show("kb_clauses", name=name, paged=visit.by_cursor(found, lambda row: row[0]))


async def _answers(visit: Visit, name: str, goal: str) -> list[dict[str, Any]]:
    """Each part runs the goal anew, so that no cursor waits for a browser that may not return."""
    found = await visit.call(Query(name, goal, limit=visit.offset + ASKED, notation="source"))
    if found.cursor is not None:
        await visit.call(Close(name, found.cursor))
    return list(orjson.loads(found.answers))


async def query(visit: Visit) -> Response:
    name, goal = visit["name"], (visit.get("goal") or "").strip()
    answers = proofs = problem = None
    steps: list[Step] = []
    try:
        # A goal can keep Prolog busy, so a link from another site only fills in the box.
        if goal and not is_from_elsewhere(visit.request.headers):
            if visit.get("explain") is None:
                answers = visit.part_of(await _answers(visit, name, goal))
            else:
                steps = await visit.call(Explain(name, goal, PROOF_DEPTH_MAX))
                proofs = _as_trees(steps[:PROOF_STEPS_MAX])
    except PrologError as error:
        problem = str(error)
    return visit.show(
        "kb_query",
        422 if problem else 200,
        name=name,
        goal=goal,
        answers=answers,
        proofs=proofs,
        steps_left_out=max(0, len(steps) - PROOF_STEPS_MAX),
        problem=problem,
    )


async def source(visit: Visit) -> Response:
    return PlainTextResponse(await visit.call(Dump(visit["name"], visit.get("snapshot"))))


def _snapshots_url(visit: Visit) -> str:
    return url("/kb/snapshots", name=visit["name"])


async def snapshots(visit: Visit) -> Response:
    found = await visit.call(ListSnapshots(visit["name"]))
    return visit.show("kb_snapshots", name=visit["name"], paged=visit.part_of(found[::-1]))


async def save(visit: Visit) -> Response:
    name, snapshot = visit["name"], visit.field("snapshot").strip()
    if not snapshot or any(snapshot == s.name for s in await visit.call(ListSnapshots(name))):
        raise Invalid("a snapshot needs a name that no other has")
    await visit.call(SaveSnapshot(name, snapshot))
    return visit.done(f"Saved the snapshot {snapshot}.", _snapshots_url(visit))


async def ask_to_restore(visit: Visit) -> Response:
    question = f"Restore the snapshot {visit['snapshot']}?"
    effect = f"It replaces every clause of {visit['name']}. To keep those, save a snapshot first."
    return visit.confirm("kb_restore_snapshot", question, effect, "Restore", _snapshots_url(visit))


async def restore(visit: Visit) -> Response:
    await visit.call(RestoreSnapshot(visit["name"], visit["snapshot"]))
    return visit.done(f"Restored the snapshot {visit['snapshot']}.", url("/kb", name=visit["name"]))


async def ask_to_delete(visit: Visit) -> Response:
    question = f"Delete the snapshot {visit['snapshot']}?"
    effect = f"The present clauses of {visit['name']} stay as they are."
    return visit.confirm("kb_delete_snapshot", question, effect, "Delete", _snapshots_url(visit))


async def delete(visit: Visit) -> Response:
    await visit.call(DeleteSnapshot(visit["name"], visit["snapshot"]))
    return visit.done(f"Deleted the snapshot {visit['snapshot']}.", _snapshots_url(visit))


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
