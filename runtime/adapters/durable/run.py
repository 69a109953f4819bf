"""One run of a framework's agent inside a turn: its steps, its approvals and its events.

A step is known by its place in the run, and not by what the model was sent. So a new deployment
with other instructions takes a run up where it was.

A framework may swallow, wrap or trip over what unwinds a turn. So that never passes through one:
the run is cancelled, which every framework understands, and the error is raised around it.
"""

import asyncio
import inspect
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType, NoneType
from typing import Any, TypeVar

import anyio

from perdure.actors.core.checks import check_fields, check_name
from perdure.actors.waits.records import Decision, NewWait
from perdure.adapters.durable.loops import Job, on_asyncio
from perdure.adapters.durable.threads import Pools
from perdure.api.times import Duration, seconds
from perdure.api.turns.attempt import Unwound
from perdure.api.turns.failures import leaves_of
from perdure.api.turns.line import Doubt, Line, given_failure
from perdure.api.turns.places import lent_turn
from perdure.api.turns.saved_errors import SavedError, rebuild_error
from perdure.api.turns.turn import Turn
from perdure.api.turns.writes import run_step
from perdure.persist import errors
from perdure.persist.values import codec

T = TypeVar("T")

# The step that holds a verdict on a tool's call.
CHECK = "check"

_SHOWN_CHARS_MAX = 2000
# How long a framework has to pass a cancellation on, and then to clean up.
_CANCELLING_S = 1
_CLEANING_UP_S = 5
# These concern the turn, and are nothing for a framework to retry or to show a model.
ENDS_THE_ATTEMPT = (
    Unwound,
    errors.TurnCancelled,
    errors.Diverged,
    errors.GiveUp,
    errors.LeaseLost,
    errors.OutcomeUnknown,
    errors.RetryAfter,
    errors.StoreUnavailable,
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every `durable` takes."""

    deps: Any = None
    limit: str | None = None
    approval_timeout: Duration | None = None
    stream: bool = True
    max_exchanges: int | None = None

    def __post_init__(self) -> None:
        if self.limit is not None:
            check_name(self.limit, "limit")
        check_fields(NewWait(kind="approval", name="", timeout=seconds(self.approval_timeout)))
        count = self.max_exchanges
        if count is not None and (type(count) is not int or count < 0):
            raise errors.Invalid(f"max_exchanges must be a whole number, not {count!r:.60}")


class Unsaved(BaseException):
    """Leaves a step that has neither ended nor failed, and so will run again."""

    def __init__(self, outcome: Any) -> None:
        self.outcome = outcome


@dataclass
class _Scope:
    """The run itself, or one of its steps."""

    run: "Run"
    place: tuple[Any, ...] = ()
    counts: Counter[tuple[Any, ...]] = field(default_factory=Counter)


_scope: ContextVar[_Scope] = ContextVar("perdure run")


def current_run() -> "Run":
    return _scope.get().run


class Run:
    _main: "asyncio.Task[Any]"
    # What the framework raises to steer a run, which is no failure.
    signals: tuple[type[Exception], ...] = ()

    def __init__(self, turn: Turn, options: Options) -> None:
        self.turn = turn
        self.options = options
        self._line = turn._attempt.line = turn._attempt.line or Line()
        turn._attempt.steps.frames = (CHECK,)
        self._stopped_by: BaseException | None = None
        self._stepping: list[asyncio.Task[Any]] = []
        # How many pieces of text it has emitted.
        self.texts = 0
        # What a step has raised, if none has begun since.
        self.failure: Exception | None = None
        # How many tool calls are under way, and how much of the usage is spent by now.
        self._calls = 0
        self._counted: tuple[int, ...] = ()

    async def deps(self) -> Any:
        deps = self.options.deps
        if isinstance(deps, FunctionType | MethodType | partial):
            made = deps(self.turn)
            return await made if inspect.iscoroutine(made) else made
        return self.turn.deps if deps is None else deps

    @property
    def is_in_step(self) -> bool:
        return bool(_scope.get().place)

    async def drive(self, job: Job[T]) -> T:
        return await on_asyncio(self.turn._attempt, partial(self._drive, job))

    async def _drive(self, job: Job[T]) -> T:
        context, self._line.idle_thread = copy_context(), Pools().widened
        context.run(_scope.set, _Scope(self))
        context.run(lent_turn.set, self.turn)
        self._main = main = asyncio.create_task(job(), context=context)
        try:
            await asyncio.wait([main])
        finally:
            self._line.is_closed = True
            await self._end_the_rest()
            self._line.is_closed = False
            self._line.doubts.clear()
        if self._stopped_by is not None or self.turn._attempt.is_parked:
            if main.done() and not main.cancelled():
                main.exception()
            raise self._stopped_by or Unwound
        return main.result()

    async def _end_the_rest(self) -> None:
        """A framework may leave the other calls running when one has failed."""
        if rest := {task for task in (self._main, *self._stepping) if not task.done()}:
            for task in rest:
                task.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait(rest, timeout=_CLEANING_UP_S)

    async def step(self, name: str, body: Callable[[], Awaitable[Any]], *key: Any) -> Any:
        """`key` tells it from its namesakes. One that fails leaves its place to the next try."""
        scope, task = _scope.get(), asyncio.current_task()
        assert task is not None
        number = scope.counts[name, *key]
        scope.counts[name, *key] += 1
        place = (*scope.place, name, *key, number)
        entered = _scope.set(_Scope(self, place))
        self._stepping.append(task)
        self.failure = None
        try:
            with self._doubting(place):
                return await self.guarded(run_step, self.turn, name, None, place, body, None)
        except Exception as error:
            scope.counts[name, *key] -= 1
            self.failure = error
            raise
        finally:
            self._stepping.remove(task)
            _scope.reset(entered)

    def has_saved(self, name: str, *key: Any) -> bool:
        """Of the step that would come next under that name."""
        scope, attempt = _scope.get(), self.turn._attempt
        place = (*scope.place, name, *key, scope.counts[name, *key])
        identity = attempt.steps.identity(name, place)
        if identity in attempt.claimed.once:
            return True
        return name == CHECK and bool(attempt.stand_in and attempt.stand_in(name, identity))

    async def check(self, judge: Callable[[], Awaitable[Any]], *key: Any) -> Any:
        """A verdict is saved, since the call itself may change what it rests on."""
        attempt = self.turn._attempt
        if not (attempt.is_replaying or attempt.stand_in) or self.has_saved(CHECK, *key):
            return await self.step(CHECK, judge, *key)
        # An earlier release has taken the run this far, and saved none.
        _scope.get().counts[CHECK, *key] += 1
        return await judge()

    @contextmanager
    def _doubting(self, place: tuple[Any, ...]) -> Iterator[None]:
        """Holds back the waits beside a failure, until the framework shows that it goes on."""
        self._line.doubts -= {given_failure.get()}
        self._settle_doubts(place)
        try:
            try:
                yield
            finally:
                self._settle_doubts(place)
        except Exception as error:
            if not isinstance(error, self.signals):
                self._line.doubts.add(Doubt(error, place))
                self.follow(error)
            raise

    def _settle_doubts(self, place: tuple[Any, ...]) -> None:
        """A failure is dealt with once its step is tried again, or the one around it is over."""
        if doubts := self._line.doubts:
            doubts -= {each for each in [*doubts] if each.place[: len(place)] == place}

    def follow(self, error: Exception) -> None:
        """The calling task has been given a step's error. If it ends well, it has caught that."""
        task = asyncio.current_task()
        assert task is not None

        def ended(task: "asyncio.Task[Any]") -> None:
            if task.cancelled() or isinstance(task.exception(), (NoneType, *self.signals)):
                self.excuse(error)

        given_failure.set(next((d for d in [*self._line.doubts] if d.error is error), None))
        task.add_done_callback(ended)

    def excuse(self, error: Exception) -> None:
        """The framework is known to go on past this failure of a step."""
        self._line.doubts -= {each for each in [*self._line.doubts] if each.error is error}

    async def within(self, body: Callable[[], Awaitable[T]], *key: Any) -> T:
        """Keeps the steps inside it apart from others, without being one."""
        entered = _scope.set(_Scope(self, place := (*_scope.get().place, *key)))
        try:
            with self._doubting(place):
                return await body()
        finally:
            _scope.reset(entered)

    async def guarded(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        if self._stopped_by is None:
            try:
                return await function(*arguments)
            except BaseException as error:
                if not ends_the_attempt(error):
                    raise
                if self._stopped_by is None:
                    self._stopped_by, self._line.is_closed = error, True
                    self._main.cancel()
        await asyncio.sleep(_CANCELLING_S)
        raise asyncio.CancelledError

    async def approval(self, request: Any) -> Decision:
        ask = partial(self.turn.approval, timeout=self.options.approval_timeout)
        return await self.guarded(ask, request)

    def limited(self) -> AbstractAsyncContextManager[object]:
        limit = self.options.limit
        return nullcontext() if limit is None else self.turn.limit(limit)

    def spend(self, input_tokens: int, output_tokens: int, requests: int = 1) -> None:
        if requests or input_tokens or output_tokens:
            self.turn.spend(
                requests=requests,
                input_tokens=input_tokens,
                output_tokens=output_tokens,
                tokens=input_tokens + output_tokens,
            )

    @contextmanager
    def counting(self, usage: Any) -> Iterator[None]:
        """Spends what the agents that a tool runs add to the framework's running total."""
        if not self._calls:
            self._counted = _amounts(usage)
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            before, self._counted = self._counted, _amounts(usage)
            self.spend(*(max(0, n - then) for n, then in zip(self._counted, before, strict=True)))

    def emit_text(self, text: str | None) -> None:
        if text:
            self.texts += 1
            self.turn.emit(text)

    def emit_call(self, call_id: str | None, tool: str, arguments: Any) -> None:
        self.turn.emit({"type": "tool_call", "id": call_id, "tool": tool, "arguments": arguments})

    def emit_result(self, call_id: str | None, tool: str, result: Any, *, failed: bool) -> None:
        event = {"type": "tool_error" if failed else "tool_result", "id": call_id, "tool": tool}
        self.turn.emit(event | {"text": text_of(result)[:_SHOWN_CHARS_MAX]})


def ends_the_attempt(error: BaseException) -> bool:
    return any(isinstance(leaf, ENDS_THE_ATTEMPT) for leaf in leaves_of(error))


def error_of(stored: Any) -> Exception:
    """From a `SavedError` inside a step's result."""
    return rebuild_error(codec.decode(codec.encode(stored), SavedError))


def text_of(value: Any) -> str:
    """Any value as text that can be sent."""
    if not isinstance(value, str):
        try:
            value = json.dumps(value, ensure_ascii=False, default=str)
        except (TypeError, ValueError):
            # JSON has no keys such as tuples.
            value = repr(value)
    return str(value).encode(errors="replace").decode()


def refusal(decision: Decision) -> str:
    """What a model is told of a call that was not approved."""
    if decision.expired:
        return "The tool call was denied, since nobody approved it in time."
    return f"The tool call was denied. {decision.note}".strip()


def _amounts(usage: Any) -> tuple[int, ...]:
    return usage.input_tokens, usage.output_tokens, usage.requests
