"""Following the committed changes."""

import math
from dataclasses import dataclass

import trio

from perdure.actors.core.operation import Operation, operation
from perdure.actors.system import System


@dataclass(frozen=True)
class Event:
    cursor: str
    type: str
    about: dict[str, str | None]


@dataclass(frozen=True)
class Events:
    events: list[Event]
    cursor: str
    # Some changes after the given cursor are not known, so the reader should look afresh.
    missed: bool


@operation("read_events", "read-only")
class ReadEvents(Operation[Events]):
    """Wait for committed changes after a cursor, or from now on, and get the next cursor."""

    after: str | None = None
    timeout: float | None = 0

    async def perform(self, system: System) -> Events:
        feed, prefix = system.feed, f"{system.process}-"
        feed.wanted = True
        if system.node is not None:
            await system.node.listen()
        _notice_reboot(system)
        digits = str(feed.count) if self.after is None else self.after.removeprefix(prefix)
        known = digits.isdecimal() and (self.after is None or self.after.startswith(prefix))
        if known and int(digits) == feed.count:
            with trio.move_on_after(math.inf if self.timeout is None else self.timeout):
                await feed.wait_past(feed.count)
            _notice_reboot(system)
        changes = feed.after(int(digits)) if known else None
        events = [Event(f"{prefix}{n}", *change) for n, change in changes or ()]
        return Events(events, f"{prefix}{feed.count}", missed=changes is None)


def _notice_reboot(system: System) -> None:
    if system.node is not None:
        system.feed.follow(system.node)
