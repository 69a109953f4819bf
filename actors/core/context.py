"""What an operation may ask of the node and the system that it runs in, knowing neither class."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol, TypeVar

from perdure.persist.errors import StoreUnavailable

if TYPE_CHECKING:
    from perdure.actors.core.actor import Actor
    from perdure.actors.core.alarms import Alarms
    from perdure.actors.core.bus import MessageBus
    from perdure.actors.core.feed import Feed
    from perdure.actors.core.limits import Limits
    from perdure.actors.core.mail import Call, Mail
    from perdure.actors.core.meters import Meters
    from perdure.actors.core.operation import Operation
    from perdure.actors.indexes.meaning import Meaning
    from perdure.actors.indexes.registry import Indexes
    from perdure.persist.backend import Backend
    from perdure.persist.store import Store

R = TypeVar("R")


class ActorContext(Protocol):
    """The node, as its actors see it."""

    alarms: Alarms
    indexes: Indexes
    limits: Limits
    meters: Meters
    # Wall time, in Unix seconds.
    now: Callable[[], float]
    # The time that alarms follow.
    clock: Callable[[], float]
    # This opening of the store, and all that share the store now.
    process: str
    processes: set[str]
    in_motion: int
    waiting_for_room: dict[Actor, None]
    swept_at: float

    # Properties, so that a node of a cluster may have its own kind of each.
    @property
    def backend(self) -> Backend: ...

    @property
    def store(self) -> Store: ...

    @property
    def bus(self) -> MessageBus: ...

    @property
    def feed(self) -> Feed: ...

    def owns(self, name: str) -> bool: ...

    def new_token(self) -> str: ...

    def new_id(self, kind: str) -> str: ...

    def deliver(self, mail: Mail) -> None: ...

    def start_soon(self, job: Callable[[], Awaitable[object]]) -> None: ...

    def answer(self, call: Call, value: object) -> None: ...

    def hold(self, call: Call, let_go: Callable[[], object]) -> None: ...

    async def wait_settled(self) -> None: ...

    def announce_room(self) -> None: ...

    def announce_idle(self) -> None: ...


class JobContext(Protocol):
    """The system, as the work that belongs to no actor sees it."""

    backend: Backend
    limits: Limits
    meaning: Meaning
    # Why calls are refused, while there is no node.
    outage: str

    @property
    def node(self) -> ActorContext | None: ...

    async def call(self, op: Operation[R]) -> R: ...


def running_node(system: JobContext) -> ActorContext:
    if system.node is None:
        raise StoreUnavailable(system.outage)
    return system.node
