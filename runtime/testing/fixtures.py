"""The pytest plugin. A project asks for it with `pytest_plugins = ["perdure.testing.fixtures"]`.

It has no entry point, so that the test runs of those who do not ask are left alone.
"""

from collections.abc import AsyncIterator
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Any

import pytest

from perdure.api.runtime import Runtime
from perdure.opening.runtime import open_runtime
from perdure.testing.disk import SimulatedDisk
from perdure.testing.simulation import simulate

try:
    from pytest_trio import trio_fixture
except ImportError as error:
    raise ImportError("perdure's fixtures need: pip install 'perdure[testing]'") from error

_FIXTURES = {"perdure_runtime", "perdure_disk"}


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "perdure(behaviors=None, **settings): how to open perdure_runtime"
    )


def pytest_itemcollected(item: pytest.Item) -> None:
    """An async test that uses a fixture of ours, even through another, runs in a simulation."""
    if (
        isinstance(item, pytest.Function)
        and iscoroutinefunction(item.obj)
        and _FIXTURES.intersection(item.fixturenames)
    ):
        item.add_marker(pytest.mark.trio(run=simulate), append=False)


@trio_fixture  # type: ignore[untyped-decorator]
async def perdure_runtime(request: pytest.FixtureRequest) -> AsyncIterator[Runtime]:
    """A runtime in memory, on a clock that jumps ahead whenever all tasks wait."""
    options: dict[str, Any] = {"park_after": 0}
    # The mark that is closest to the test wins.
    for mark in reversed(list(request.node.iter_markers("perdure"))):
        if mark.args:
            raise TypeError("the perdure mark takes keywords, as in perdure(behaviors={...})")
        options |= mark.kwargs
    async with open_runtime("memory:", **options) as runtime:
        yield runtime


@pytest.fixture
def perdure_disk(tmp_path: Path) -> SimulatedDisk:
    """An empty `SimulatedDisk`. An async test that uses it runs on the jumping clock too."""
    (folder := tmp_path / "perdure_disk").mkdir()
    return SimulatedDisk(folder)
