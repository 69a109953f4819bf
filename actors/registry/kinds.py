"""The version of the state that each kind of agent keeps.

A behavior declares the version with which new agents start. Older code is shut out only once an
agent has that version, so that a deployment which has changed nothing can be rolled back.
"""

from typing import TypeVar

from perdure.actors.core.machine import Machine, Singleton
from perdure.actors.core.operation import Address, Operation, letter, operation
from perdure.persist import keys
from perdure.persist.errors import Conflict

R = TypeVar("R")


class Kinds(Singleton):
    table = "kinds"


ADOPTED = Kinds.prefix_of()
DECLARED = "declared-kinds/"


async def _version(prefix: str, kind: str, asker: Machine) -> int:
    return await asker.rows.peek(prefix + keys.escape(kind), int) or 1


async def version_for_new_agent(kind: str, agent: Machine) -> int:
    adopted, declared = await _version(ADOPTED, kind, agent), await _version(DECLARED, kind, agent)
    if declared > adopted:
        agent.rows.send(Adopt(kind, declared))
    return max(adopted, declared)


async def note_migration(kind: str, version: int, agent: Machine) -> None:
    if version > await _version(ADOPTED, kind, agent):
        agent.rows.send(Adopt(kind, version))


def too_old(kind: str, stored: int, known: int, holder: str = "the store") -> Conflict:
    return Conflict(
        f"{holder} has the kind {kind!r} at state version {stored}, and this "
        f"behavior only knows version {known}; run the newer program"
    )


class _ForKinds(Operation[R]):
    def owner(self) -> Address:
        return Kinds, ""


@letter("adopt")
class Adopt(_ForKinds[None]):
    kind: str
    state_version: int

    async def apply(self, kinds: Kinds) -> None:
        if self.state_version > await _version(ADOPTED, self.kind, kinds):
            kinds.rows.save(ADOPTED + keys.escape(self.kind), self.state_version)


@operation("declare_kind", "member")
class DeclareKind(_ForKinds[None]):
    """Set the state version with which new agents of a kind start. No agent may have a later."""

    kind: str
    state_version: int

    async def apply(self, kinds: Kinds) -> None:
        if self.state_version < (adopted := await _version(ADOPTED, self.kind, kinds)):
            raise too_old(self.kind, adopted, self.state_version)
        if self.state_version != await _version(DECLARED, self.kind, kinds):
            kinds.rows.save(DECLARED + keys.escape(self.kind), self.state_version)
