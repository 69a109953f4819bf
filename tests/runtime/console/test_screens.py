"""Paging, totals, and the actions that the walks in a browser leave out."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.actors import census
from perdure.console import offload
from perdure.console.lines import diff, with_line_ends_of
from perdure.console.request import ROWS
from perdure.console.urls import url
from perdure.persist.memory import MemoryBackend
from tests.runtime.console.support import Visitor, bury, content_of, put
from tests.support import running

ITEMS = [f"item-{n:03}" for n in range(ROWS + 3)]


def listed(browser, address):
    """The items on each part of a list, by following Next."""
    screen = browser.open(address)
    items = [*dict.fromkeys(re.findall(r"item-\d{3}", screen.text))]
    assert len(items) <= ROWS
    return items + [
        i for link in screen.all("a", rel="next") for i in listed(browser, link["href"])
    ]


def test_every_list_comes_in_parts_that_miss_nothing(server, admin, name):
    server.api("spawn", agent=name)
    server.api("kb_add", kb=name, text=" ".join(f"p('{item}')." for item in ITEMS))
    for item in ITEMS:
        server.api("spawn", agent=item)
        server.api("remember", agent=name, key=item, value=1)
        server.api("append", agent=name, log="conversation", value=item)
        server.api("send", to=name, body=item)
        server.api("assign", to=name, body=item)
        server.api("set_timer", agent=name, name=item, body=1, delay=3600)
        put(server, name, "text", item)
    for address in (
        url("/agents"),
        *(url("/agent", name=name, tab=tab) for tab in ("memory", "inbox", "tasks", "timers")),
        url("/kb", name=name),
        url("/kb/query", name=name, goal="p(X)"),
        url("/project", project=name),
    ):
        assert listed(admin, address) == ITEMS, address
    assert listed(admin, url("/agent", name=name, tab="conversation")) == ITEMS[::-1]
    assert listed(admin, url("/project/changes", project=name)) == ITEMS[::-1]
    server.api("delete_agent", agent=name)
    assert sorted(set(listed(admin, url("/dead-letters")))) == ITEMS
    assert "Purged" in admin.post("/dead-letters/purge").text
    assert server.api("list_dead_letters") == []


@pytest.mark.parametrize(
    ("address", "status"),
    [
        (url("/agent"), 422),
        (url("/agent", name="nobody"), 404),
        (url("/dead-letters", offset=-1), 422),
        (url("/page", project="p", path="a\\b"), 422),
        (url("/page", project="p", path="unwritten.md"), 404),
        (url("/kb/query", name="k", goal="p("), 422),
    ],
)
def test_a_bad_address_gets_a_screen_that_says_so(admin, address, status):
    screen = admin.open(address)
    assert (screen.status, len(screen.all("main"))) == (status, 1)


async def test_depths_agree_with_a_census_and_read_no_idle_agent():
    class Watched(MemoryBackend):
        async def scan(self, prefix, **options):
            scanned.append(prefix)
            return await super().scan(prefix, **options)

    scanned = []
    async with running(backend := Watched()) as (rt, engine):
        for agent in ("idle", "busy"):
            await rt.spawn(agent)
        for _ in range(2):
            await rt.send("busy", "message")
            await rt.assign("busy", "task")
        _, counted = await census.take_census(backend, engine.processes)
        scanned.clear()
        assert await census.measure_depths(backend, engine.processes) == counted
        assert counted.messages == counted.tasks == {"busy": 2}
        assert all(prefix.startswith("wake/") for prefix in scanned)


def test_a_degraded_server_says_so_on_every_screen(serve, tmp_path):
    (store := tmp_path / "state.json").write_text('{"version": 99}')
    server = serve(env={"DAL_AGENT_RUNTIME_PATH": str(store)})
    with (browser := Visitor(server)).http:
        for address in (server.sign_in_link, url("/agents")):
            assert "Degraded: changes are not being saved" in browser.open(address).text


def test_a_form_that_is_sent_twice_sends_one_message(server, admin, name):
    server.api("spawn", agent=name)
    form = {
        "content": '{"n": 1}',
        "json": "on",
        "once": admin.get("/agent", name=name).field("once"),
    }
    for _ in range(2):
        admin.post("/agent/send", form, name=name)
    [message] = server.api("list_messages", agent=name)
    assert (message["body"], message["sender"]) == ({"n": 1}, "human")


def test_a_memory_entry_is_saved_to_the_wiki_but_over_no_page(server, admin, name):
    server.api("spawn", agent=name)
    server.api("remember", agent=name, key="k", value="Worth keeping.")
    form = {"project": name, "path": "a.md", "type": "note"}
    for status in (200, 409):
        assert admin.post("/agent/entry", form, name=name, key="k").status == status
    assert re.fullmatch(
        r"---\ntype: note\nsources:.*Worth keeping\.", content_of(server, name), re.S
    )


def test_an_agent_is_found_by_its_name_or_by_the_beginning(server, admin, name):
    server.api("spawn", agent=name)
    assert "Its memory is empty" in admin.get("/agents/find", name=name).text
    first = admin.get("/agents/find", name=name[:-3]).links(url("/agent?"))[0]
    assert first == url("/agent", name=name)


def test_a_shared_queue_shows_its_tasks(server, admin, name):
    server.api("spawn", agent=name)
    server.api("join", agent=name, queue="shared")
    server.api("assign", to="shared", body="for anyone")
    [address] = admin.get("/agent", name=name).links(url("/queue"))
    assert "for anyone" in admin.open(address).text


def test_one_dead_letter_is_purged(server, admin, name):
    gone, kept = bury(server, name, 1), bury(server, name, 2)
    admin.post("/dead-letters/purge", id=gone)
    assert {gone, kept} & {letter["id"] for letter in server.api("list_dead_letters")} == {kept}


def test_snapshots_are_saved_restored_and_deleted(server, admin, name):
    server.api("kb_add", kb=name, text="a(1).")
    for status in (200, 422):
        assert admin.post("/kb/snapshots", {"snapshot": "s"}, name=name).status == status
    server.api("kb_add", kb=name, text="a(2).")
    clauses = admin.post("/kb/snapshots/restore", name=name, snapshot="s").text
    assert ("a(1)" in clauses, "a(2)" in clauses) == (True, False)
    assert "no snapshots" in admin.post("/kb/snapshots/delete", name=name, snapshot="s").text


def test_actions_on_a_page_that_has_changed_since_do_nothing(server, admin, name):
    stale, read = put(server, name, "one"), put(server, name, "two")
    page = {"project": name, "path": "a.md"}
    for screen in ("/page/review", "/page/revert", "/page/delete"):
        assert admin.post(screen, **page, version=stale, read=stale).status == 409
    assert "human reviewed" in admin.post("/page/review", **page, read=read).text


@pytest.mark.parametrize(
    ("path", "content", "status"),
    [("a.md", " \r\n", 422), ("a.md", "x" * (2**20 + 1), 413), ("a\\b", "text", 422)],
    ids=["blank", "large", "path"],
)
def test_a_refused_save_writes_nothing_and_keeps_the_text(
    server, admin, name, path, content, status
):
    form = {"project": name, "path": path, "content": content, "read": "absent"}
    screen = admin.post("/page/edit", form)
    assert (screen.status, content in screen.text) == (status, True)
    assert server.api("page_log", project=name)["total"] == 0


@pytest.mark.parametrize(
    ("original", "typed", "saved"),
    [
        ("", "a\r\nb", "a\nb"),
        ("a\nb\n", "a\r\nc\r\nb\r\n", "a\nc\nb\n"),
        ("a\r\nb", "a\r\nb\r\nc", "a\r\nb\r\nc"),
        ("a\r\nb\nc\rd\0\n", "a\r\nnew\r\nb\r\nc\r\nd\ufffd\r\n", "a\r\nnew\nb\nc\rd\0\n"),
    ],
)
def test_a_save_keeps_line_ends(original, typed, saved):
    assert with_line_ends_of(original, typed) == saved


@given(*[st.lists(st.sampled_from([f"{letter}\n" for letter in "abcdefgh"]))] * 2)
def test_a_diff_leads_from_the_old_text_to_the_new(before, after):
    rows = diff("".join(before), "".join(after))
    removed = {old for kind, old, _, _ in rows if kind == "removed"}
    lines = [line for number, line in enumerate(before, 1) if number not in removed]
    for kind, _, new, line in rows:
        if kind == "added":
            lines.insert(new - 1, line)
    assert lines == after
    assert (rows == []) == (before == after)


def test_a_large_page_is_rendered_and_compared(server, admin, name):
    text = "".join(f"Paragraph *{n}*.\n\n" for n in range(2000))
    old, page = put(server, name, text), {"project": name, "path": "a.md"}
    put(server, name, text + "The end.\n")
    assert len(admin.get("/page", **page).all("em")) == 2000
    assert len(admin.get("/page/diff", **page, version=old).all("tr", **{"class": "added"})) == 1


async def test_work_that_misses_its_deadline_is_given_up(monkeypatch):
    monkeypatch.setattr(offload, "DEADLINE_S", 0)
    assert await offload.offload(diff, "a\n" * offload.THREAD_CHARS_MAX, "b") is None
