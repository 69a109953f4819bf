"""Where an actor's task sleeps: trio's ParkingLot for one sleeper, at half the cost."""

import trio


class Wakeup:
    __slots__ = ("sleeper",)

    def __init__(self) -> None:
        self.sleeper: trio.lowlevel.Task | None = None

    async def wait(self) -> None:
        self.sleeper = trio.lowlevel.current_task()
        await trio.lowlevel.wait_task_rescheduled(self._abort)

    def notify(self) -> None:
        if (sleeper := self.sleeper) is not None:
            self.sleeper = None
            trio.lowlevel.reschedule(sleeper)

    def _abort(self, _: object) -> trio.lowlevel.Abort:
        self.sleeper = None
        return trio.lowlevel.Abort.SUCCEEDED
