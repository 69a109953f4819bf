"""The REST routes for pages, on a real server."""

import datetime as dt
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support import Server

ADMIN = "an-admin-token-for-tests"
MIB = 1024 * 1024
MARKDOWN = {"Content-Type": "text/markdown; charset=utf-8"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def version_of(content):
    return "sha256:" + hashlib.sha256(content.encode()).hexdigest()


def new_token(server, name, **options):
    body = {"name": name} | options
    made = server.http.post("/api/v1/create_token", json=body, headers=bearer(ADMIN))
    return made.json()["result"]


class Hub:
    """One project, as one token sees it."""

    def __init__(self, server, project, token=None):
        self.server, self.project, self.token = server, project, token

    def as_(self, token):
        return Hub(self.server, self.project, token)

    def send(self, method, route, headers=None, **options):
        url = f"/api/v1/projects/{quote(self.project, safe='')}/kb/{route}"
        headers = bearer(self.token) | (headers or {})
        return self.server.http.request(method, url, headers=headers, **options)

    def ok(self, *request, **options):
        response = self.send(*request, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def put(self, path, content, **fields):
        return self.ok("PUT", f"pages/{quote(path)}", json={"content": content} | fields)

    def problem(self, *request, **options):
        response = self.send(*request, **options)
        assert response.headers["content-type"] == "application/problem+json", response.text
        found = response.json()
        assert found["status"] == response.status_code and found["title"] and found["detail"]
        return found

    def refusal(self, *request, **options):
        found = self.problem(*request, **options)
        return found["status"], found["code"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "agent.toml").write_text(f"[agent]\nproject_quota = {MIB + 1000}\n")
    served = Server("--store", "state.db", env={"PERDURE_ADMIN_TOKEN": ADMIN}, cwd=folder)
    served.ada = new_token(served, "ada")
    yield served
    served.kill()


@pytest.fixture
def hub(server, request):
    return Hub(server, request.node.name, server.ada)


def test_a_page_is_written_read_deleted_and_restored(hub):
    first = hub.put("notes/a.md", "one", if_version="absent")
    lint = first.pop("lint")
    assert first == {
        "ok": True,
        "path": "/fs/notes/a.md",
        "version": version_of("one"),
        "size_bytes": 3,
        "warnings": [],
    }
    assert "missing_frontmatter" in [finding["code"] for finding in lint]
    text, guard = "\ufefftwó\r\n", {"if_version": first["version"]}
    hub.ok("PUT", "pages/notes/a.md", MARKDOWN, content=text.encode(), params=guard)

    page = hub.ok("GET", "pages/notes/a.md")
    assert page.keys() == {"path", "content", "version", "size_bytes", "last_write"}
    assert (page["content"], page["last_write"]["actor"]) == (text, "ada")
    assert dt.datetime.fromisoformat(page["last_write"]["at"]).tzinfo == dt.UTC
    old = hub.ok("GET", "pages/notes/a.md", params={"version": first["version"]})
    assert (old["content"], old["current"], old["actor"]) == ("one", False, "ada")
    assert "last_write" not in old

    assert hub.refusal("DELETE", "pages/notes") == (400, "invalid_argument")
    assert hub.refusal("DELETE", "pages/notes/a.md", params=guard) == (409, "conflict")
    assert hub.ok("DELETE", "pages/notes//a.md/") == {"ok": True, "path": "/fs/notes/a.md"}
    assert hub.refusal("GET", "pages/notes/a.md") == (404, "not_found")
    revert = {"version": first["version"]}
    changed = [hub.ok("POST", "pages/notes/a.md/revert", json=revert)["changed"] for _ in "12"]
    assert changed == [True, False]

    newest = hub.ok("GET", "versions?path=notes/a.md&limit=3")
    assert [row["op"] for row in newest["versions"]] == ["kb.revert", "kb.delete", "kb.put"]
    assert (newest["path"], newest["total"], newest["truncated"]) == ("/fs/notes/a.md", 4, True)
    rest = hub.ok("GET", f"versions?path=notes/a.md&before={newest['next_before']}")
    assert [row["summary"] for row in rest["versions"]] == ["created"] and not rest["truncated"]


def test_a_project_is_listed_and_surveyed(hub):
    hub.put("index.md", "---\ntype: index\ntitle: Home\n---\n[a](notes/a.md)")
    hub.put("notes/a.md", "---\ntype: note\ntags: [x]\nstale_after: 2001-01-01\n---\n# A")
    hub.as_(ADMIN).put("notes/b.md", "b")
    top = hub.ok("GET", "pages")["entries"]
    assert top[1] == {"path": "/fs/notes", "type": "dir", "size_bytes": 0, "children": 2}
    assert hub.ok("GET", "pages?prefix=notes&limit=1")["truncated"] is True
    assert len(hub.ok("GET", "pages?prefix=notes&after=/fs/notes/a.md")["entries"]) == 1
    _, a, b = hub.ok("GET", "pages?meta=1")["entries"]
    assert (a["frontmatter"]["tags"], a["trust"], a["stale"]) == (["x"], "unverified", True)
    assert b["last_write"]["actor"] == "human"

    assert hub.ok("GET", "backlinks?path=notes/a.md") == [{"path": "/fs/index.md", "title": "Home"}]
    assert "orphan_page" in [found["code"] for found in hub.ok("GET", "lint?fresh=1")["findings"]]
    stats = hub.ok("GET", "stats")
    assert (stats["pages"], stats["stale"], stats["last_change_by"]) == (3, 1, "human")
    log = hub.ok("GET", "history?actor=ada&prefix=notes&op=kb.put")
    assert ([row["path"] for row in log["rows"]], log["total"]) == (["/fs/notes/a.md"], 1)


@pytest.mark.parametrize(
    "name", ["a/revert", "a/review", "crème brûlée.md", "100%.md", "%2F.md", "why?.md", "c#.md"]
)
def test_a_page_may_have_any_name(server, name):
    hub = Hub(server, f"team/{name}", ADMIN)
    route, first = f"pages/{quote(name)}", hub.put(name, "one")
    assert first["path"] == f"/fs/{name}"
    hub.ok("POST", f"{route}/review")
    assert "by: human" in hub.ok("GET", route)["content"]
    hub.ok("POST", f"{route}/revert", json={"version": first["version"]})
    assert hub.ok("GET", route)["content"] == "one"
    assert hub.ok("GET", "versions", params={"path": name})["total"] == 3
    assert hub.ok("DELETE", route)["path"] == f"/fs/{name}"


def test_each_refusal_has_its_own_code_and_keeps_nothing(hub):
    current = hub.put("a.md", "x" * MIB)["version"]

    def put(route, content=b"new"):
        return hub.refusal("PUT", f"pages/{route}", MARKDOWN, content=content)

    for bad in ("", "a%5Cb", "a%0Ab", "a.md%0A", "%FF", "/kv/a", "x" * 600, "a.md/b"):
        assert put(bad) == (400, "invalid_argument"), bad
    assert put("b.md", b"x" * (MIB + 1)) == (413, "payload_too_large")
    assert put("b.md", b"y" * 2000) == (413, "project_full")
    assert put("b.md", b"\xff") == put("a.md?ifversion=absent") == (400, "invalid_argument")
    stale = hub.problem("PUT", "pages/a.md?if_version=absent", json={"content": "new"})
    assert (stale["status"], stale["code"], stale["current_version"]) == (409, "conflict", current)
    assert stale["detail"].endswith(f"current_version={current}")

    for body in ({}, [], {"content": 1}, {"content": "\ud800"}, {"content": "", "actor": "bo"}):
        as_json = {"Content-Type": "application/json"}
        assert hub.refusal("PUT", "pages/b.md", as_json, content=json.dumps(body))[0] == 400
    assert "4 MiB" in hub.problem("PUT", "pages/b.md", json={"content": "x" * 4 * MIB})["detail"]
    assert hub.refusal("PUT", "pages/b.md", data={"content": "x"}) == (415, "invalid_argument")
    assert hub.refusal("GET", "pages?limit=many") == (400, "invalid_argument")
    assert hub.refusal("GET", "nothing") == (404, "not_found")
    assert hub.refusal("PATCH", "stats")[0] == 405
    assert hub.ok("GET", "history")["total"] == 1


def test_a_repeat_with_its_key_gets_the_first_reply(hub):
    key, body = {"Idempotency-Key": "k"}, {"content": "one", "if_version": "absent"}
    first, again = (hub.ok("PUT", "pages/a.md", key, json=body) for _ in "12")
    assert first == again
    other = hub.problem("PUT", "pages/a.md", key, json={"content": "two"})
    assert other["code"] == "conflict" and "current_version" not in other
    for _ in "12":
        hub.ok("DELETE", "pages/a.md", {"Idempotency-Key": "d"})
    assert hub.ok("GET", "history")["total"] == 2


def test_of_twenty_writers_on_one_version_one_wins(hub):
    read = hub.put("a.md", "start")["version"]

    def write(number):
        return hub.send("PUT", "pages/a.md", json={"content": str(number), "if_version": read})

    with ThreadPoolExecutor(20) as pool:
        replies = sorted(pool.map(write, range(20)), key=lambda reply: reply.status_code)
    assert [reply.status_code for reply in replies] == [200] + [409] * 19
    winner = replies[0].json()["version"]
    assert {reply.json()["current_version"] for reply in replies[1:]} == {winner}
    assert hub.ok("GET", "pages/a.md")["version"] == winner


def test_an_entry_of_an_agents_memory_is_promoted(server, hub):
    server.api("spawn", agent="bo", kind="manual")
    server.api("remember", agent="bo", key="/fs/draft.md", value="A finding.")
    body = {"from_path": "/fs/draft.md", "to_path": "a.md", "type": "note"}
    assert hub.refusal("POST", "promote", json=body) == (404, "not_found")
    done = hub.ok("POST", "promote", json=body | {"from_session_id": "bo"})
    assert done.keys() == {"ok", "path", "version", "lint"}
    content = hub.ok("GET", "pages/a.md")["content"]
    assert content == "---\ntype: note\nsources:\n- agent:bo/fs/draft.md\n---\nA finding."


def test_each_route_needs_its_role_before_the_body_is_read(server, hub):
    old = hub.put("a.md", "one")["version"]
    hub.put("a.md", "two")
    reader = hub.as_(new_token(server, "reader", role="read-only"))
    for route in ("pages", "pages/a.md", "versions?path=a.md", "history", "lint", "stats"):
        reader.ok("GET", route)
    for_admins = [("DELETE", "versions?path=a.md"), ("POST", "pages/a.md/review")]
    writes = [("PUT", "pages/a.md"), ("DELETE", "pages/a.md"), ("POST", "pages/a.md/revert")]
    for request in [*writes, ("POST", "promote"), *for_admins]:
        assert reader.refusal(*request, content=b"{") == (403, "forbidden")
    for request in for_admins:
        assert hub.refusal(*request) == (403, "forbidden")
        assert hub.as_(None).refusal(*request) == (401, "unauthenticated")
    unknown = hub.as_("perdure_unknown")
    assert unknown.refusal("GET", "pages") == (401, "unauthenticated")
    assert unknown.send("GET", "pages").headers["www-authenticate"] == "Bearer"

    assert hub.as_(ADMIN).ok("DELETE", "versions?path=a.md") == {
        "ok": True,
        "path": "/fs/a.md",
        "versions_forgotten": 1,
        "bytes_forgotten": 3,
        "unreferenced_forgotten": 0,
    }
    assert hub.refusal("GET", f"pages/a.md?version={old}") == (404, "not_found")


def test_a_token_for_one_project_sees_no_other(server):
    token = new_token(server, "guest", projects=["open"])
    headers, secret = bearer(token), Hub(server, "secret", ADMIN)

    def api(operation, **arguments):
        return server.http.post(f"/api/v1/{operation}", json=arguments, headers=headers)

    def refusals():
        guest = secret.as_(token)
        routes = ("pages", "pages/a.md", "versions?path=a.md", "history", "lint", "stats")
        found = [guest.problem("GET", route) for route in (*routes, "backlinks?path=a.md")]
        return [*found, guest.problem("PUT", "pages/a.md", json={"content": "mine"})]

    before_it_exists = refusals()
    with server.http.stream("GET", "/api/v1/events", headers=headers) as stream:
        secret.put("a.md", "walrus")
        api("page_put", project="open", path="a.md", content="walrus", actor="someone else")
        data = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        first = next(event for event in data if event["type"] == "kb_written")
    assert (first["project"], first["actor"]) == ("open", "guest")
    assert refusals() == before_it_exists
    assert {found["code"] for found in before_it_exists} == {"not_found"}

    assert api("page_get", project="secret", path="a.md").status_code == 404
    assert [found["name"] for found in api("project_list").json()["result"]] == ["open"]
    for projects in (None, ["open", "secret"]):
        hits = api("page_search", query="walrus", projects=projects).json()["result"]["hits"]
        assert [hit["project"] for hit in hits] == ["open"]


def test_a_write_that_is_not_saved_says_so(serve):
    Path("state.json").write_text('{"version": 999}')
    hub = Hub(serve("--store", "state.json"), "default")
    assert hub.put("a.md", "one")["durable"] is False
    assert hub.ok("GET", "pages/a.md")["last_write"]["actor"] == "anonymous"
