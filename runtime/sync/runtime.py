"""`open_runtime` and `connect` for blocking code."""

import os
from typing import Any

from perdure.api.runtime import Runtime as AsyncRuntime
from perdure.links.link import BlockingLink
from perdure.opening.connecting import CONCURRENCY, RETRY_FOR_S, remote_main
from perdure.opening.engine import engine_main
from perdure.opening.runtime import settings_for
from perdure.sync.behaviors import Behaviors, checked
from perdure.sync.handles import Runtime
from perdure.sync.host import Host


def open_runtime(
    location: str | os.PathLike[str] | None = None,
    *,
    behaviors: Behaviors | None = None,
    deps: Any = None,
    start: bool = True,
    **settings: Any,
) -> Runtime:
    """Open a store. It is closed cleanly by `with`, by `close`, or when the interpreter exits.

    The arguments are those of `perdure.open_runtime`. Each turn of a plain function has a thread.
    """
    loaded, handlers = settings_for(location, settings), checked(behaviors)
    host = Host(
        engine_main(loaded), handlers, loaded.concurrency, deps, start, loaded.shutdown_grace
    )
    host.service.behaviors = list(handlers)
    return _runtime_of(host)


def connect(
    url: str,
    *,
    token: str | None = None,
    behaviors: Behaviors | None = None,
    concurrency: int = CONCURRENCY,
    retry_for: float = RETRY_FOR_S,
    deps: Any = None,
    start: bool = True,
) -> Runtime:
    """Use the store of a `perdure agent serve`. The arguments are those of `perdure.connect`."""
    main = remote_main(url, token, concurrency, retry_for)
    return _runtime_of(Host(main, checked(behaviors), concurrency, deps, start))


def _runtime_of(host: Host[Any]) -> Runtime:
    return Runtime(AsyncRuntime(BlockingLink(host.link), host.workers), host.close)
