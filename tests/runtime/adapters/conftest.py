import asyncio
import functools
import os
import runpy
import sys
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

import perdure
import perdure.sync
from tests.support import ROOT, ControlledBackend, running

OFFLINE = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
# The hosts read some of these when they are imported.
os.environ.update(OFFLINE)


def on_asyncio(test):
    """The hosts need asyncio, and pytest would run an async test under trio."""

    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


async def cancel_during_its_commit(held, write):
    """Cancels a write whose commit is held open. Returns whether the cancellation waited."""
    backend = held.backend
    held.portal.call(backend.hold)
    task = asyncio.ensure_future(write)
    while held.engine.node.store.newest.synced:
        await asyncio.sleep(0.001)
    for _ in range(20):
        task.cancel()
        await asyncio.sleep(0)
    waited = not task.done()
    held.portal.call(backend.release)
    with pytest.raises(asyncio.CancelledError):
        await task
    return waited


@pytest.fixture(autouse=True)
def offline(isolated, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def blocking_rt():
    with perdure.sync.open_runtime("memory:") as rt:
        yield rt


@pytest.fixture(params=["asyncio", "trio", "connect", "sync"])
def any_rt(request, serve):
    """Each flavour of runtime, on a loop other than the test's."""
    with ExitStack() as stack:
        if request.param == "sync":
            yield stack.enter_context(perdure.sync.open_runtime("state.db"))
            return
        portal = stack.enter_context(
            start_blocking_portal("trio" if request.param == "trio" else "asyncio")
        )
        remote = request.param == "connect"
        opening = perdure.connect(serve().url) if remote else perdure.open_runtime("state.json")
        yield stack.enter_context(portal.wrap_async_context_manager(opening))


@pytest.fixture
def two_clients(serve):
    """They share nothing but a server in another process."""
    url = serve().url
    with perdure.sync.connect(url) as one, perdure.sync.connect(url) as other:
        yield one, other


class Held:
    """A runtime whose commits the test controls and can count."""

    def __init__(self, portal, backend, rt, engine):
        self.portal, self.backend, self.rt, self.engine = portal, backend, rt, engine

    @property
    def bytes_written(self):
        return sum(len(k) + len(v or b"") for b in self.backend.batches for k, v in b.items())


@pytest.fixture
def held():
    backend = ControlledBackend()
    with (
        start_blocking_portal("trio") as portal,
        portal.wrap_async_context_manager(running(backend)) as (rt, engine),
    ):
        yield Held(portal, backend, rt, engine)


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run
