"""The blocking handles. What is not written here is derived from the async namesake."""

from collections.abc import Callable
from typing import Any, Self

from perdure.api.agent import Agent as AsyncAgent
from perdure.api.kb import KnowledgeBase as AsyncKnowledgeBase
from perdure.api.pages import Pages as AsyncPages
from perdure.api.runtime import Runtime as AsyncRuntime
from perdure.api.turns.kb import TurnKnowledgeBase as AsyncTurnKnowledgeBase
from perdure.api.turns.turn import Turn as AsyncTurn
from perdure.api.turns.writes import run_step
from perdure.links.link import finish
from perdure.sync.deriving import Handle, not_awaitable


class Pages(Handle, of=AsyncPages):
    pass


class KnowledgeBase(Handle, of=AsyncKnowledgeBase):
    pass


class TurnKnowledgeBase(Handle, of=AsyncTurnKnowledgeBase):
    pass


class Turn(Handle, of=AsyncTurn):
    def once(self, name: str, fn: Callable[..., Any], *args: Any, as_type: Any = None) -> Any:
        async def call() -> Any:
            return not_awaitable(fn(*args), "give `once` a plain function")

        return finish(run_step(self._inner, name, fn, args, call, as_type))


class Agent(Handle, of=AsyncAgent):
    pass


class Runtime(Handle, of=AsyncRuntime):
    def __init__(self, inner: AsyncRuntime, close: Callable[[], None]) -> None:
        super().__init__(inner)
        self._link = inner._link
        self._close = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the running turns and close. From any thread, and any number of times."""
        self._close()
