"""Whatever an agent wrote stays text."""

import pytest

from perdure.console.markup import to_html
from perdure.console.urls import url
from tests.runtime.console.support import bury, put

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
    tabs = ("memory", "conversation", "inbox", "tasks", "timers")
    for address in (
        url(),
        *(url(screen, **given) for screen in screens.split()),
        *(url("/agent", name=name, tab=tab) for tab in tabs),
        *(url(f"/page{screen}", **page) for screen in ("", "/edit", "/history", "/forget")),
        url("/page/diff", **page, version=old),
        url("/kb/query", **given, explain=1),
    ):
        screen = admin.open(address)
        assert (screen.status, screen.all("marquee")) == (200, []), address
        assert "<marquee" in screen.text or address == url(), address
    assert url("/agent", name=name) in admin.get("/agents").links()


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
