"""What a nearly full disk has no room for.

A failed commit ends every open turn. So after one, changes of that size are kept from the disk for
a while that doubles each time, and the small ones go through.
"""

import errno
import sqlite3
from typing import Any

import trio

from perdure.actors.core.operation import Operation
from perdure.persist.values import records

_PAUSES_S = (1, 60)
_FORGOTTEN_AFTER_S = 900
# The first failure may have been anyone's. The least still lets a purge or a deletion through.
_FIRST_CEILING_BYTES_MIN = 64 * 1024
_CEILING_BYTES_MIN = 256

_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SQLITE_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
_POSTGRES_DISK_FULL = "53100"


def _is_for_lack_of_room(error: BaseException | None) -> bool:
    return error is not None and (
        getattr(error, "errno", None) in _ERRNOS
        or getattr(error, "sqlite_errorcode", None) in _SQLITE_CODES
        or getattr(error, "sqlstate", None) == _POSTGRES_DISK_FULL
        or _is_for_lack_of_room(error.__cause__)
    )


class Shortage:
    def __init__(self) -> None:
        # In trio's time. None until the disk has been full.
        self.until: float | None = None
        self._ceiling_bytes = 0
        self._pause_s = 0
        self._cause = ""

    def note_failure(self, error: Exception, batch_bytes: int) -> None:
        if not _is_for_lack_of_room(error):
            return
        now, (shortest_s, longest_s) = trio.current_time(), _PAUSES_S
        if self.until is None or now > self.until + _FORGOTTEN_AFTER_S:
            self._ceiling_bytes = max(batch_bytes // 4, _FIRST_CEILING_BYTES_MIN)
            self._pause_s = shortest_s
        else:
            # A change is larger than its operation, so one below the ceiling may fail too.
            size = min(batch_bytes, self._ceiling_bytes) if now < self.until else batch_bytes
            self._ceiling_bytes = max(size // 4, _CEILING_BYTES_MIN)
            self._pause_s = min(2 * self._pause_s, longest_s)
        self.until, self._cause = now + self._pause_s, str(error)

    @property
    def reason(self) -> str | None:
        """None once any change may be tried again."""
        if self.until is None or trio.current_time() >= self.until:
            return None
        size = self._ceiling_bytes
        return f"the disk is nearly full, so changes of over {size:,} bytes wait: {self._cause}"

    def excludes(self, op: Operation[Any]) -> bool:
        return (
            self.reason is not None
            and op.spec.writes
            and not op.scheduled
            and len(records.dump_arguments(op)) > self._ceiling_bytes
        )
