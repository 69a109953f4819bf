"""Knowledge bases: their clauses, queries, proofs and snapshots."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
from starlette.responses import PlainTextResponse, Response

from perdure.actors.kb.changes import Add, Load
from perdure.actors.kb.queries import Close, Query
from perdure.actors.kb.reasoning import (
    Exists,
    Explain,
    GetSchema,
    ListKnowledgeBases,
    ListUnknownCalls,
)
from perdure.actors.kb.records import Step
from perdure.actors.kb.snapshots import (
    DeleteSnapshot,
    Dump,
    ListClauses,
    ListSnapshots,
    RestoreSnapshot,
    SaveNewSnapshot,
)
from perdure.console.request import ASKED, ConsoleRequest, Handler, Handlers
from perdure.console.templating import counted
from perdure.console.urls import url
from perdure.http.guard import is_from_elsewhere
from perdure.links.wire import STATUS_OF
from perdure.persist.errors import Error, Invalid, PrologError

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


def _of_a_base(handler: Handler) -> Handler:
    """To the operations, a name that was never written to is an empty knowledge base."""

    async def handle(request: ConsoleRequest) -> Response:
        if await request.call(Exists(name := request["name"])):
            return await handler(request)
        similar = difflib.get_close_matches(name, await request.call(ListKnowledgeBases()))
        return request.show("no_kb", 404, name=name, similar=similar)

    return handle


async def loader(request: ConsoleRequest, problem: Error | None = None) -> Response:
    request.require("kb_add")
    status = STATUS_OF.get(type(problem), 500) if problem else 200
    name = request.form.get("kb", request.get("name") or "")
    return request.show("kb_load", status, name=name, form=request.form, problem=problem)


async def load(request: ConsoleRequest) -> Response:
    request.require("kb_add")
    name, text = request.field("kb").strip(), request.field("content").replace("\r\n", "\n")
    try:
        if not (name and text.strip()):
            raise Invalid("name a knowledge base, and give it some facts or rules")
        if file := request.form.get("file", "").strip():
            count = await request.call(Load(name, text, file))
        else:
            count = await request.call(Add(name, text, idempotency_key=request.once))
        if not await request.call(Exists(name)):
            raise Invalid("the text has no facts or rules")
    except Error as error:
        return await loader(request, error)
    return request.done(f"Loaded {counted(count, 'clause')}.", url("/kb", name=name))


async def clauses(request: ConsoleRequest) -> Response:
    found = await request.call(ListClauses(name := request["name"], request.number("after"), ASKED))
    return request.show("kb_clauses", name=name, paged=request.by_cursor(found, lambda row: row[0]))


async def _answers(request: ConsoleRequest, name: str, goal: str) -> list[dict[str, Any]]:
    """Each part runs the goal anew, so that no cursor waits for a browser that may not return."""
    found = await request.call(Query(name, goal, limit=request.offset + ASKED, notation="source"))
    if found.cursor is not None:
        await request.call(Close(name, found.cursor))
    return list(orjson.loads(found.answers))


async def _unknown(request: ConsoleRequest, name: str, goal: str) -> dict[str, list[str]]:
    """Such a predicate only fails, which reads as a plain no. Each comes with those like it."""
    if not (unknown := await request.call(ListUnknownCalls(name, goal))):
        return {}
    known = [f"{each.name}/{each.arity}" for each in await request.call(GetSchema(name))]
    return {each: difflib.get_close_matches(each, known) for each in unknown}


async def query(request: ConsoleRequest) -> Response:
    name, goal = request["name"], (request.get("goal") or "").strip()
    answers = proofs = problem = None
    steps: list[Step] = []
    unknown: dict[str, list[str]] = {}
    try:
        # A goal can keep Prolog busy, so a link from another site only fills in the box.
        if goal and not is_from_elsewhere(request.http.headers):
            unknown = await _unknown(request, name, goal)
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
        unknown=unknown,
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
    await request.call(SaveNewSnapshot(name, snapshot, request.once))
    return request.done(f"Saved the snapshot {snapshot}.", _snapshots_url(request))


async def ask_to_restore(request: ConsoleRequest) -> Response:
    question = f"Restore the snapshot {request['snapshot']}?"
    effect = f"It replaces every clause of {request['name']}. To keep those, save a snapshot first."
    return request.confirm(
        "kb_restore_snapshot", question, effect, "Restore", _snapshots_url(request)
    )


async def restore(request: ConsoleRequest) -> Response:
    await request.call(RestoreSnapshot(request["name"], request["snapshot"], request.once))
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
    ("GET", "/kb"): _of_a_base(clauses),
    ("GET", "/kb/load"): loader,
    ("POST", "/kb/load"): load,
    ("GET", "/kb/query"): _of_a_base(query),
    ("GET", "/kb/source"): _of_a_base(source),
    ("GET", "/kb/snapshots"): _of_a_base(snapshots),
    ("POST", "/kb/snapshots"): save,
    ("GET", "/kb/snapshots/restore"): ask_to_restore,
    ("POST", "/kb/snapshots/restore"): restore,
    ("GET", "/kb/snapshots/delete"): ask_to_delete,
    ("POST", "/kb/snapshots/delete"): delete,
}
