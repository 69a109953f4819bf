import anyio
import pytest

import perdure
from tests.runtime.adapters.durable.scripted import FRAMEWORKS


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


def opened(behavior, others=None, store="memory:", **settings):
    """Its turns are unwound at every wait, and tried again at once."""
    settings = {"park_after": 0, "retry_delay": 0.001, **settings}
    return perdure.open_runtime(store, behaviors={"ai": behavior, **(others or {})}, **settings)


async def next_approval(rt):
    while not (approvals := await rt.approvals()):
        if letters := await rt.dead_letters():
            pytest.fail(letters[0].reason)
        await anyio.sleep(0.005)
    return approvals[0]
