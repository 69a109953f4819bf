"""Signing in, forged forms, and what each role may do."""

import pytest

from perdure.console import agents, dead_letters, editor, history, knowledge, overview, wiki
from perdure.console.urls import url
from tests.runtime.console.support import ADMIN_TOKEN, Screen, bury, content_of, put

MODULES = (agents, dead_letters, editor, history, knowledge, overview, wiki)
ROUTES = [route for module in MODULES for route in module.HANDLERS]
ACTIONS = [screen for method, screen in ROUTES if method == "POST"]
FROM_ELSEWHERE = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}


def test_nothing_is_shown_without_a_session_even_to_a_bearer_token(server):
    for method, screen in ROUTES:
        response = server.http.request(method, url(screen))
        assert response.status_code == 401, screen
        assert "serve_agent" not in response.text


def test_the_link_gives_an_admin_a_cookie_that_holds_no_token(server, visitor):
    browser = visitor()
    response = browser.http.get(server.sign_in_link, headers=FROM_ELSEWHERE)
    assert "human · admin" in response.text
    cookie = response.history[0].headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    assert server.sign_in_link.partition("key=")[2] not in cookie


def test_the_cookie_and_the_key_open_nothing_outside_the_console(server, visitor):
    browser = visitor()
    cookie = browser.sign_in(ADMIN_TOKEN).history[0].headers["set-cookie"].partition(";")[0]
    assert ADMIN_TOKEN not in cookie
    secrets = (cookie.partition("=")[2], server.sign_in_link.partition("key=")[2])
    for headers in ({"Cookie": cookie}, *({"Authorization": f"Bearer {s}"} for s in secrets)):
        assert browser.http.post("/api/v1/list_tokens", headers=headers).status_code == 401


def test_wrong_keys_and_tokens_and_a_token_in_the_address_are_refused(visitor):
    browser = visitor()
    for key in ("", "wrong", "é", ADMIN_TOKEN):
        assert browser.get("/sign-in", key=key).status == 401
    for token in ("", "wrong", "é" * 5000):
        assert browser.sign_in(token).status_code == 401
    assert browser.http.post(url("/sign-in"), data={"token": ADMIN_TOKEN}).status_code == 403
    assert browser.get().status == 401


def test_only_the_console_can_be_linked_to_from_another_site(admin):
    assert admin.http.get("/messages", headers=FROM_ELSEWHERE).status_code == 403
    assert admin.http.post(url("/sign-out"), headers=FROM_ELSEWHERE).status_code == 403
    image = FROM_ELSEWHERE | {"Sec-Fetch-Dest": "image"}
    assert admin.http.get(url(), headers=image).status_code == 403


def test_a_session_ends_with_its_token_and_keeps_typed_text(server, visitor, name):
    browser = visitor(server.api("create_token", name=name))
    server.api("revoke_token", name=name)
    server.api("create_token", name=name)
    form = {"content": "an hour of work", "read": "absent"}
    screen = browser.post("/page/edit", form, project=name, path="a.md")
    assert screen.status == 401
    assert "an hour of work" in screen.text


def test_a_cookie_is_worthless_after_signing_out(admin):
    cookies = dict(admin.http.cookies)
    admin.post("/sign-out")
    admin.http.cookies.update(cookies)
    assert admin.get().status == 401


@pytest.mark.parametrize("whose", ["nobody's", "another session's"])
def test_every_action_needs_the_sessions_own_csrf_token(admin, visitor, whose):
    csrf = "" if whose == "nobody's" else visitor(ADMIN_TOKEN).get().field("csrf")
    for screen in [*ACTIONS, "/sign-out"]:
        refusal = Screen(admin.http.post(url(screen), data={"csrf": csrf}))
        assert (refusal.status, "another session" in refusal.text) == (403, True), screen


def test_a_read_only_token_is_offered_no_action_and_refused_all(server, visitor, name):
    old, read = put(server, name, "one"), put(server, name, "two")
    bury(server, name, "lost")
    server.api("remember", agent=name, key="k", value="v")
    browser = visitor(server.api("create_token", name=name, role="read-only"))
    query = {"name": name, "key": "k", "project": name, "path": "a.md", "snapshot": "s"}
    for screen in ("/agent", "/agent/entry", "/dead-letters", "/page", "/page/history"):
        shown = browser.get(screen, **query)
        assert (shown.status, len(shown.all("button"))) == (200, 1), screen
        assert not shown.links(url("/page/edit")) + shown.links(url("/page/forget"))
    form = query | {"content": "three", "read": read}
    for screen in ACTIONS:
        assert browser.post(screen, form, **query, version=old, read=read).status == 403, screen
    assert content_of(server, name) == "two"


def test_a_member_writes_under_its_own_name_and_cannot_forget(server, visitor, name):
    browser, read = visitor(server.api("create_token", name=name)), put(server, name, "one")
    page = {"project": name, "path": "a.md"}
    assert browser.post("/page/edit", {"content": "two", "read": read}, **page).status == 200
    assert server.api("page_get", **page)["actor"] == name
    for screen in ("/page/forget", "/page/review", "/dead-letters/purge"):
        assert browser.post(screen, **page, read=read).status == 403
    assert server.api("page_get", **page, version=read)["content"] == "one"


def test_a_token_for_one_project_sees_no_other(server, visitor, name):
    put(server, name, "walrus in the open")
    put(server, "confidential", "walrus in hiding")
    browser = visitor(server.api("create_token", name=name, projects=[name]))
    assert "confidential" not in browser.get("/projects").text
    found = browser.get("/search", q="walrus").text
    assert ("in the open" in found, "in hiding" in found) == (True, False)
    assert browser.get("/page", project="confidential", path="a.md").status == 404
