"""Signing in, forged forms, and what each role may do."""

import time
from types import SimpleNamespace

import pytest

from perdure.console import sessions
from perdure.console.app import HANDLERS
from perdure.console.urls import url
from perdure.http.guard import Policy
from tests.runtime.console.support import ADMIN_TOKEN, Screen, Visitor, bury, content_of, put
from tests.support import ControlledBackend, running

ROUTES = list(HANDLERS)
ACTIONS = [screen for method, screen in ROUTES if method == "POST"]
FROM_ELSEWHERE = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}


def test_nothing_is_shown_without_a_session_even_to_a_bearer_token(server):
    for method, screen in ROUTES:
        response = server.http.request(method, url(screen))
        assert response.status_code == 401, screen
        assert "serve_agent" not in response.text


def test_the_link_works_once_and_gives_an_admin_a_cookie_that_holds_no_token(server, visitor):
    browser = visitor()
    assert browser.http.head(server.sign_in_link).status_code == 200
    response = browser.http.get(server.sign_in_link, headers=FROM_ELSEWHERE)
    assert "human · admin" in response.text
    cookie = response.history[0].headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert [each.path for each in browser.http.cookies.jar if "session" in each.name] == [
        "/console"
    ]
    assert server.sign_in_link.partition("key=")[2] not in cookie
    assert visitor().open(server.sign_in_link).status == 401
    assert "human · admin" in browser.open(server.sign_in_link).text


def test_a_session_outlives_a_restart_but_not_a_change_of_the_admin_token(serve, tmp_path):
    first = serve("--store", "state.json", env={"PERDURE_ADMIN_TOKEN": ADMIN_TOKEN})
    first.http.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
    token = first.api("create_token", name="ada")
    by_link, by_token, by_admin_token, left = browsers = [Visitor(first) for _ in range(4)]
    by_link.open(first.sign_in_link)
    by_token.sign_in(token), by_admin_token.sign_in(ADMIN_TOKEN), left.sign_in(token)
    csrf, cookies = by_token.get().field("csrf"), dict(left.http.cookies)
    left.post("/sign-out")
    left.http.cookies.update(cookies)
    first.kill()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("state.json*") if path.is_file())
    assert b"sign-in" in stored
    assert not any(value.encode() in stored for value in by_token.http.cookies.values())

    for admin_token, statuses in (
        (ADMIN_TOKEN, [200, 200, 200, 401]),
        ("another-admin-token", [200, 200, 401, 401]),
    ):
        server = serve("--store", "state.json", env={"PERDURE_ADMIN_TOKEN": admin_token})
        for browser in browsers:
            browser.http.base_url = server.url
        assert [browser.get().status for browser in browsers] == statuses
        assert by_token.get().field("csrf") == csrf
        server.kill()


async def test_a_session_ends_when_idle_and_can_begin_while_the_store_fails(monkeypatch):
    backend, now = ControlledBackend(), time.time()
    monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: now))
    async with running(backend) as (_, engine):
        held = sessions.Sessions(engine, Policy(on_loopback=True, admin_token=ADMIN_TOKEN))
        used, idle = [await held.begin_by_token(ADMIN_TOKEN) for _ in range(2)]
        for _ in range(2):
            now += 7 * 3600
            assert await held.find(used)
        assert await held.find(idle) is None
        await held.begin_by_token(ADMIN_TOKEN)
        assert len(await backend.scan("tokens/sign-in/")) == 2

        backend.failing = True
        unsaved = await held.begin_by_link(held.key)
        assert (await held.find(unsaved)).caller.role == "admin"
        await held.end(unsaved)
        assert await held.find(unsaved) is None
        backend.failing = False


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
        assert (shown.status, len(shown.all("form", method="post"))) == (200, 1), screen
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
    for screen in ("/page/forget", "/page/review", "/dead-letters/purge", "/agent/rewind"):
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


def test_an_approver_reaches_the_approvals_and_no_other_screen(server, visitor, name):
    browser = visitor(server.api("create_token", name=name, role="approver"))
    first = browser.get()
    assert "Approvals" in first.text
    assert set(first.links(url())) == {url(), url("/approvals")}
    form = {"csrf": first.field("csrf")}
    for method, screen in ROUTES:
        if screen not in ("", "/approvals"):
            refusal = browser.http.request(method, url(screen, name="serve_agent"), data=form)
            assert refusal.status_code == 403, screen
            assert "may only list and decide approvals" in refusal.text


@pytest.mark.parametrize("wanted", ["//elsewhere.example", "/../api/v1/status", "/sign-out", "x"])
def test_a_sign_in_leads_to_no_other_place_than_a_screen(visitor, wanted):
    browser = visitor()
    form = {"csrf": browser.get().field("csrf"), "token": ADMIN_TOKEN, "wanted": wanted}
    assert browser.http.post(url("/sign-in"), data=form).url.path == url()
