import os

import pytest

from tests.runtime.console.support import ADMIN_TOKEN, Visitor
from tests.support import Server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One for all tests, each of which uses names of its own. Its API is called as the admin."""
    folder = tmp_path_factory.mktemp("console")
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith(("DAL_", "PERDURE_")):
                patch.delenv(name)
        server = Server(cwd=folder, env={"HOME": str(folder), "PERDURE_ADMIN_TOKEN": ADMIN_TOKEN})
    server.http.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
    yield server
    server.kill()


@pytest.fixture
def visitor(server):
    """Makes a client that is signed in with a token, or else not at all."""
    made = []

    def make(token=None):
        made.append(client := Visitor(server))
        if token is not None:
            assert client.sign_in(token).status_code == 200
        return client

    yield make
    for client in made:
        client.http.close()


@pytest.fixture
def admin(visitor):
    return visitor(ADMIN_TOKEN)


@pytest.fixture
def name(request):
    """For the agents, projects and tokens of one test."""
    return request.node.name
