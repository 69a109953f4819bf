"""When a timer fires: after a delay, at a moment, by a period or by a cron line."""

import datetime as dt
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from perdure.actors.core.records import Timer
from perdure.persist.errors import Invalid
from perdure.persist.values.records import Encoded

EVERY_S_MIN = 0.001


@dataclass(frozen=True)
class NewTimer:
    name: str
    body: Encoded
    delay: float | None = None
    every: float | None = None
    keep: bool = False
    # In Unix seconds.
    at: float | None = None
    cron: str | None = None
    zone: str | None = None

    def build(self, now: float) -> Timer[Encoded]:
        """Raises `Invalid` unless it names one schedule."""
        if self.every is not None and self.every < EVERY_S_MIN:
            raise Invalid(f"every must be {EVERY_S_MIN} seconds or more, not {self.every!r}")
        if self.cron is not None:
            if (self.delay, self.every, self.at) != (None, None, None):
                raise Invalid("a timer with a cron line takes no delay, at or every")
            due = next_by_cron(self.cron, self.zone, now)
            if due is None:
                raise Invalid(f"the cron line {self.cron!r} never comes true")
        elif self.zone is not None:
            raise Invalid("zone goes with a cron line; a moment has its own")
        elif self.at is not None and self.delay is None:
            # A time of 0 stands for "at once" elsewhere.
            due = max(self.at, 1)
        elif (
            self.at is None
            and (delay := self.every if self.delay is None else self.delay) is not None
        ):
            due = now + delay
        else:
            raise Invalid("a timer takes one of delay, at and cron")
        return Timer(
            name=self.name,
            body=self.body,
            due=due,
            every=self.every,
            cron=self.cron,
            zone=self.zone,
        )


def next_by_cron(line: str, zone: str | None, now: float) -> float | None:
    try:
        place = dt.UTC if zone is None else ZoneInfo(zone)
    except (LookupError, OSError, ValueError):
        raise Invalid(f"there is no time zone {zone!r}; name one such as 'Europe/Berlin'") from None
    try:
        moments = CronSim(_with_fixed_minutes(line), dt.datetime.fromtimestamp(now, place))
    except CronSimError as error:
        raise Invalid(f"{line!r} is no cron line, such as '0 9 * * MON-FRI': {error}") from None
    # In the hour that autumn repeats, a later time of day may be an earlier moment.
    return next((due for moment in moments if (due := moment.timestamp()) > now), None)


def _with_fixed_minutes(line: str) -> str:
    """A star there would make a line for certain hours follow the clock through daylight saving."""
    fields = line.split()
    return " ".join([field.replace("*", "0-59") for field in fields[:-4]] + fields[-4:])


def next_due(timer: Timer[Encoded], now: float) -> float | None:
    """After a firing. A timer that repeats keeps its rhythm, and skips the beats that it missed."""
    if timer.cron is not None:
        return next_by_cron(timer.cron, timer.zone, max(now, timer.due))
    if timer.every is None:
        return None
    # The margin keeps a rounding error from making one beat count twice.
    missed = max(0, now - timer.due + EVERY_S_MIN / 10) // timer.every
    return timer.due + (missed + 1) * timer.every
