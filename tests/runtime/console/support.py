"""A client that uses the console as a browser without JavaScript does."""

import os
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx2
import pytest

from perdure.console.urls import url
from tests.runtime.server.support import eventually
from tests.support import Server

ADMIN_TOKEN = "admin-token-of-the-tests"


def start_desk(folder, *arguments):
    """A server with the behaviors of `desk.py`, whose API is called as the admin."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith(("DAL_", "PERDURE_", "PG")):
                patch.delenv(name)
        env = {"HOME": str(folder), "PERDURE_ADMIN_TOKEN": ADMIN_TOKEN}
        desk = Path(__file__).with_name("desk.py")
        server = Server("--behavior", desk, *arguments, cwd=folder, env=env)
    server.http.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
    return server


class Screen(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self._address = response.status_code, str(response.url)
        self.elements, self.text = [], ""
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        for name in found.keys() & {"href", "src", "action", "formaction", "data-source"}:
            # As a browser resolves it, and with no host.
            if (found[name] or "").startswith("."):
                found[name] = (
                    urlsplit(urljoin(self._address, found[name]))
                    ._replace(scheme="", netloc="")
                    .geturl()
                )
        self.elements.append((tag, found))

    def handle_data(self, data):
        self.text += data

    def all(self, tag, **wanted):
        found = [attributes for name, attributes in self.elements if name == tag]
        return [attributes for attributes in found if wanted.items() <= attributes.items()]

    def field(self, name):
        return self.all("input", name=name)[0]["value"]

    def links(self, start=""):
        return [a["href"] for a in self.all("a") if a["href"].startswith(start)]


class Visitor:
    def __init__(self, server):
        self.http = httpx2.Client(
            base_url=server.url, trust_env=False, verify=False, follow_redirects=True, timeout=60
        )

    def open(self, address):
        return Screen(self.http.get(address))

    def get(self, screen="", /, **query):
        return self.open(url(screen, **query))

    def post(self, screen, form=None, /, **query):
        form = {"csrf": self.get("/kbs").field("csrf")} | (form or {})
        return Screen(self.http.post(url(screen, **query), data=form))

    def sign_in(self, token):
        form = {"csrf": self.get("/sign-in").field("csrf"), "token": token}
        return self.http.post(url("/sign-in"), data=form)


def put(server, project, content, path="a.md"):
    return server.api("page_put", project=project, path=path, content=content)["version"]


def content_of(server, project, path="a.md"):
    return server.api("page_get", project=project, path=path)["content"]


def bury(server, agent, body):
    """Makes a dead letter for an agent that could take it again, and returns its id."""
    server.api("spawn", agent=agent)
    message_id = server.api("send", to=agent, body=body)
    server.api("delete_agent", agent=agent)
    server.api("spawn", agent=agent)
    return message_id


def ask(server, agent, body, kind="planner", **more):
    """Sends, and waits for the outcome."""
    sent = server.api("send", to=agent, body=body, kind=kind, awaited=True, **more)
    return server.api("wait_for_message", agent=agent, message_id=sent)


def ask_for_refund(server, agent, order=17, **more):
    """Gives the ids of the message, and of the approval that its turn waits for."""
    sent = server.api(
        "send", to=agent, body={"order": order, **more}, kind="support", sender="shop"
    )

    def approval():
        waits = server.api("list_waits", agent=agent)
        return next(
            (w["target"] for w in waits if (w["id"], w["kind"]) == (sent, "approval")), None
        )

    eventually(approval)
    return sent, approval()
