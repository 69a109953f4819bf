"""How a request is declared: once, with its arguments, its result, its role and its effect.

`@operation` declares one that outside callers may make. Its route and OpenAPI entry derive from
that, as do its MCP tool and its command if it asks for them. `@letter` declares one that an actor
sends to another, and `@step` one that only continues a caller's operation at another actor.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    TypeVar,
    cast,
    dataclass_transform,
    get_args,
)

from perdure.actors.core.lazy import Registry, lazy_dataclass

if TYPE_CHECKING:
    from perdure.actors.core.machine import Machine
    from perdure.actors.core.mail import Call

R = TypeVar("R")
C = TypeVar("C", bound="type[Operation[Any]]")

Role = Literal["read-only", "member", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

# An actor: the class of its state machine, and its name.
Address = tuple["type[Machine]", str]


@dataclass(frozen=True)
class Spec:
    name: str
    role: Role
    writes: bool
    result_type: Any
    # Its name in `DECLARED`.
    key: str
    # An internal operation reaches a server, but is in no public list, and so may still change.
    internal: bool = False
    # Whether MCP offers it, among the `agents` tools.
    tool: bool = False
    # Its words after `perdure`, unless its command is written by hand or it has none.
    command: str | None = None


@dataclass(slots=True)
class Wait:
    """An outcome: set the operation aside, and apply it again when `topic` is woken.

    Those in one `line` wait for the same thing, so the next is tried only if the first got it.
    """

    topic: Hashable
    line: Hashable = None
    # In so many seconds the topic is woken in any case.
    retry_in: float | None = field(default=None, compare=False)


@dataclass(slots=True)
class Forward:
    """An outcome: keep this change, and let `to` give the reply."""

    to: Operation[Any]
    # Whether the change is all that was asked for, so that a refusal of `to` is only a None.
    optional: bool = False


@dataclass(slots=True)
class Continue:
    """An outcome: keep this piece of a job, and go on with the letter `job` once it is synced.

    Meanwhile the actor's other mail waits. The last piece gives the reply.
    """

    job: Operation[Any]
    # The idempotency key and digest under which to keep that reply.
    receipt: tuple[str, str] | None = None


@dataclass(slots=True)
class Refuse:
    """An outcome: keep this change, and reply with an error."""

    error: Exception


class Operation(Generic[R]):
    spec: ClassVar[Spec]
    # Whether the message bus carries it, in order with the letters.
    by_bus: ClassVar[bool] = False
    # Whether it concerns the scheduler, and so arrives with no actor and no task.
    scheduled: ClassVar[bool] = False
    # Whether it is a letter of upkeep, for which no reply waits.
    background: ClassVar[bool] = False
    # Whether it is a letter of which a job sends many, and so waits for between its pieces.
    bulky: ClassVar[bool] = False
    # Whether it is applied between the pieces of its owner's job.
    overtakes: ClassVar[bool] = False

    # The line that it may not jump, even if it could be applied at once.
    queues_in: ClassVar[Wait | None] = None

    # Whether its maker has checked each part as it came, so that a link need not.
    vetted: ClassVar[bool] = False

    # An operation that is not safe to repeat declares this as a field.
    idempotency_key: str | None = None
    # One that waits declares this. After so many seconds its reply is None.
    timeout: float | None = None

    # Written once here, since generating them for each operation slows every start.
    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    @property
    def is_patient(self) -> bool:
        """Whether it waits for room on a full disk, since a refusal would waste a turn's work."""
        return False

    @property
    def brief_bytes(self) -> int | None:
        """About its size, for a small letter that is mostly applied before its row is written."""
        return None

    def owner(self) -> Address | None:
        """The actor that applies it. With none, it is performed as a task of its own."""
        return None

    async def apply(self, machine: Any, /) -> R | Wait | Forward | Refuse | Continue:
        """Await the owner's own rows as needed, and decide. Raising leaves no trace."""
        raise NotImplementedError

    async def perform(self, system: Any, /) -> R | Forward:
        """Work that belongs to no actor, and so may see synced rows only."""
        raise NotImplementedError

    def arrive(self, node: Any, call: Call, /) -> None:
        """Answer, hold or pass on the call of a scheduled operation."""
        raise NotImplementedError


OPERATIONS: dict[str, type[Operation[Any]]] = {}
INTERNAL: dict[str, type[Operation[Any]]] = {}
LETTERS = Registry[type[Operation[Any]]]()
# All of them, steps too, as one node names them to another.
DECLARED = Registry[type[Operation[Any]]]()


def letter_named(name: str, *fields: Any) -> Operation[Any]:
    """Where letters go round in a ring, one sender cannot import its receiver."""
    make: Any = LETTERS[name]
    return cast(Operation[Any], make(*fields))


def _declare(
    registry: dict[str, type[Operation[Any]]], name: str, role: Role, writes: bool, **faces: Any
) -> Callable[[C], C]:
    def declare(cls: Any) -> Any:
        key = (
            name
            if registry is OPERATIONS or registry is INTERNAL
            else f"{name}/{cls.__name__.strip('_')}"
        )
        cls.spec = Spec(name, role, writes, get_args(cls.__orig_bases__[-1])[0], key, **faces)
        # Frozen for the type checker only: enforcing it makes each one four times as dear to build.
        registry[name] = DECLARED[key] = lazy_dataclass(cls)
        return cls

    return declare


@dataclass_transform(frozen_default=True)
def operation(
    name: str,
    role: Role,
    *,
    writes: bool | None = None,
    internal: bool = False,
    tool: bool = False,
    command: str | None = None,
) -> Callable[[C], C]:
    writes = role != "read-only" if writes is None else writes
    registry = INTERNAL if internal else OPERATIONS
    return _declare(registry, name, role, writes, internal=internal, tool=tool, command=command)


@dataclass_transform(frozen_default=True)
def letter(name: str) -> Callable[[C], C]:
    """Letters are stored, so their names and fields are part of the store's format."""
    return _declare(LETTERS, name, "admin", True)


@dataclass_transform(frozen_default=True)
def step(of: str, *, writes: bool = False) -> Callable[[C], C]:
    return _declare({}, of, "admin", writes)
