"""`open_runtime`, which puts an engine and the workers together."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behaviors, by_kind
from perdure.api.turns.workers import run_behaviors
from perdure.opening.engine import start_engine
from perdure.persist.local.disk import Disk
from perdure.settings import Settings, load_settings


@asynccontextmanager
async def open_runtime(
    location: str | os.PathLike[str] | None = None,
    *,
    behaviors: Behaviors | None = None,
    deps: Any = None,
    start: bool = True,
    **settings: Any,
) -> AsyncIterator[Runtime]:
    """Open a store, under trio or asyncio, and close it cleanly on exit.

    `location` is a `.json` file, a `.db` file for SQLite, a `postgresql://` URL, or `"memory:"`.
    Without one, it comes from the environment, `agent.toml` or `dal.toml`, as do the settings.
    `behaviors` maps a kind of agent to the function that takes its turns while the block runs.
    They get `deps` as `turn.deps`. With `start=False` they wait for `Runtime.start`.
    """
    async with run_runtime(
        settings_for(location, settings), behaviors, deps=deps, start=start
    ) as runtime:
        yield runtime


@asynccontextmanager
async def run_runtime(
    settings: Settings,
    behaviors: Behaviors | None,
    disk: Disk | None = None,
    *,
    deps: Any = None,
    start: bool = True,
) -> AsyncIterator[Runtime]:
    handlers = by_kind(behaviors)
    async with (
        start_engine(settings, disk=disk) as running,
        run_behaviors(
            running.link,
            handlers,
            settings.concurrency,
            deps=deps,
            start=start,
            grace_s=settings.shutdown_grace,
        ) as workers,
    ):
        running.engine.behaviors = list(handlers)
        yield Runtime(running.link, workers)


def settings_for(location: str | os.PathLike[str] | None, given: dict[str, Any]) -> Settings:
    return load_settings(given if location is None else given | {"runtime_path": location})
