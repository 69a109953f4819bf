"""The tools that describe what a knowledge base holds."""

import datetime as dt
import re
from typing import Annotated, Any

from perdure.actors.kb.reasoning import GetSchema, ListAssumptions
from perdure.actors.kb.records import Predicate
from perdure.actors.kb.snapshots import ListSnapshots, ReadLog
from perdure.admin.status import GetStatus
from perdure.compat.zpm.declare import PLAIN, About, MemoryName, tool
from perdure.compat.zpm.memories import Memories, Memory
from perdure.compat.zpm.replies import compact

_SAMPLES_MAX = 50
_OVERVIEW_BYTES_MAX = 64 * 1024


async def _predicates(kb: Memory, samples: int = 0) -> list[Predicate]:
    predicates = await kb.link.call(GetSchema(kb.name, samples))
    return [predicate for predicate in predicates if re.fullmatch(PLAIN, predicate.name)]


def _kind(predicate: Predicate) -> str:
    return "fact" if not predicate.rules else "both" if predicate.facts else "rule"


@tool("read-only")
async def get_knowledge_schema(memories: Memories) -> str:
    """List the predicates, each with its arity, its type and the number of its clauses."""
    async with memories.open() as kb:
        predicates = [
            {"name": p.name, "arity": p.arity, "type": _kind(p), "count": p.facts + p.rules}
            for p in await _predicates(kb)
        ]
    return compact({"predicates": predicates, "total": len(predicates)})


@tool("read-only")
async def get_kb_overview(
    memories: Memories,
    *,
    sample_size: Annotated[int, About("How many clauses of each predicate to show, to 50.")] = 2,
    memory: MemoryName = "",
) -> str:
    """Describe the predicates with samples, the assumptions, the snapshots and the mounts."""
    asked = size = max(0, min(sample_size, _SAMPLES_MAX))
    async with memories.open(memory) as kb:
        predicates, rest = await _predicates(kb, size), await _beside_predicates(memories, kb)
    while True:
        shown = [
            {"functor": p.name, "arity": p.arity, "kind": _kind(p), "count": p.facts + p.rules}
            | {"samples": p.samples[:size]}
            for p in predicates
        ]
        text = compact({"predicates": shown, **rest, "truncated": size < asked})
        if size == 0 or len(text.encode()) <= _OVERVIEW_BYTES_MAX:
            return text
        size //= 2


async def _beside_predicates(memories: Memories, kb: Memory) -> dict[str, Any]:
    names = list(await kb.link.call(ListAssumptions(kb.name)))
    snapshots = await kb.link.call(ListSnapshots(kb.name))
    latest = snapshots[-1] if snapshots else None
    log, status = await kb.link.call(ReadLog(kb.name)), await kb.link.call(GetStatus())
    mounts = (await memories.mounted()).values()
    return {
        "assumptions": {"count": len(names), "names": names},
        "snapshots": {
            "count": len(snapshots),
            "latest": latest and latest.name,
            "latest_at": latest and f"{dt.datetime.fromtimestamp(latest.saved_at, dt.UTC):%FT%TZ}",
        },
        "persistence": {
            "wal_pending": sum(line not in ("%% BEGIN", "%% END") for line in log),
            "healthy": status.durable and status.health == "ok",
        },
        "mounts": {
            "available": True,
            "count": len(mounts),
            "items": [{"name": m.name, "scope": m.scope, "mode": m.mode} for m in mounts],
        },
    }


TOOLS = (get_knowledge_schema, get_kb_overview)
