"""The version of the state that each kind of agent keeps, as its behavior has declared it."""

from perdure.actors.core.machine import Machine, Singleton
from perdure.actors.core.operation import Address, Operation, operation
from perdure.persist import keys
from perdure.persist.errors import Conflict


class Kinds(Singleton):
    table = "kinds"


def _key(kind: str) -> str:
    return Kinds.prefix_of() + keys.escape(kind)


async def state_version_of(kind: str, asker: Machine) -> int:
    return await asker.rows.peek(_key(kind), int) or 1


@operation("declare_kind", "member")
class DeclareKind(Operation[None]):
    """Set the state version with which new agents of a kind start. It never goes down."""

    kind: str
    state_version: int

    def owner(self) -> Address:
        return Kinds, ""

    async def apply(self, kinds: Kinds) -> None:
        stored = await state_version_of(self.kind, kinds)
        if self.state_version < stored:
            raise Conflict(
                f"the store has the kind {self.kind!r} at state version {stored}, and this "
                f"behavior only knows version {self.state_version}; run the newer program"
            )
        if self.state_version > stored:
            kinds.rows.save(_key(self.kind), self.state_version)
