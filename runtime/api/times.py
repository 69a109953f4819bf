"""Durations and moments as programs give them, in the seconds that operations take."""

import datetime as dt
from typing import Any, overload

from perdure.persist.errors import Invalid

Duration = float | dt.timedelta


@overload
def seconds(duration: Duration) -> float: ...
@overload
def seconds(duration: Duration | None) -> float | None: ...
def seconds(duration: Any) -> Any:
    return duration.total_seconds() if isinstance(duration, dt.timedelta) else duration


def unix_time(moment: dt.datetime | None, name: str) -> float | None:
    if moment is None:
        return None
    if not isinstance(moment, dt.datetime) or moment.utcoffset() is None:
        raise Invalid(
            f"{name} must be a datetime with a time zone, such as datetime.now(UTC), "
            f"not {moment!r:.80}"
        )
    return max(moment.timestamp(), 1)


def zone_name(zone: Any) -> Any:
    """From a `ZoneInfo` too."""
    return getattr(zone, "key", zone)
