"""The tools of truth maintenance."""

from typing import Annotated

from perdure.actors.kb.reasoning import GetBelief, ListAssumptions
from perdure.actors.kb.records import Edit
from perdure.compat.zpm.declare import PLAIN, About, MemoryName, tool
from perdure.compat.zpm.facts import Fact
from perdure.compat.zpm.memories import Memories
from perdure.compat.zpm.replies import INVALID_ARGUMENTS, compact, refusing, require

Assumption = Annotated[str, About("The name of an assumption.", PLAIN)]


@tool("member", additive=True)
async def assume_fact(
    memories: Memories, *, fact: Fact, assumption: Assumption, memory: MemoryName = ""
) -> str:
    """Hold a fact for as long as one of its assumptions stands."""
    require(fact, "assume_fact: fact must not be empty")
    async with memories.open(memory, writes=True) as kb:
        with refusing(
            f"assume_fact: failed to assert fact: {fact}",
            wrong_shape="assume_fact: fact must not contain rule syntax",
        ):
            await kb.change(Edit("assume", fact, assumption))
    return f"Assumed: {fact} under assumption '{assumption}'"


@tool("member")
async def retract_assumption(
    memories: Memories, *, assumption: Assumption, memory: MemoryName = ""
) -> str:
    """End an assumption, and remove the facts that nothing else supports."""
    async with memories.open(memory, writes=True) as kb:
        with refusing(no_match=f"Unknown assumption '{assumption}'"):
            edited = await kb.change(Edit("withdraw", name=assumption, required=True))
    return f"Retracted assumption '{assumption}': {edited.facts} fact(s) removed"


@tool("member")
async def retract_assumptions(
    memories: Memories,
    *,
    pattern: Annotated[str, About("A name, with * and ? as wildcards.", "[a-z*?][A-Za-z0-9_*?]*")],
    memory: MemoryName = "",
) -> str:
    """End every assumption whose whole name matches a pattern."""
    async with memories.open(memory, writes=True) as kb:
        edited = await kb.change(Edit("withdraw", name=pattern, pattern=True))
    return f"Retracted pattern '{pattern}': {edited.count} assumption(s) removed"


@tool("read-only")
async def get_belief_status(memories: Memories, *, fact: Fact, memory: MemoryName = "") -> str:
    """Say which assumptions justify a fact, and where it came from. With any, it is "in"."""
    require(fact, INVALID_ARGUMENTS)
    async with memories.open(memory) as kb:
        belief = await kb.link.call(GetBelief(kb.name, fact))
    source = belief.source or "unknown"
    return compact(
        {"status": belief.status, "justifications": belief.justifications, "source": source}
    )


@tool("read-only")
async def get_justification(
    memories: Memories, *, assumption: Assumption, memory: MemoryName = ""
) -> str:
    """List the facts that an assumption justifies."""
    async with memories.open(memory) as kb:
        return compact((await kb.link.call(ListAssumptions(kb.name, "prefix"))).get(assumption, []))


@tool("read-only")
async def list_assumptions(memories: Memories, *, memory: MemoryName = "") -> str:
    """List the assumptions, oldest first."""
    async with memories.open(memory) as kb:
        return compact(list(await kb.link.call(ListAssumptions(kb.name))))


TOOLS = (
    *(assume_fact, retract_assumption, retract_assumptions),
    *(get_belief_status, get_justification, list_assumptions),
)
