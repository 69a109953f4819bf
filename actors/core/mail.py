"""The two things that a mailbox holds: outside callers' calls, and other actors' letters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from perdure.actors.core.operation import Address, Operation
from perdure.persist.store import SYNCED, Batch

CLOSED = "the runtime is closed"


class Call:
    """An operation whose caller waits. It is answered once, on the runtime's thread."""

    __slots__ = (
        "_notify",
        "deadline",
        "done",
        "error",
        "letters_out",
        "on_abandon",
        "op",
        "pending",
        "stored",
        "undo",
        "value",
        "wrote",
    )

    def __init__(self, op: Operation[Any], notify: Callable[[Self], object]) -> None:
        self.op = op
        self.value: Any = None
        self.error: Exception | None = None
        self.done = False
        # The first batch that holds a change of this call's.
        self.wrote: Batch | None = None
        # The batch with all that it was asked to change, if what it goes on to is optional.
        self.stored: Batch | None = None
        self.pending: set[Call] | None = None
        # Set by whoever holds the call for long, to let go of it.
        self.on_abandon: Callable[[], object] | None = None
        # Gives back what the call has taken, if its caller will never hear the answer.
        self.undo: Callable[[], object] | None = None
        self.deadline: float | None = None
        # How many of the letters that it has caused are yet to be applied.
        self.letters_out = 0
        self._notify: Callable[[Any], object] = notify

    def release(self) -> None:
        if self._finish():
            # It refers back to this call, and a cycle would be left to the garbage collector.
            self.on_abandon = None
            self._notify(self)

    def fail(self, error: Exception) -> None:
        if not self.done:
            self.error = error
            self.release()

    def abandon(self) -> None:
        """The caller has gone. If the operation was not applied yet, it never will be."""
        if self._finish() and self.on_abandon is not None:
            self.on_abandon()
        if self.undo is not None:
            self.undo()

    def result(self) -> Any:
        if self.error is None:
            return self.value
        if self.stored is None or not self.stored.synced:
            raise self.error
        return None

    def _finish(self) -> bool:
        if self.done:
            return False
        self.done = True
        if self.pending is not None:
            self.pending.discard(self)
        return True


@dataclass(slots=True, eq=False)
class Letter:
    op: Operation[Any]
    key: str
    to: Address | None
    # The batch that writes its row.
    batch: Batch = SYNCED
    # The call whose reply waits for it, so that a caller finds all effects in place.
    cause: Call | None = None
    # Once it has been applied, its row is gone, and it must not be applied again.
    done: bool = False
    # For a piece of a job: the call that the last piece answers, and the receipt to keep.
    is_job: bool = False
    asker: Call | None = None
    receipt: tuple[str, str] | None = None


Mail = Call | Letter
