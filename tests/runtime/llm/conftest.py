import pytest

from tests.runtime.llm.fake_provider import FakeProvider


@pytest.fixture
def setenv(isolated, monkeypatch):
    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.fixture
def home(tmp_path, setenv):
    """A developer's own ~/.dal/config.toml must not choose a real provider."""
    setenv({"HOME": str(tmp_path / "home")})
    return tmp_path / "home"


@pytest.fixture
def fake(home):
    provider = FakeProvider()
    yield provider
    provider.close()


@pytest.fixture
def openai(fake, setenv):
    """The fake provider, chosen as OpenAI."""
    setenv(fake.variables("openai"))
    return fake
