"""Behind a real nginx with TLS and a path prefix: as shipped, and with a bare `proxy_pass`."""

import os
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from perdure.console.urls import url
from tests.runtime.a2a import support as a2a
from tests.runtime.adapters.conftest import on_asyncio
from tests.runtime.console.support import ADMIN_TOKEN, Screen, bury, put
from tests.runtime.console.test_access import ROUTES
from tests.runtime.mcp.support import initialize
from tests.runtime.server.support import eventually
from tests.support import ROOT, Server

HOST = "agents.example.org"
ADMIN = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
PREFIXES = ["/shipped/deep", "/bare"]

AROUND = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    %s
}
"""


def configuration(port, upstream):
    text = (ROOT / "configs" / "nginx.conf").read_text()
    bare = "location /bare/ { proxy_pass http://127.0.0.1:4040/; }"
    text = text.replace("location / {", bare + " location /shipped/deep/ {")
    text = text.replace(":4040", f":{upstream}").replace("listen 443", f"listen 127.0.0.1:{port}")
    return AROUND % text.replace(f"/etc/ssl/{HOST}/", "")


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    nginx = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    assert nginx, "these tests need nginx; on Debian: apt-get install nginx"
    certify = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout privkey.pem "
        f"-out fullchain.pem -subj /CN={HOST} -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = (ROOT / "configs" / "production.agent.toml").read_text()
    public = f'[agent]\npublic_url = "https://127.0.0.1:{port}{PREFIXES[0]}"\n'
    (folder / "agent.toml").write_text(settings.replace("[agent]\n", public))
    env = {"PERDURE_ADMIN_TOKEN": ADMIN_TOKEN}
    server = Server("--store", "state.db", *a2a.SHOP, cwd=folder, env=env)
    server.http.headers.update(ADMIN)
    (folder / "nginx.conf").write_text(configuration(port, server.port))
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: process.poll() is not None or is_listening(port))
            tls = ssl.create_default_context(cafile=folder / "fullchain.pem")
            yield SimpleNamespace(server=server, port=port, tls=tls)
        finally:
            process.kill()
            server.kill()


@pytest.fixture
def client(proxied):
    with httpx2.Client(
        base_url=f"https://127.0.0.1:{proxied.port}", verify=proxied.tls, trust_env=False
    ) as client:
        yield client


def test_the_server_says_that_all_need_a_token(proxied):
    assert "Every request needs a token" in proxied.server.process.stdout.readline()
    assert httpx2.get(proxied.server.url + "/status", trust_env=False).status_code == 401


@pytest.mark.parametrize("prefix", PREFIXES)
def test_nobody_has_a_role_without_a_token(client, prefix):
    for host in (HOST, "localhost"):
        client.headers["Host"] = host
        assert client.get(f"{prefix}/health").status_code == 200
        for path in ("/api/v1/delete_agent", "/api/v1/list_agents", "/message", "/mcp"):
            assert client.post(prefix + path, json={"agent": "serve_agent"}).status_code == 401
        assert client.get(f"{prefix}/status", headers=ADMIN).status_code == 200


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_last_slash_needs_no_redirect_and_events_are_not_held_back(client, prefix):
    client.headers.update(ADMIN | {"Accept": "application/json, text/event-stream"})
    assert client.post(f"{prefix}/mcp/", json=initialize()).status_code == 200
    assert client.get(f"{prefix}/status/").status_code == 200
    assert client.get(f"{prefix}/nothing/").status_code == 404
    with client.stream("GET", f"{prefix}/api/v1/events") as stream:
        assert next(stream.iter_lines()).startswith("id: ")


def test_every_address_in_the_console_stays_under_the_prefix(proxied, client):
    """Follows every link, and opens every screen, also those to which no link leads."""
    server, prefix = proxied.server, PREFIXES[0]
    put(server, "wiki", "first")
    put(server, "wiki", "[b](deep/b.md)")
    # So long that another process renders it.
    put(server, "wiki", "[a](../a.md)\n\n" + "word " * 4000, "deep/b.md")
    bury(server, "ada", "lost")
    server.api("remember", agent="ada", key="k", value="v")
    client.follow_redirects = True
    form = {"csrf": Screen(client.get(prefix + url())).field("csrf"), "token": ADMIN_TOKEN}
    signed_in = client.post(prefix + url("/sign-in"), data=form)
    assert "Secure" in signed_in.history[0].headers["set-cookie"]
    csrf = Screen(signed_in).field("csrf")

    query = {"name": "ada", "key": "k", "project": "wiki", "path": "a.md"}
    waiting = [(method, prefix + url(screen, **query)) for method, screen in ROUTES]
    waiting.sort(key=lambda request: request[0] == "GET")
    seen = set(waiting)
    while waiting:
        method, address = waiting.pop()
        response = client.request(
            method, address, data={"csrf": csrf} if method == "POST" else None
        )
        assert response.url.path.startswith(prefix + url()), address
        assert "nginx" not in response.text and response.status_code != 401, address
        if "html" not in response.headers["content-type"]:
            assert not re.search(r"""["'(`]/console""", response.text), address
            continue
        for tag, attributes in Screen(response).elements:
            for name, value in attributes.items():
                if name in ("href", "src", "action") or (value or "").startswith(url()):
                    assert value.startswith((prefix + url(), "#")), (address, tag, value)
                found = "GET", (value or "").partition("#")[0]
                if name in ("href", "src") and found[1] and found not in seen:
                    seen.add(found)
                    waiting.append(found)
    assert ("GET", prefix + url("/static/charts.js")) in seen
    assert ("GET", prefix + url("/page", project="wiki", path="/fs/deep/b.md")) in seen


def test_a_browser_signs_in_and_sends_a_message_under_each_prefix(proxied):
    proxied.server.api("spawn", agent="bo")
    rules = [f"--host-resolver-rules=MAP {HOST} 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=rules)
        for prefix in PREFIXES:
            root = f"https://{HOST}:{proxied.port}{prefix}"
            tab = browser.new_context(ignore_https_errors=True).new_page()
            tab.goto(root + url())
            tab.get_by_label("Token").fill(ADMIN_TOKEN)
            tab.get_by_role("button", name="Sign in").click()
            expect(tab.get_by_role("heading", level=1)).to_have_text("Overview")
            tab.goto(root + url("/agent", name="bo"))
            tab.locator("[name=content]").evaluate(
                "field => { field.value = 'hello'; field.form.requestSubmit() }"
            )
            expect(tab.locator(".asked").first).to_have_text("hello")
            address = tab.locator("[data-stream]").first.get_attribute("data-stream")
            follow = "address => fetch(address).then(reply => reply.headers.get('content-type'))"
            assert tab.evaluate(follow, address).startswith("text/event-stream")
            [cookie] = [each for each in tab.context.cookies() if "session" in each["name"]]
            assert (cookie["path"], cookie["secure"]) == (prefix + url(), True)
            tab.get_by_role("button", name="Sign out").click()
            expect(tab.get_by_role("heading", level=1)).to_have_text("Sign in")


@on_asyncio
async def test_an_a2a_client_follows_the_card_under_the_prefix(proxied):
    url = f"https://127.0.0.1:{proxied.port}{PREFIXES[0]}/a2a/support"
    async with a2a.connected(url, token=ADMIN_TOKEN, streaming=True, verify=proxied.tls) as client:
        task = await a2a.Reader(client.send_message(a2a.request("Hi"))).until()
    assert (a2a.state(task), a2a.answer(task)) == ("completed", "Hi")
