import pytest

from tests.runtime.compat.zpm.support import opened


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(home := tmp_path / "share"))
    return home


@pytest.fixture
async def zpm():
    """A client with no project."""
    async with opened() as client:
        yield client
