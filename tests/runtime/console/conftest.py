import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.runtime.console.support import ADMIN_TOKEN, Visitor, start_desk


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One for all tests, each of which uses names of its own. Its API is called as the admin."""
    server = start_desk(tmp_path_factory.mktemp("console"))
    yield server
    server.kill()


# Playwright runs an event loop on this thread, so it must be gone before another module's tests.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "these tests need chromium on PATH; on Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_tab(browser, server, visitor):
    """Opens an address, signed in with a token unless that is None. No script may fail in it."""
    contexts, errors = [], []

    def open_at(address, token=ADMIN_TOKEN, **options):
        contexts.append(context := browser.new_context(base_url=server.url, **options))
        if token is not None:
            jar = visitor(token).http.cookies.jar
            fields = ("name", "value", "domain", "path")
            context.add_cookies([{name: getattr(each, name) for name in fields} for each in jar])
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(address)
        return tab

    yield open_at
    for context in contexts:
        context.close()
    assert not errors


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
