"""Changing a knowledge base. Prolog checks a change and says which rows it comes to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from perdure.actors.core.operation import letter, operation
from perdure.actors.kb import history
from perdure.actors.kb.base import ForKb, KnowledgeBase
from perdure.actors.kb.records import Edit, Edited, Program, Renamed
from perdure.actors.kb.terms import bindings_of
from perdure.persist.errors import Invalid
from perdure.persist.values import records
from perdure.persist.values.records import NULL, Encoded


def _request(edits: Sequence[Edit]) -> list[Any]:
    for edit in edits:
        if edit.action in ("load", "assume", "withdraw") and not edit.name:
            raise Invalid(f"the action {edit.action} needs a name")
    return [
        [e.action, e.text, e.name or "", bindings_of(e.bindings), e.shape, e.required, e.pattern]
        for e in edits
    ]


async def change(kb: KnowledgeBase, *edits: Edit, skip_errors: bool = False) -> list[Edited]:
    state, request = kb.state, ("change", kb.state.next_number, _request(edits), skip_errors)
    async with kb.process(reads=False) as process:
        results, updates, state.next_number = await process.run(*request)
    if updates:
        # Whatever fails from here on leaves the process ahead of the store, and so stale.
        process.version = state.version + 1
        entries: list[history.Entry] = []
        # Each is of rows that follow one another.
        for verb, first, texts, file in updates:
            rows = [[text, file] for text in texts] if file else texts
            kb.write(enumerate([None] if verb == "retract" else rows, first))
            entries += [(verb, text) for text in texts[-history.ENTRIES_MAX :]]
        await kb.record(entries)
    return [Edited(*result) for result in results]


async def _count(kb: KnowledgeBase, edit: Edit) -> int:
    return (await change(kb, edit))[0].count


@operation("kb_add", "member", command="kb add")
class Add(ForKb[int]):
    """Add a clause or a program, all or nothing. Returns how many clauses it had."""

    kb: str
    text: Program
    source: str | None = None
    bindings: Encoded = NULL
    idempotency_key: str | None = None

    async def apply(self, kb: KnowledgeBase) -> int:
        return await _count(kb, Edit("add", self.text, self.source, self.bindings))


@operation("kb_load", "member")
class Load(ForKb[int]):
    """Add a file's text, in place of the clauses that came from that `file` before."""

    kb: str
    text: Program
    file: str

    async def apply(self, kb: KnowledgeBase) -> int:
        return await _count(kb, Edit("load", self.text, self.file))


@operation("kb_remove", "member", command="kb remove")
class Remove(ForKb[int]):
    """Remove the first clause that unifies, or `all` whose head does. Returns how many."""

    kb: str
    text: Program
    all: bool = False
    bindings: Encoded = NULL
    idempotency_key: str | None = None

    async def apply(self, kb: KnowledgeBase) -> int:
        edit = Edit("remove", self.text, None, self.bindings)
        return await _count(kb, replace(edit, action="remove_all") if self.all else edit)


@operation("kb_change", "member")
class Change(ForKb[list[Edited]]):
    """Make several edits as one change. With `skip_errors`, one that fails is only reported."""

    kb: str
    edits: Sequence[Edit]
    skip_errors: bool = False
    idempotency_key: str | None = None

    async def apply(self, kb: KnowledgeBase) -> list[Edited]:
        return await change(kb, *self.edits, skip_errors=self.skip_errors)


@operation("kb_check", "read-only")
class Check(ForKb[bool]):
    """Check that edits parse and are allowed. Returns whether the last declares anything."""

    kb: str
    edits: Sequence[Edit]

    async def apply(self, kb: KnowledgeBase) -> bool:
        return bool(await kb.ask("check", _request(self.edits)))


@letter("change_kb")
class ChangeByTurn(ForKb[None]):
    kb: str
    edits: Sequence[Edit]

    async def apply(self, kb: KnowledgeBase) -> None:
        await change(kb, *self.edits)


@operation("kb_rename", "member")
class Rename(ForKb[Renamed]):
    """Rename a predicate in its clauses, its callers, its assumptions and its declarations.

    With a `qualifier`, only calls of the form `qualifier:old(…)` are rewritten.
    """

    kb: str
    old: str
    new: str
    arity: int | None = None
    qualifier: str | None = None
    dry_run: bool = False
    idempotency_key: str | None = None

    async def apply(self, kb: KnowledgeBase) -> Renamed:
        arity = "any" if self.arity is None else self.arity
        request = ("rename", self.old, self.new, arity, self.qualifier or "")
        report, updates = await kb.ask(*request, reads=False)
        if updates and not self.dry_run:
            # Prolog cannot replace a clause in its place, so the process is left to go stale.
            kb.write((n, [new, file] if file else new) for n, _, new, file in updates)
            pairs = ((("retract", old), ("assert", new)) for _, old, new, _ in updates)
            await kb.record([entry for pair in pairs for entry in pair])
        return records.structure(report, Renamed)
