import pytest

import perdure


@pytest.fixture
async def rt():
    async with perdure.open_runtime("memory:") as runtime:
        yield runtime


@pytest.fixture
async def wiki(rt):
    return rt.pages("wiki")
