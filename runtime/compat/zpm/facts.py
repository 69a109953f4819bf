"""The tools that add and remove clauses."""

from typing import Annotated

from perdure.actors.kb.changes import Check
from perdure.actors.kb.records import Edit
from perdure.compat.zpm.declare import About, MemoryName, tool
from perdure.compat.zpm.memories import Memories
from perdure.compat.zpm.replies import refusing, require

Fact = Annotated[str, About("A Prolog fact, such as parent(tom, bob).")]


@tool("member", additive=True)
async def remember_fact(memories: Memories, *, fact: Fact, memory: MemoryName = "") -> str:
    """Add a fact to the knowledge base, after those that it has."""
    require(fact, "Fact must not be empty")
    async with memories.open(memory, writes=True) as kb:
        with refusing(f"Failed to assert: {fact}"):
            await kb.change(Edit("add", fact, "interactive", shape="clause"))
    return f"Asserted: {fact}"


@tool("member", additive=True)
async def define_rule(
    memories: Memories,
    *,
    head: Annotated[str, About("What the rule concludes, such as grandparent(X, Z).")],
    body: Annotated[str, About("Its conditions, such as parent(X, Y), parent(Y, Z).")],
    memory: MemoryName = "",
) -> str:
    """Add the rule `head :- body` to the knowledge base."""
    require(head, "Head must not be empty")
    require(body, "Body must not be empty")
    # The head must be a whole term by itself, and a comment in it must end before the body.
    alone = head.rstrip().removesuffix(".") + "\n" * ("%" in head)
    async with memories.open(memory, writes=True) as kb:
        with refusing(f"Failed to assert: {head} :- {body}"):
            await kb.link.call(Check(kb.name, [Edit("add", alone, shape="fact")]))
            await kb.change(Edit("add", f"{alone} :- {body}", shape="clause"))
    return f"Asserted: {head} :- {body}"


@tool("member")
async def forget_fact(memories: Memories, *, fact: Fact, memory: MemoryName = "") -> str:
    """Remove the first clause that unifies with a fact."""
    require(fact, "Fact must not be empty")
    unmatched = f"No matching clause for: {fact}"
    async with memories.open(memory, writes=True) as kb:
        with refusing(no_match=unmatched):
            await kb.change(Edit("remove", fact, shape="clause", required=True))
    return f"Retracted: {fact}"


@tool("member")
async def clear_context(
    memories: Memories,
    *,
    category: Annotated[str, About("A head pattern, such as task(_, _). A bare name has arity 0.")],
    memory: MemoryName = "",
) -> str:
    """Remove every clause whose head unifies with a pattern."""
    require(category, "Category must not be empty")
    async with memories.open(memory, writes=True) as kb:
        await kb.change(Edit("remove_all", category, shape="clause"))
    return f"Cleared: {category}"


@tool("member")
async def update_fact(
    memories: Memories,
    *,
    old_fact: Annotated[str, About("The fact to remove. It may have variables.")],
    new_fact: Annotated[str, About("The fact to add.")],
    memory: MemoryName = "",
) -> str:
    """Replace the first clause that unifies with old_fact by new_fact, all or nothing."""
    removal = Edit("remove", old_fact, shape="clause", required=True)
    async with memories.open(memory, writes=True) as kb:
        # First by itself, so that a wrong shape below can only be the new fact's.
        await kb.link.call(Check(kb.name, [removal]))
        with refusing(
            no_match=f"No matching clause for: {old_fact}",
            wrong_shape="new_fact must not contain rule syntax",
        ):
            await kb.change(removal, Edit("add", new_fact, shape="fact"))
    return f"Updated: {new_fact}"


@tool("member")
async def upsert_fact(memories: Memories, *, fact: Fact, memory: MemoryName = "") -> str:
    """Add a fact in place of all clauses with its name, arity and first argument."""
    async with memories.open(memory, writes=True) as kb:
        with refusing(wrong_shape="fact must not contain rule syntax"):
            await kb.change(Edit("upsert", fact))
    return f"Upserted: {fact}"


TOOLS = (remember_fact, define_rule, forget_fact, clear_context, update_fact, upsert_fact)
