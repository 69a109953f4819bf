"""Paging, totals, and the actions that the walks in a browser leave out."""

import datetime as dt
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perdure
from perdure.actors.agents.directory import FindAgents
from perdure.actors.agents.inspection import InspectAgent
from perdure.actors.agents.logs import ReadLogPart
from perdure.actors.history.causes import GroupFailures, cause_of
from perdure.actors.history.reading import ReadHistory
from perdure.actors.history.timeline import ReadTimeline
from perdure.actors.queues.tasks import ListFinishedTasks
from perdure.actors.turns.triage import SelectDeadLetters, Selection
from perdure.actors.waits.approvals import PageApprovals
from perdure.console import offload
from perdure.console.lines import diff, with_line_ends_of
from perdure.console.request import ROWS
from perdure.console.urls import url
from perdure.console.values import preview
from perdure.persist.memory import MemoryBackend
from perdure.persist.values.codec import encode
from tests.runtime.console.support import (
    ADMIN_TOKEN,
    Visitor,
    ask,
    bury,
    content_of,
    put,
    start_desk,
)
from tests.runtime.server.support import eventually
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
    assert listed(admin, url("/agent", name=name, tab="logs", log="conversation")) == ITEMS[::-1]
    assert listed(admin, url("/project/changes", project=name)) == ITEMS[::-1]
    server.api("delete_agent", agent=name)
    assert sorted(set(listed(admin, url("/dead-letters")))) == ITEMS
    assert "Purged" in admin.post("/dead-letters/purge", end=10**9).text
    assert server.api("list_dead_letters") == []


@pytest.mark.parametrize(
    ("address", "status"),
    [
        (url("/agent"), 422),
        (url("/agent", name="nobody"), 404),
        (url("/dead-letters", after=-1), 422),
        (url("/dead-letter", number=10**9), 404),
        (url("/agents", state="asleep"), 422),
        (url("/agents", trail="[1]"), 422),
        (url("/agent", name="serve_agent", tab="logs", log="none"), 404),
        (url("/agent/history", name="serve_agent", seq=9), 404),
        (url("/agent/rewind", name="serve_agent", seq=9), 404),
        (url("/agent/fork", name="serve_agent", seq=0), 404),
        (url("/trace/cause", sender="nobody", id="msg_1"), 404),
        (url("/stream", to="serve_agent", id="msg_1"), 404),
        (url("/task", id="none"), 404),
        (url("/page", project="p", path="a\\b"), 422),
        (url("/page", project="p", path="unwritten.md"), 404),
        (url("/kb/query", name="k", goal="p("), 404),
    ],
)
def test_a_bad_address_gets_a_screen_that_says_so(admin, address, status):
    screen = admin.open(address)
    assert (screen.status, len(screen.all("main"))) == (status, 1)


async def test_a_screen_reads_as_many_rows_with_ten_times_the_agents_and_entries():
    class Counting(MemoryBackend):
        rows = 0

        async def get(self, key):
            self.rows += 1
            return await super().get(key)

        async def scan(self, prefix, **options):
            found = await super().scan(prefix, **options)
            self.rows += len(found)
            return found

    async def work(turn):
        turn.remember("k", turn.body)
        turn.append("log", turn.body)
        if turn.body == "wait":
            await turn.approval(1)
        if turn.body == "fail":
            raise perdure.GiveUp("no")

    async def rows_read(count):
        async with running(store := Counting(), {"w": work}, park_after=0) as (rt, engine):
            for n in range(count):
                await rt.assign("one", n, kind="w")
                await rt.send(f"a{n}", "wait", kind="w")
                await rt.send(f"a{n}", "fail")
            await rt.idle()
            read = []
            for op in (
                FindAgents(5),
                InspectAgent("one", 3),
                ReadTimeline("one", 5),
                ReadTimeline("one", 5, 10),
                ReadHistory("one", 5, 10, "k"),
                ReadLogPart("one", "log", 5, 10),
                ListFinishedTasks("one", 5),
                PageApprovals(5),
                GroupFailures(5),
                SelectDeadLetters(Selection(end=count), 5),
            ):
                store.rows = 0
                assert await engine.call(op)
                read.append(store.rows)
            return read

    assert await rows_read(200) == await rows_read(20)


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


def test_the_replies_in_a_mailbox_are_discarded_but_no_later_one(server, admin, name):
    ask(server, name, "hello", "replier", sender=(box := f"{name} box"))
    [address] = admin.get("/agent", name=box, tab="inbox").links(url("/agent/clear"))
    assert "Discard 2 messages" in admin.open(address).text
    server.api("send", to=box, body="later")
    admin.post("/agent/clear", name=box, count=2)
    assert [message["body"] for message in server.api("list_messages", agent=box)] == ["later"]
    assert admin.post("/agent/clear", name=name, count=1).status == 409


def test_a_timeline_and_a_key_are_paged_both_ways_and_miss_nothing(server, admin, name):
    for item in ITEMS:
        ask(server, name, {"plan": item})
    values = listed(admin, url("/agent/entry", name=name, key="plan"))
    assert [*dict.fromkeys(values)] == ITEMS[::-1]
    screen, seen = admin.get("/agent", name=name), []
    for rel in ("next", "next", "prev", "prev", None):
        seen.append([int(li["id"][6:]) for li in screen.all("li") if "id" in li])
        screen = rel and admin.open(screen.all("a", rel=rel)[0]["href"])
    assert seen[0] + seen[1] + seen[2] == list(range(len(ITEMS), 0, -1))
    assert seen[3:] == seen[1::-1]


def test_the_timeline_tells_a_new_key_from_one_that_is_unchanged_or_erased(server, admin, name):
    for _ in range(2):
        ask(server, name, {"plan": "secret"})
    texts = [" ".join(admin.get("/agent/history", name=name, seq=n).text.split()) for n in (1, 2)]
    assert 'plan none → "secret"' in texts[0] and 'plan "secret"unchanged' in texts[1]
    server.api("forget", agent=name, key="plan", purge=True)
    key = admin.get("/agent/entry", name=name, key="plan").text
    assert "It has forgotten this key" in key and "secret" not in key
    assert "plan erased → erased" in " ".join(admin.get("/agent", name=name).text.split())


def test_a_conversation_has_its_answer_with_the_history_off(tmp_path):
    (tmp_path / "agent.toml").write_text("[agent]\nhistory = 0")
    server = start_desk(tmp_path)
    try:
        server.api("spawn", agent="echo", kind="worker")
        (browser := Visitor(server)).sign_in(ADMIN_TOKEN)
        form = {"csrf": browser.get().field("csrf"), "content": "walrus"}
        address = browser.http.post(url("/agent/send", name="echo"), data=form).url
        eventually(lambda: browser.open(address).all("p", **{"class": "piece-result"}))
        assert "walrus" in browser.open(address).text
    finally:
        server.kill()


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (5, "5"),
        ("5", '"5"'),
        ("two\nlines", '"two\nlines"'),
        ({"a": [None, 1.0]}, '{"a": [null, 1.0]}'),
        ({1: (b"x", set())}, "{1: (b'x', set())}"),
        ([Decimal("5"), dt.date(2026, 1, 2)], "[Decimal(5), date(2026-01-02)]"),
        (["$perdure.tuple"], '["$perdure.tuple"]'),
    ],
)
def test_a_value_is_shown_with_no_tag(value, shown):
    assert preview(encode(value)) == shown


def test_failures_that_differ_in_an_id_or_a_number_have_one_cause():
    assert cause_of("no order 17 in msg_a514753b8a") == cause_of("no order 2 in msg_ffffffab00")
    assert cause_of("KeyError: 'plan'") != cause_of("KeyError: 'face'")


def test_a_shared_queue_shows_its_tasks(server, admin, name):
    server.api("spawn", agent=name)
    server.api("join", agent=name, queue="shared")
    server.api("assign", to="shared", body="for anyone")
    [address] = admin.get("/agent", name=name).links(url("/queue"))
    assert "for anyone" in admin.open(address).text


def test_a_task_that_died_in_a_shared_queue_has_its_takers_traceback(server, admin, name):
    server.api("spawn", agent=name, kind="planner")
    server.api("join", agent=name, queue=(queue := f"{name} queue"))
    server.api("wait_for_task", task_id=server.api("assign", to=queue, body={}, task_id="chosen"))
    [address] = admin.get("/dead-letters", agent=queue).links(url("/dead-letter?"))
    assert "in planner" in (letter := admin.open(address)).text
    assert "2 entries on 1 agent" in admin.open(letter.links(url("/trace"))[0]).text
    assert "KeyError" in admin.get("/queue", name=queue).text


def test_one_dead_letter_is_purged(server, admin, name):
    gone, kept = bury(server, name, 1), bury(server, name, 2)
    [address, _] = admin.get("/dead-letters", agent=name).links(url("/dead-letters/purge?number"))
    admin.post("/dead-letters/purge", number=address.partition("=")[2].partition("&")[0])
    assert {gone, kept} & {letter["id"] for letter in server.api("list_dead_letters")} == {kept}


def test_snapshots_are_saved_restored_and_deleted(server, admin, name):
    server.api("kb_add", kb=name, text="a(1).")
    assert admin.get("/kb/query", name=name, goal="p(").status == 422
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


def test_the_box_on_an_agent_searches_its_memory_and_logs(server, admin, name):
    server.api("spawn", agent=name)
    server.api("remember", agent=name, key="hobby", value={"what": "firing kilns"})
    server.api("append", agent=name, log="chat", value="filler " * 500 + "a hot kiln")
    assert len(server.api("search_memory", agent=name, query="kiln")) == 2
    screen = admin.get("/agent", name=name, tab="search", q="kiln")
    assert "what: firing kilns" in screen.text and "filler a hot kiln" in screen.text
    assert url("/agent/entry", name=name, key="hobby") in screen.links()
    assert "Nothing in its memory" in admin.get("/agent", name=name, tab="search", q="x").text
