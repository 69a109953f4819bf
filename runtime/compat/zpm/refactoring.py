"""The tools that find and rename a predicate, across memories."""

from dataclasses import asdict, replace
from typing import Annotated, Any

from perdure.actors.kb.changes import Rename
from perdure.actors.kb.reasoning import FindReferences
from perdure.actors.kb.records import DEFAULT
from perdure.compat.zpm.declare import PLAIN, About, MemoryName, tool
from perdure.compat.zpm.memories import Memories
from perdure.compat.zpm.replies import INVALID_ARGUMENTS, Refusal, compact, refusing
from perdure.persist.errors import Error

Arity = Annotated[int | None, About("Its number of arguments. Any, if left out.")]

_ALL = "__all__"
_RENAME_REFUSALS = {
    "same_name": "old_functor and new_functor are identical: self-rename is a no-op",
    "ambiguous_arity": "old_functor exists with multiple arities; specify arity explicitly",
    "collision": "new_functor already has clauses in target memory: rename would cause collision",
    "builtin_old": "old_functor is an ISO standard operator and cannot be renamed",
    "builtin_new": "new_functor is an ISO standard operator and cannot be used as a rename target",
}


def _check_arity(arity: int | None) -> None:
    if arity is not None and arity < 0:
        raise Refusal(INVALID_ARGUMENTS)


@tool("read-only")
async def find_predicate_references(
    memories: Memories,
    *,
    functor: Annotated[str, About("The predicate's name.", PLAIN)],
    arity: Arity = None,
    memory: Annotated[str, About("A mounted memory, or __all__ for every one.")] = "",
    include_cross_memory_refs: Annotated[bool, About("Also list calls with a prefix.")] = True,
) -> str:
    """Find the rules that call a predicate, its facts, and the assumptions that justify them."""
    _check_arity(arity)
    memory, mounted = memory or DEFAULT, await memories.mounted()
    searched = list(mounted) if memory == _ALL else [memory]
    facts, rules, assumed, crossing = 0, [], [], []
    for name in dict.fromkeys([*searched, *(mounted if include_cross_memory_refs else ())]):
        async with memories.open(name) as kb:
            found = await kb.link.call(FindReferences(name, functor, arity))
        if name in searched:
            facts += found.facts
            assumed += [{"assumption": a, "fact": f, "memory": name} for a, f in found.assumed]
        for caller in found.callers:
            rule = {"head": caller.head, "body": caller.body, "memory": name}
            if not caller.qualifier:
                rules += [rule] if name in searched else []
            elif include_cross_memory_refs and (name in searched or caller.qualifier in searched):
                crossing.append(rule | {"qualifier": caller.qualifier})
    return compact(
        {
            "target": functor if arity is None else f"{functor}/{arity}",
            "memory": memory,
            "rules": rules,
            "direct_facts_count": facts,
            "facts_referenced_in_assumptions": assumed,
            "cross_memory_refs": crossing,
        }
    )


@tool("member")
async def rename_predicate(
    memories: Memories,
    *,
    old_functor: Annotated[str, About("The predicate's name.", PLAIN)],
    new_functor: Annotated[str, About("Its new name.", PLAIN)],
    arity: Arity = None,
    memory: MemoryName = "",
    dry_run: Annotated[bool, About("Only report what would change.")] = False,
    propagate_cross_memory_refs: Annotated[
        bool, About("Also rewrite the calls `memory:old(…)` in writable memories.")
    ] = False,
) -> str:
    """Rename a predicate in its clauses, callers and assumptions, all or nothing in each memory."""
    _check_arity(arity)
    async with memories.open(memory, writes=not dry_run) as kb:
        rename = Rename(kb.name, old_functor, new_functor, arity, dry_run=dry_run)
        with refusing(**_RENAME_REFUSALS):
            renamed = await kb.link.call(rename)
    arity = renamed.arity if arity is None else arity
    qualified = replace(rename, arity=arity, qualifier=kb.name)
    return compact(
        {
            "old_functor": old_functor,
            "new_functor": new_functor,
            "memory": kb.name,
            **({} if arity is None else {"arity": arity}),
            "dry_run": dry_run,
            "renamed_facts": renamed.facts,
            "renamed_rules": renamed.rules,
            "preserved_assumptions": renamed.assumptions,
            "rewritten_rule_bodies": [asdict(rewrite) for rewrite in renamed.rewritten],
            "affected_rule_ids": [rewrite.head for rewrite in renamed.rewritten],
            **await _rename_calls(memories, qualified, propagate=propagate_cross_memory_refs),
        }
    )


async def _rename_calls(memories: Memories, rename: Rename, *, propagate: bool) -> dict[str, Any]:
    """The rename itself is done by now, so a memory that fails here is only a warning."""
    rewritten, read_only, warnings = [], [], []
    for name, mount in (await memories.mounted()).items():
        dry_run = rename.dry_run or not propagate or mount.mode == "ro"
        try:
            async with memories.open(name, writes=not dry_run) as kb:
                found = await kb.link.call(replace(rename, kb=name, dry_run=dry_run))
        except (Error, Refusal) as error:
            warnings.append({"memory": name, "refs": 0, "reason": str(error)})
            continue
        if found.rewritten and not propagate:
            reason = "its calls keep the old name, since propagate_cross_memory_refs is false"
            warnings.append({"memory": name, "refs": len(found.rewritten), "reason": reason})
        elif found.rewritten and mount.mode == "ro":
            read_only.append(name)
        elif found.rewritten:
            rewritten.append(name)
    impact = {"rewritten": rewritten}
    return {"cross_memory_impact": impact, "warnings": warnings, "skipped_readonly": read_only}


TOOLS = (find_predicate_references, rename_predicate)
