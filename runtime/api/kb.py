"""The handle of one knowledge base."""

import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import anyio

from perdure.actors.kb import changes, queries, reasoning, snapshots
from perdure.actors.kb.records import PROGRAM_CHARS_MAX, Belief, Edit, Edited, Predicate
from perdure.links.link import BlockingLink, Link
from perdure.persist.errors import Invalid, NotFound, TooLarge
from perdure.persist.values.codec import encode
from perdure.persist.values.records import NULL, Encoded
from perdure.terms import Proof, answers_of, proof_of

Bindings = Mapping[str, Any] | None


def encode_bindings(bindings: Bindings) -> Encoded:
    return encode(dict(bindings)) if bindings else NULL


def read_program(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(PROGRAM_CHARS_MAX + 1)
    except FileNotFoundError:
        raise NotFound(f"there is no file {path}") from None
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > PROGRAM_CHARS_MAX:
        raise TooLarge(f"{path} is over the limit of {PROGRAM_CHARS_MAX:,} characters; split it")
    if "\0" in text:
        raise Invalid(f"{path} is not UTF-8 text, since it has zero bytes; save it as UTF-8")
    # The first line of a script is for the shell.
    return "%" + text if text.startswith("#!") else text


class KnowledgeBase:
    """Get one from `Runtime.kb`. Each change is all or nothing, and returns once it is synced.

    `bindings` gives values to variables of the text, so that none need be pasted into it.
    """

    def __init__(self, link: Link, name: str) -> None:
        self._link = link
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<perdure.KnowledgeBase {self._name!r}>"

    async def add(
        self,
        text: str,
        bindings: Bindings = None,
        *,
        source: str | None = None,
        idempotency_key: str | None = None,
    ) -> int:
        """Add one clause or a program, and return the number of its clauses."""
        return await self._link.call(
            changes.Add(self._name, text, source, encode_bindings(bindings), idempotency_key)
        )

    async def load(self, path: str | os.PathLike[str]) -> int:
        """Add a file's program, in place of the clauses that came from that file before."""
        file = Path(os.path.realpath(os.path.expanduser(path)))
        if isinstance(self._link, BlockingLink):
            text = read_program(file)
        else:
            text = await anyio.to_thread.run_sync(read_program, file)
        return await self._link.call(changes.Load(self._name, text, str(file)))

    async def remove(
        self,
        text: str,
        bindings: Bindings = None,
        *,
        all: bool = False,
        idempotency_key: str | None = None,
    ) -> int:
        """Remove the first clause that unifies, or `all` whose head does. Returns how many."""
        return await self._link.call(
            changes.Remove(self._name, text, all, encode_bindings(bindings), idempotency_key)
        )

    async def update(self, old: str, new: str, *, idempotency_key: str | None = None) -> None:
        """Remove `old` and add `new`. If nothing matches `old`, that is an error."""
        edits = Edit("remove", old, required=True), Edit("add", new)
        await self._change(*edits, key=idempotency_key)

    async def upsert(
        self, fact: str, bindings: Bindings = None, *, idempotency_key: str | None = None
    ) -> None:
        """Add a fact in place of all with its name, arity and first argument."""
        edit = Edit("upsert", fact, None, encode_bindings(bindings))
        await self._change(edit, key=idempotency_key)

    async def clear(self, *, idempotency_key: str | None = None) -> int:
        """Remove every clause, and return how many. Declarations and snapshots stay."""
        return (await self._change(Edit("clear"), key=idempotency_key)).count

    async def assume(self, fact: str, assumption: str, bindings: Bindings = None) -> None:
        """Hold a fact for as long as one of its assumptions stands."""
        await self._change(Edit("assume", fact, assumption, encode_bindings(bindings)))

    async def withdraw(self, assumption: str, *, idempotency_key: str | None = None) -> int:
        """End an assumption, and return how many facts went with it."""
        return (await self._change(Edit("withdraw", name=assumption), key=idempotency_key)).facts

    async def _change(self, *edits: Edit, key: str | None = None) -> Edited:
        return (await self._link.call(changes.Change(self._name, edits, idempotency_key=key)))[-1]

    async def rename(
        self, old: str, new: str, *, arity: int | None = None, idempotency_key: str | None = None
    ) -> None:
        """Rename a predicate in its clauses, callers, assumptions and declarations."""
        await self._link.call(
            changes.Rename(self._name, old, new, arity, idempotency_key=idempotency_key)
        )

    async def query(
        self, goal: str, bindings: Bindings = None, *, timeout: float | None = None
    ) -> list[dict[str, Any]]:
        """Every answer, as a dict by the goal's variables."""
        query = queries.Query(self._name, goal, encode_bindings(bindings), time_limit=timeout)
        return answers_of((await self._link.call(query)).answers)

    async def answers(
        self,
        goal: str,
        bindings: Bindings = None,
        *,
        page_size: int = 100,
        timeout: float | None = None,
    ) -> AsyncIterator[dict[str, Any]]:
        """The answers one by one, for a goal that has very many. `timeout` is for each page."""
        if page_size == 0:
            raise Invalid("page_size must be 1 or more")
        bound = encode_bindings(bindings)
        page = await self._link.call(
            queries.Query(self._name, goal, bound, page_size, time_limit=timeout)
        )
        # A cursor that is left open ends with the oldest of too many, or with its idle process.
        while True:
            for answer in answers_of(page.answers):
                yield answer
            if page.cursor is None:
                return
            page = await self._link.call(queries.Next(self._name, page.cursor, page_size, timeout))

    async def explain(
        self, goal: str, bindings: Bindings = None, *, max_depth: int = 1000
    ) -> Proof | None:
        """The first proof of a goal, if it has one."""
        explain = reasoning.Explain(self._name, goal, max_depth, encode_bindings(bindings))
        return proof_of(await self._link.call(explain))

    async def belief(self, fact: str, bindings: Bindings = None) -> Belief:
        """The assumptions that justify a fact, and its source."""
        return await self._link.call(
            reasoning.GetBelief(self._name, fact, encode_bindings(bindings))
        )

    async def assumptions(self) -> dict[str, list[str]]:
        """Each assumption, oldest first, with the facts that it justifies."""
        return await self._link.call(reasoning.ListAssumptions(self._name))

    async def violations(self, scope: str | None = None) -> list[str]:
        """Each X of `integrity_violation(X)`, or of `integrity_violation_<scope>(X)`."""
        return await self._link.call(reasoning.ListViolations(self._name, scope))

    async def schema(self) -> list[Predicate]:
        return await self._link.call(reasoning.GetSchema(self._name))

    async def dump(self, snapshot: str | None = None) -> str:
        """The knowledge base or a snapshot of it, as source that plain `swipl` loads."""
        return await self._link.call(snapshots.Dump(self._name, snapshot))

    async def log(self) -> list[str]:
        """The latest 10,000 changes since the last snapshot."""
        return await self._link.call(snapshots.ReadLog(self._name))

    async def save_snapshot(self, name: str, *, idempotency_key: str | None = None) -> None:
        await self._link.call(snapshots.SaveSnapshot(self._name, name, idempotency_key))

    async def restore_snapshot(self, name: str, *, idempotency_key: str | None = None) -> None:
        await self._link.call(snapshots.RestoreSnapshot(self._name, name, idempotency_key))

    async def delete_snapshot(self, name: str) -> None:
        await self._link.call(snapshots.DeleteSnapshot(self._name, name))

    async def snapshots(self) -> list[str]:
        """Their names, oldest first."""
        return [each.name for each in await self._link.call(snapshots.ListSnapshots(self._name))]
