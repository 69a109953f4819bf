"""The program under test: how it is declared, loaded and opened."""

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behaviors, by_kind
from perdure.chaos.run import Life
from perdure.opening.runtime import run_runtime
from perdure.persist.errors import Invalid
from perdure.persist.local.disk import Disk
from perdure.persist.local.location import DiskKind
from perdure.settings import Settings, load_settings
from perdure.user_code import import_source

BUILT_IN = "perdure.chaos.built_in:app"
BUILT_IN_FOR_NODES = "perdure.chaos.cluster_workload:app"

# Each kill costs the open turns an attempt, and would soon make dead letters of healthy inputs.
# A short lease makes for a short wait for a frozen node.
_DEFAULTS = {"max_attempts": 1000, "control_socket": False, "node_lease": 1.5}
_OF_THE_STORE = {
    "backend",
    "on_damage",
    "persist",
    "runtime_backend",
    "runtime_path",
    "runtime_persist",
}


@dataclass(frozen=True, kw_only=True)
class App:
    """`workload(rt, life)` is called over and over until the kill.

    After the kill the store is opened again, the behaviors finish what waits, and
    `invariant(rt, acknowledged)` raises, or returns False, if something is wrong.
    """

    workload: Callable[[Runtime, Life], Awaitable[object]]
    invariant: Callable[[Runtime, list[Any]], Awaitable[object]]
    behaviors: Behaviors = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    loop: Literal["trio", "asyncio"] = "trio"

    def __post_init__(self) -> None:
        _require_async(self.workload, "workload(rt, life)")
        _require_async(self.invariant, "invariant(rt, acknowledged)")
        by_kind(self.behaviors)
        if self.loop not in ("trio", "asyncio"):
            raise Invalid(f"loop is 'trio' or 'asyncio', not {self.loop!r:.60}")
        for key in _OF_THE_STORE.intersection(self.settings):
            raise Invalid(f"an App cannot set {key}, since `perdure chaos` chooses the store")
        _settings_of(self)


def _require_async(function: Callable[..., object], call: str) -> None:
    if not inspect.iscoroutinefunction(function):
        raise Invalid(f"an App needs `async def {call}`, not {function!r:.60}")
    try:
        inspect.signature(function).bind(None, None)
    except TypeError as error:
        raise Invalid(f"an App needs `async def {call}`: {error}") from None


def _settings_of(app: App) -> dict[str, Any]:
    """Without those of `agent.toml` and the variables, so that a run is the same anywhere."""
    loaded = load_settings(given := _DEFAULTS | dict(app.settings))
    return {key: getattr(loaded, key) for key in given}


@functools.cache
def load_app(spec: str) -> App:
    """`spec` is a module or a file, and `:name` unless that is `app`."""
    source, _, name = spec.partition(":")
    # Standard output is for the report.
    with redirect_stdout(sys.stderr):
        module = import_source(source)
    if not hasattr(module, name := name or "app"):
        raise Invalid(f"{source} defines no {name!r}; name an App, as in {source}:NAME")
    if not isinstance(app := getattr(module, name), App):
        raise Invalid(f"{name} in {source} must be a perdure.chaos.App, not {app!r:.60}")
    return app


@dataclass(frozen=True)
class Subject:
    """An app on a store, and the file of what it has acknowledged there."""

    spec: str
    store: Path
    acks: Path
    backend: DiskKind | None = None
    # Of a database, to use in place of the file.
    url: str | None = None

    @property
    def app(self) -> App:
        return load_app(self.spec)

    @property
    def settings(self) -> Settings:
        given, location = _settings_of(self.app), self.url or str(self.store)
        return Settings(**given, runtime_path=location, runtime_backend=self.backend)

    def open(self, disk: Disk | None = None) -> AbstractAsyncContextManager[Runtime]:
        return run_runtime(self.settings, self.app.behaviors, disk)
