"""What the actors that take part in turns may ask of their node."""

from typing import Protocol

from perdure.actors.core.context import ActorContext
from perdure.actors.scheduling.leases import Leases
from perdure.actors.scheduling.scheduler import Scheduler


class SchedulingContext(ActorContext, Protocol):
    leases: Leases

    @property
    def scheduler(self) -> Scheduler: ...
