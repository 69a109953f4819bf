"""The behavior that each `durable` gives."""

import inspect
from collections.abc import Callable, Collection, Coroutine
from functools import partial
from typing import Any

from perdure.adapters.durable.run import Options, Run
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.turn import Turn
from perdure.persist.errors import Invalid

Answer = Callable[[Run, dict[str, Any]], Coroutine[Any, Any, Any]]

_OF_A_BEHAVIOR = ("version", "migrate", "retry", "concurrency")
# With these a framework would keep the conversation, or take another prompt.
_OURS = (
    "context",
    "conversation",
    "infer_name",
    "input",
    "message_history",
    "self",
    "session",
    "starting_agent",
    "user_prompt",
)


def behavior_of(
    answer: Answer,
    options: Options,
    more: dict[str, Any],
    call: Callable[..., Any],
    description: str | None = None,
) -> Behavior:
    """Of `more`, `answer` gets those that are not for the `Behavior`, to pass on to `call`."""
    given = {name: value for name, value in more.items() if name not in _OF_A_BEHAVIOR}
    _require_known(given, inspect.signature(call).parameters)

    async def handle(turn: Turn) -> Any:
        run = Run(turn, options)
        return await run.drive(partial(answer, run, given))

    # An agent card shows it.
    handle.__doc__ = description
    return Behavior(handle, **{name: more[name] for name in more.keys() - given.keys()})


def _require_known(given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name in _OURS or name not in known:
            raise Invalid(f"durable has no argument {name!r}")
