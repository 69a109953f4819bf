"""A knowledge base as a turn sees it: edits are checked now, and made if the turn commits."""

from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any

from perdure.actors.core.checks import check_fields
from perdure.actors.kb.changes import Check
from perdure.actors.kb.records import Edit
from perdure.api.kb import Bindings, KnowledgeBase, encode_bindings
from perdure.links.link import Link


@dataclass(eq=False)
class PendingEdit:
    """Not a coroutine: a turn's other writes are not awaited, so this one must not be lost."""

    kb: "TurnKnowledgeBase"
    edit: Edit
    checked: bool = False

    def __await__(self) -> Generator[Any, None, None]:
        return self.kb._check(self).__await__()


class TurnKnowledgeBase:
    """Get one from `Turn.kb`. An edit is checked when it is waited for, or else at the commit."""

    def __init__(self, link: Link, name: str, takes: Callable[[str, PendingEdit], bool]) -> None:
        self._link = link
        self._name = name
        # Told of each edit. False if a finished part has made it.
        self._takes = takes
        self._pending: dict[PendingEdit, None] = {}
        # The edits with directives, under which later ones have to be read.
        self._declaring: list[Edit] = []

    def add(
        self, text: str, bindings: Bindings = None, *, source: str | None = None
    ) -> Awaitable[None]:
        return self._buffer(Edit("add", text, source, encode_bindings(bindings)))

    def remove(self, text: str, bindings: Bindings = None, *, all: bool = False) -> Awaitable[None]:
        bound = encode_bindings(bindings)
        return self._buffer(Edit("remove_all" if all else "remove", text, None, bound))

    async def query(
        self, goal: str, bindings: Bindings = None, *, timeout: float | None = None
    ) -> list[dict[str, Any]]:
        """The answers from what is committed, so without this turn's own edits."""
        return await KnowledgeBase(self._link, self._name).query(goal, bindings, timeout=timeout)

    def _buffer(self, edit: Edit) -> PendingEdit:
        check_fields(edit)
        if self._takes(self._name, pending := PendingEdit(self, edit)):
            self._pending[pending] = None
        return pending

    async def _check(self, pending: PendingEdit) -> None:
        if pending.checked:
            return
        try:
            if await self._link.call(Check(self._name, [*self._declaring, pending.edit])):
                self._declaring.append(pending.edit)
        except BaseException:
            self._pending.pop(pending, None)
            raise
        pending.checked = True


def buffer_edit(kb: TurnKnowledgeBase, edit: Edit) -> None:
    kb._pending[PendingEdit(kb, edit)] = None


def forget_edits(kb: TurnKnowledgeBase) -> None:
    """Once they are committed."""
    kb._pending, kb._declaring = {}, []


async def checked_edit(pending: PendingEdit) -> tuple[str, Edit] | None:
    """With its knowledge base's name. None if its check has failed before."""
    if pending not in pending.kb._pending:
        return None
    await pending
    return pending.kb._name, pending.edit


async def checked_edits(kb: TurnKnowledgeBase) -> list[Edit]:
    for pending in list(kb._pending):
        await pending
    return [pending.edit for pending in kb._pending]
