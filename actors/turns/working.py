"""What a worker may do between a claim and its commit, and how to wait until none has work."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.mail import Call
from perdure.actors.core.operation import Operation, operation
from perdure.actors.scheduling.context import SchedulingContext


@operation("renew", "member", writes=False)
class Renew(Operation[list[str]]):
    """Keep leases for another `lease_time`. Returns the lost ones, whose turns should stop."""

    scheduled: ClassVar[bool] = True

    leases: Sequence[str]

    def arrive(self, node: SchedulingContext, call: Call) -> None:
        held = node.leases.by_token
        for token in held.keys() & set(self.leases):
            node.leases.renew(held[token])
        node.answer(call, [token for token in self.leases if token not in held])


@operation("pause_turn", "member", writes=False, internal=True)
class Pause(ForAgent[None]):
    """Say whether a turn only waits, so that another of its kind may start meanwhile."""

    agent: str
    lease: str
    paused: bool
    # Whether the time does not count against the turn's limit.
    stops_clock: bool = False

    async def apply(self, agent: Agent) -> None:
        if (lease := agent.lease) and lease.token == self.lease:
            agent.node.scheduler.set_paused(lease, self.paused)
            if self.stops_clock:
                agent.node.leases.set_stopped(lease, self.paused)


@operation("wait_idle", "read-only")
class WaitIdle(Operation[bool | None]):
    """Wait until agents of these kinds have nothing left but future timers. Null is a timeout."""

    scheduled: ClassVar[bool] = True

    kinds: Sequence[str] = ()
    timeout: float | None = None

    def arrive(self, node: SchedulingContext, call: Call) -> None:
        if not hold_while_busy(node, call, self.kinds):
            node.answer(call, True)


def hold_while_busy(node: SchedulingContext, call: Call, kinds: Sequence[str]) -> bool:
    """Whether there is work. The call then arrives again when that may have run out."""
    scheduler = node.scheduler
    if not (node.bus.in_transit or scheduler.has_work(kinds)):
        return False
    stop = partial(scheduler.idle_watchers.pop, call, None)

    def look_again() -> None:
        stop()
        node.alarms.clear(call)
        # By the bus, so that the change under way has sent its letters by then.
        node.bus.carry(call)

    scheduler.idle_watchers[call] = look_again
    node.hold(call, stop)
    return True
