"""What a knowledge base holds, and why."""

from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_named
from perdure.actors.core.operation import Operation, operation
from perdure.actors.kb.base import STATES, ForKb, KnowledgeBase
from perdure.actors.kb.records import Belief, Notation, Predicate, Program, References, Step
from perdure.actors.kb.terms import bindings_of
from perdure.persist import keys
from perdure.persist.values import records
from perdure.persist.values.records import NULL, Encoded


@operation("kb_list", "read-only", command="kb list")
class ListKnowledgeBases(Operation[list[str]]):
    """List the names of the knowledge bases that have been written to."""

    async def perform(self, system: JobContext) -> list[str]:
        return [name async for name, _ in read_named(system.backend, STATES, dict)]


@operation("kb_exists", "read-only", internal=True)
class Exists(ForKb[bool]):
    """Whether it has been written to. Any other name stands for an empty one."""

    kb: str

    async def apply(self, kb: KnowledgeBase) -> bool:
        return await kb.rows.get(STATES + keys.escape(kb.name)) is not None


@operation("kb_unknown_calls", "read-only", internal=True)
class ListUnknownCalls(ForKb[list[str]]):
    """The predicates that a goal names, and that have neither clauses nor a declaration."""

    kb: str
    goal: Program

    async def apply(self, kb: KnowledgeBase) -> list[str]:
        return list(await kb.ask("unknown_calls", self.goal, bindings_of(NULL)))


@operation("kb_explain", "read-only", command="kb explain")
class Explain(ForKb[list[Step]]):
    """The first proof of a goal, from the top down. It is empty if there is none."""

    kb: str
    goal: Program
    max_depth: int = 1000
    bindings: Encoded = NULL
    notation: Notation = "source"

    async def apply(self, kb: KnowledgeBase) -> list[Step]:
        request = (self.goal, bindings_of(self.bindings), self.max_depth, self.notation)
        return [Step(*step) for step in await kb.ask("explain", *request)]


@operation("kb_belief", "read-only")
class GetBelief(ForKb[Belief]):
    """The assumptions that justify a fact, and where it came from."""

    kb: str
    fact: Program
    bindings: Encoded = NULL

    async def apply(self, kb: KnowledgeBase) -> Belief:
        names, source = await kb.ask("belief", self.fact, bindings_of(self.bindings))
        return Belief("in" if names else "out", names, source or None)


@operation("kb_assumptions", "read-only")
class ListAssumptions(ForKb[dict[str, list[str]]]):
    """Each assumption, oldest first, with the facts that it justifies."""

    kb: str
    notation: Notation = "source"

    async def apply(self, kb: KnowledgeBase) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, fact in await kb.ask("assumptions", self.notation):
            found.setdefault(name, []).append(fact)
        return found


@operation("kb_violations", "read-only")
class ListViolations(ForKb[list[str]]):
    """Each X of integrity_violation(X), or with a `scope` of integrity_violation_<scope>(X)."""

    kb: str
    scope: str | None = None
    notation: Notation = "source"

    async def apply(self, kb: KnowledgeBase) -> list[str]:
        name = "integrity_violation" + (f"_{self.scope}" if self.scope else "")
        return list(await kb.ask("violations", name, self.notation))


@operation("kb_schema", "read-only", command="kb schema")
class GetSchema(ForKb[list[Predicate]]):
    """The predicates that have clauses, by name, each with up to `samples` of them."""

    kb: str
    samples: int = 0

    async def apply(self, kb: KnowledgeBase) -> list[Predicate]:
        return [Predicate(*fields) for fields in await kb.ask("schema", self.samples)]


@operation("kb_references", "read-only")
class FindReferences(ForKb[References]):
    """Where a predicate is used: by rules, meta-calls included, and by assumptions."""

    kb: str
    name: str
    arity: int | None = None

    async def apply(self, kb: KnowledgeBase) -> References:
        arity = "any" if self.arity is None else self.arity
        return records.structure(await kb.ask("references", self.name, arity), References)
