import os
import secrets

import pytest

from perdure.chaos.postgres import scratch_postgres
from perdure.persist.local import lock
from tests.support import Server


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Settings come from the working directory, the home and the environment: all are new."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setattr(lock, "READER_PATIENCE_S", 0.3)
    for name in list(os.environ):
        if name.startswith(("DAL_", "PERDURE_", "OPENAI_", "ANTHROPIC_", "PG")):
            monkeypatch.delenv(name)
    # Otherwise every search would download a model.
    monkeypatch.setenv("PERDURE_RECALL_MODEL", "off")


@pytest.fixture(params=["state.json", "state.db"])
def store(request, tmp_path):
    """The path of a new store, on each disk backend in turn."""
    return tmp_path / request.param


@pytest.fixture(scope="session")
def postgres():
    with scratch_postgres("-c", "max_connections=200") as server:
        yield server


@pytest.fixture
def url(postgres):
    """A new store in PostgreSQL."""
    return f"{postgres.url}&schema=test_{secrets.token_hex(6)}"


@pytest.fixture
def serve():
    """Starts `perdure agent serve` with the given arguments."""
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
