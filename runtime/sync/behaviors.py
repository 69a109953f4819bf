"""Plain functions as behaviors. The workers' loop waits for each, while it runs in a thread."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

import trio

from perdure.api.turns import behaviors, places
from perdure.api.turns.attempt import Unwound
from perdure.api.turns.turn import Turn as AsyncTurn
from perdure.links.link import BlockingLink
from perdure.persist.errors import TurnCancelled
from perdure.sync.deriving import not_awaitable
from perdure.sync.handles import Turn


@dataclass(frozen=True)
class Behavior(behaviors.Behavior):
    __doc__ = behaviors.Behavior.__doc__

    handle: Callable[[Turn], Any]  # type: ignore[assignment]
    _: KW_ONLY
    migrate: Callable[[Turn, int], object] | None = None  # type: ignore[assignment]


Behaviors = Mapping[str, Callable[[Turn], Any] | behaviors.Handler | behaviors.Behavior]


def checked(given: Any) -> dict[str, behaviors.Behavior]:
    return behaviors.by_kind(given)


def awaitable(behavior: behaviors.Behavior, link: BlockingLink) -> behaviors.Behavior:
    return behaviors.Behavior(
        _threaded(behavior.handle, link),
        version=behavior.version,
        migrate=None if behavior.migrate is None else _threaded(behavior.migrate, link),
        retry=behavior.retry,
        concurrency=behavior.concurrency,
    )


def _threaded(function: Callable[..., Any], link: BlockingLink) -> Callable[..., Awaitable[Any]]:
    if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        return function

    async def run(turn: AsyncTurn, *arguments: Any) -> Any:
        turn._attempt.link = link
        result = await _in_a_thread(function, Turn(turn), *arguments)
        return not_awaitable(result, "make the behavior itself an `async def`")

    return run


async def _in_a_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """A cancellation leaves the thread behind, to end in its own time."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    outcomes: asyncio.Queue[Any] = asyncio.Queue()

    def deliver(outcome: object) -> None:
        # The loop may have been closed meanwhile.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(outcomes.put_nowait, outcome)

    # Unlike asyncio's and anyio's, trio's pooled threads do not hold up the interpreter's exit.
    trio.lowlevel.start_thread_soon(
        lambda: context.run(function, *arguments), deliver, name="perdure behavior"
    )
    outcome = await outcomes.get()
    try:
        return outcome.unwrap()
    except (Exception, Unwound, TurnCancelled):
        raise
    except BaseException as error:
        # It came from the behavior's thread, so it is no request to stop this one.
        raise RuntimeError(f"the behavior raised {error!r}") from error


def current_turn() -> Turn:
    """The turn that the caller is a part of, for a tool that is given none."""
    return Turn(places.current_turn())
