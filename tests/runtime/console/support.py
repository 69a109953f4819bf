"""A client that uses the console as a browser without JavaScript does."""

from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

import httpx2

from perdure.console.urls import url

ADMIN_TOKEN = "admin-token-of-the-tests"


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
