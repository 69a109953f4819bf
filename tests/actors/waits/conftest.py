import pytest

import perdure
from perdure.testing.simulation import simulate


def pytest_itemcollected(item):
    if "opened" in item.fixturenames:
        item.add_marker(pytest.mark.trio(run=simulate), append=False)


@pytest.fixture(params=[0, 3600], ids=["parked", "in memory"])
def opened(request):
    """Opens a runtime in memory, whose turns are unwound at every wait or at none."""

    def open_with(behaviors, **settings):
        return perdure.open_runtime(
            "memory:", behaviors=behaviors, park_after=request.param, **settings
        )

    return open_with
