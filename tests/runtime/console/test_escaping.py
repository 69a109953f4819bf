"""Whatever an agent wrote stays text."""

import pytest

from perdure.console.markup import to_html
from perdure.console.urls import url
from tests.runtime.console.support import ask, ask_for_refund, bury, put

MARKUP = "\"'></textarea></title><marquee onstart=x>"


def test_every_screen_shows_hostile_names_and_values_as_text(server, admin):
    name = f"../a/?b#c%2F&d 名前 {MARKUP}"
    path = f"/fs/d?#% é/{MARKUP.replace('/', '')}.md"
    bury(server, name, MARKUP)
    server.api("remember", agent=name, key=name, value=MARKUP)
    server.api("send", to=name, body={MARKUP: MARKUP}, sender=MARKUP, type=MARKUP)
    server.api("assign", to=name, body=MARKUP, task_id=MARKUP)
    server.api("set_timer", agent=name, name=MARKUP, body=MARKUP, delay=10**12)
    for entry in (MARKUP, dict.fromkeys(("at", "sender", "user", "agent"), MARKUP)):
        server.api("append", agent=name, log="conversation", value=entry)
    old = put(server, name, MARKUP, path)
    put(server, name, f"---\ntitle: a{MARKUP}\ntags: a{MARKUP}\n---\n{MARKUP}\n[a](<b c>)", path)
    server.api("kb_add", kb=name, text="said('<marquee>').")
    server.api("kb_save_snapshot", kb=name, name=MARKUP)

    given = {"name": name, "key": name, "project": name, "q": "marquee", "goal": "said(X)"}
    page = {"project": name, "path": path}
    screens = "/agents /agent/entry /dead-letters /kbs /kb /kb/query /kb/snapshots /projects"
    screens += " /project /project/changes /project/lint /project/deleted /search"
    tabs = ("memory", "conversation", "logs", "inbox", "tasks", "waits", "timers")
    for address in (
        url(),
        *(url(screen, **given) for screen in screens.split()),
        *(url("/agent", name=name, tab=tab) for tab in tabs),
        *(url(f"/page{screen}", **page) for screen in ("", "/edit", "/history", "/forget")),
        url("/agent", name=name, tab="search", q=MARKUP),
        url("/page/diff", **page, version=old),
        url("/kb/query", **given, explain=1),
    ):
        screen = admin.open(address)
        assert (screen.status, screen.all("marquee")) == (200, []), address
        assert "<marquee" in screen.text or address == url(), address
    assert url("/agent", name=name) in admin.get("/agents").links()


def test_what_agents_do_is_shown_as_text(server, admin):
    name = f"../b {MARKUP}"
    ask(server, name, {"plan": MARKUP}, sender=MARKUP)
    task = server.api("assign", to=name, body={"plan": MARKUP}, task_id=MARKUP + "2")
    server.api("wait_for_task", task_id=task)
    sent, approval = ask_for_refund(server, asker := f"c {MARKUP}", MARKUP)
    server.api("spawn", agent=(manual := f"d {MARKUP}"))
    server.api("send", to=manual, body=MARKUP)
    turn = {"agent": manual, "lease": server.api("claim", agent=manual)["lease"]}
    server.api("emit", first=0, values=[MARKUP, {MARKUP: MARKUP}], **turn)
    running = admin.get("/agent", name=manual, tab="conversation")
    server.api("release", error=MARKUP, traceback=MARKUP, give_up=True, **turn)
    screens = [
        running,
        *map(admin.get, ("/approvals", "/waits", "/failures")),
        *(admin.get("/agent", name=name, tab=tab) for tab in ("timeline", "evolution", "tasks")),
        *(admin.get(f"/agent/{s}", name=name, seq=1) for s in ("history", "fork", "rewind")),
        admin.get("/agent", name=name, tab="logs", log="plans"),
        admin.get("/agent", name=asker, tab="waits"),
        admin.get("/agent", name=manual),
        admin.get("/task", id=task),
        admin.get("/trace", to=asker, id=sent),
        admin.open(admin.get("/dead-letters", agent=manual).links(url("/dead-letter?"))[0]),
    ]
    server.api("decide", id=approval, approved=False)
    for screen in screens:
        assert (screen.status, screen.all("marquee"), "<marquee" in screen.text) == (200, [], True)


@pytest.mark.parametrize(
    "source",
    [
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)>",
        "[a](javascript:alert(1))",
        "[a]( JaVaScRiPt&#58;alert(1))",
        "<javascript:alert(1)>",
        "[a]: vbscript:x\n\n[a]",
        "[a](data:image/png;base64,AAAA)",
        "[a](//example.org/)",
        "![a](https://example.org/a.png)",
        "![![a](b.png)](data:image/png;base64,AAAA)",
    ],
)
def test_markdown_that_would_run_or_fetch_is_a_plain_paragraph(source):
    html = to_html("p", "/fs/a.md", source)
    assert "<" not in html.replace("<p>", "").replace("</p>", "")


@pytest.mark.parametrize(
    ("href", "path", "fragment"),
    [
        ("b.md", "/fs/d/b.md", ""),
        ("../../../b.md", "/fs/b.md", ""),
        ("/b.md#Two", "/fs/b.md", "#page-two"),
        ("</fs/caf%C3%A9 au lait.md?x>", "/fs/café au lait.md", ""),
    ],
)
def test_links_lead_to_pages_of_the_same_project(href, path, fragment):
    address = url("/page", project="p", path=path).replace("&", "&amp;") + fragment
    assert to_html("p", "/fs/d/a.md", f"[b]({href})") == f'<p><a href="{address}">b</a></p>\n'


def test_replies_forbid_inline_and_outside_code(admin):
    for address in (url(), url("/nowhere"), url("/sign-in"), url("/static/icon.svg")):
        policy = admin.http.get(address).headers["content-security-policy"]
        assert "default-src 'none'; script-src 'self'; style-src 'self'" in policy
