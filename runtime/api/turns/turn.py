"""What a behavior is given: one input, effects that are buffered until it commits, and waits."""

import datetime as dt
import hashlib
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from perdure.actors.core.checks import check_fields, check_name, check_seconds
from perdure.actors.turns.effects import NewMessage
from perdure.actors.waits.records import Decision, NewWait, Outcome, WaitOutcome
from perdure.api.times import Duration, unix_time
from perdure.api.times import seconds as in_seconds
from perdure.api.turns import parking
from perdure.api.turns.failures import final, from_wait
from perdure.api.turns.limiting import Slot, limited
from perdure.api.turns.writes import TurnWrites
from perdure.persist.errors import Deadlock, Invalid, TaskFailed, TimedOut, TurnCancelled
from perdure.persist.values import codec, records
from perdure.persist.values.codec import decode, encode
from perdure.persist.values.records import Encoded
from perdure.values import decoded

_SHOWN_CHARS_MAX = 200


class Turn(TurnWrites):
    """Consuming the input and every write here are one commit. Reads see the turn's own writes.

    A wait ends a part of the turn, which commits with it. The agent then takes other inputs, unless
    the wait says `hold`. To go on, the behavior may run again from the top: its finished parts get
    what they got then, and their effects are not repeated. A wait's `name` tells it from others.
    """

    async def sleep(
        self,
        seconds: Duration | None = None,
        *,
        until: dt.datetime | None = None,
        name: str | None = None,
        hold: bool = False,
    ) -> None:
        """Wait for so long, or until a moment, by wall time."""
        if (seconds is None) == (until is None):
            raise Invalid("sleep takes either seconds or until")
        if seconds is not None:
            check_seconds(in_seconds(seconds), "seconds")
        wait = _new("sleep", name, seconds, hold, until=unix_time(until, "until"))
        await self._wait(wait)

    async def ask(
        self,
        to: str,
        body: Any,
        *,
        kind: str | None = None,
        timeout: Duration | None = None,
        as_type: Any = None,
        name: str | None = None,
        hold: bool = False,
        metadata: Any = None,
    ) -> Any:
        """Send a message, and wait for the result of its turn. With a `kind`, spawn if absent."""
        check_name(to, "to")
        check_fields(message := NewMessage(encode(body), to, metadata=encode(metadata), kind=kind))
        ended = await self._wait(_new("ask", name, timeout, hold, target=to), message)
        return self._result_of(repr(to), next(iter(ended.children.values())), as_type)

    async def result(
        self,
        task_id: str,
        *,
        timeout: Duration | None = None,
        as_type: Any = None,
        name: str | None = None,
        hold: bool = False,
    ) -> Any:
        """Wait for the result of a task that this turn has assigned."""
        ended = await self._wait_for_tasks(_new("result", name, timeout, hold, children=[task_id]))
        return self._result_of(f"the task {task_id}", ended[task_id], as_type)

    async def gather(
        self,
        task_ids: Sequence[str],
        *,
        timeout: Duration | None = None,
        return_exceptions: bool = False,
        as_type: Any = None,
        name: str | None = None,
        hold: bool = False,
    ) -> list[Any]:
        """Wait for the results of tasks, and give them in order.

        A timeout cancels the rest. So does the first failure, unless exceptions are returned.
        """
        ids = _listed(task_ids)
        wait = _new("gather", name, timeout, hold, children=ids, patient=return_exceptions)
        ended, results = await self._wait_for_tasks(wait), {}
        for task_id, outcome in ended.items():
            try:
                results[task_id] = self._result_of(f"the task {task_id}", outcome, as_type)
            except TaskFailed as error:
                if not return_exceptions:
                    raise
                results[task_id] = error
        return [results[task_id] for task_id in ids]

    async def first(
        self,
        task_ids: Sequence[str],
        *,
        timeout: Duration | None = None,
        as_type: Any = None,
        name: str | None = None,
        hold: bool = False,
    ) -> tuple[str, Any]:
        """Wait for the first task to succeed, cancel the rest, and give its id and result."""
        if not (ids := _listed(task_ids)):
            raise Invalid("first needs at least one task")
        ended = await self._wait_for_tasks(_new("first", name, timeout, hold, children=ids))
        task_id, outcome = next(iter(ended.items()))
        return task_id, self._result_of(f"every task, and last {task_id},", outcome, as_type)

    async def wait_for(
        self,
        signal: str,
        *,
        timeout: Duration | None = None,
        as_type: Any = None,
        name: str | None = None,
        hold: bool = False,
    ) -> Any:
        """Wait for the value of the next signal of that name to this agent. It may come early."""
        check_name(signal, "signal")
        ended = await self._wait(_new("signal", name, timeout, hold, target=signal))
        return decode(ended.value, as_type, what=f"the signal {signal!r}")

    async def approval(
        self,
        request: Any,
        *,
        timeout: Duration | None = None,
        name: str | None = None,
        hold: bool = False,
    ) -> Decision:
        """Ask a person, and wait. At the timeout the decision is not approved, and `expired`."""
        text = encode(request)
        about = _about(codec.canonical(text), codec.plain(text))
        ended = await self._wait(_new("approval", name, timeout, hold, request=text), about=about)
        if ended.status == "timed_out":
            return Decision(False, expired=True)
        decision: Decision = decoded(records.load(ended.value, Decision[Encoded]))
        return decision

    def limit(self, name: str, *, cost: float = 1) -> AbstractAsyncContextManager[Slot]:
        """Wait for a place in a shared limit, and keep it for the block, which may not wait."""
        return limited(self._attempt, name, cost)

    async def _wait_for_tasks(self, wait: NewWait) -> dict[str, Outcome]:
        check_fields(wait)
        for task_id in wait.children:
            if not parking.has_assigned(self._attempt, task_id):
                raise final(Invalid(f"the task {task_id!r:.80} was not assigned by this turn"))
        ids = " ".join(wait.children).encode()
        return (await self._wait(wait, about=_about(ids, ids))).children

    async def _wait(
        self, wait: NewWait, ask: NewMessage | None = None, about: tuple[str, str] | None = None
    ) -> WaitOutcome:
        ended = await parking.wait(self._attempt, wait, ask, about)
        if ended.status == "cancelled":
            raise TurnCancelled(f"{self.id} was cancelled")
        if ended.status == "deadlock":
            reason = "leads back to an agent that holds for it"
            raise self._outcome(Deadlock(f"the wait {wait.name!r} {reason}"))
        if ended.status == "timed_out" and wait.kind != "approval":
            raise self._outcome(TimedOut(f"the wait {wait.name!r} has timed out"))
        return ended

    def _result_of(self, what: str, outcome: Outcome, as_type: Any) -> Any:
        if outcome.error is not None:
            raise self._outcome(TaskFailed(f"{what} failed: {outcome.error}"))
        return decode(outcome.result, as_type, what="the result")

    def _outcome(self, error: Exception) -> Exception:
        attempt = self._attempt
        return final(error) if attempt.is_replaying else from_wait(error, attempt.part)


def _new(kind: Any, name: str | None, timeout: Duration | None, hold: bool, **more: Any) -> NewWait:
    default = f"{kind} {more['target']}" if "target" in more else kind
    name = default if name is None else name
    return NewWait(kind=kind, name=name, timeout=in_seconds(timeout), hold=hold, **more)


def _listed(task_ids: Any) -> list[str]:
    if isinstance(task_ids, str) or not hasattr(task_ids, "__iter__"):
        raise Invalid(f"task_ids must be a list of ids, not {task_ids!r:.60}")
    return list(task_ids)


def _about(exact: bytes, shown: bytes) -> tuple[str, str]:
    return hashlib.sha256(exact).hexdigest()[:32], shown[:_SHOWN_CHARS_MAX].decode(errors="ignore")
