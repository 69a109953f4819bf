"""`open_runtime` and `connect` for blocking code, and the handle that they give."""

import os
from collections.abc import Awaitable
from typing import Any, Self

from perdure.api.connecting import CONCURRENCY, RETRY_FOR_S, remote_main
from perdure.api.runtime import Runtime as AsyncRuntime
from perdure.api.runtime import settings_for
from perdure.engine import engine_main
from perdure.links.link import BlockingLink, finish
from perdure.sync.behaviors import Behaviors, checked
from perdure.sync.deriving import Handle, blocking, giving
from perdure.sync.handles import Agent, KnowledgeBase, Pages
from perdure.sync.host import Host


def open_runtime(
    location: str | os.PathLike[str] | None = None,
    *,
    behaviors: Behaviors | None = None,
    **settings: Any,
) -> "Runtime":
    """Open a store. It is closed cleanly by `with`, by `close`, or when the interpreter exits.

    The arguments are those of `perdure.open_runtime`. Each turn of a plain function has a thread.
    """
    loaded, handlers = settings_for(location, settings), checked(behaviors)
    host = Host(engine_main(loaded), handlers, loaded.concurrency)
    host.service.behaviors = list(handlers)
    return Runtime(host)


def connect(
    url: str,
    *,
    token: str | None = None,
    behaviors: Behaviors | None = None,
    concurrency: int = CONCURRENCY,
    retry_for: float = RETRY_FOR_S,
) -> "Runtime":
    """Use the store of a `perdure agent serve`. The arguments are those of `perdure.connect`."""
    main = remote_main(url, token, concurrency, retry_for)
    return Runtime(Host(main, checked(behaviors), concurrency))


def _agent(spawning: Awaitable[object]) -> Agent:
    return Agent(finish(spawning))


def _agents(listing: Awaitable[list[Any]]) -> list[Agent]:
    return [*map(Agent, finish(listing))]


class Runtime(Handle, of=AsyncRuntime):
    def __init__(self, host: Host[Any]) -> None:
        self._host = host
        self._link = BlockingLink(host.link)
        super().__init__(AsyncRuntime(self._link, host.kinds))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the running turns and close. From any thread, and any number of times."""
        self._host.close()

    spawn = giving(_agent, AsyncRuntime.spawn)
    agent = giving(Agent, AsyncRuntime.agent)
    kb = giving(KnowledgeBase, AsyncRuntime.kb)
    pages = giving(Pages, AsyncRuntime.pages)
    agents = giving(_agents, AsyncRuntime.agents)
    send = blocking(AsyncRuntime.send)
    ask = blocking(AsyncRuntime.ask)
    publish = blocking(AsyncRuntime.publish)
    assign = blocking(AsyncRuntime.assign)
    task = blocking(AsyncRuntime.task)
    result = blocking(AsyncRuntime.result)
    cancel = blocking(AsyncRuntime.cancel)
    idle = blocking(AsyncRuntime.idle)
    dead_letters = blocking(AsyncRuntime.dead_letters)
    retry_dead_letters = blocking(AsyncRuntime.retry_dead_letters)
    purge_dead_letters = blocking(AsyncRuntime.purge_dead_letters)
    register_skill = blocking(AsyncRuntime.register_skill)
    skills = blocking(AsyncRuntime.skills)
    status = blocking(AsyncRuntime.status)
    compact = blocking(AsyncRuntime.compact)
    backup = blocking(AsyncRuntime.backup)
