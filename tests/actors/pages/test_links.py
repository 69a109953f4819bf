"""Backlinks, lint and the rendered page agree on what a link is, and on where it leads."""

import re
from urllib.parse import unquote

import pytest

import perdure
from perdure.actors.pages import browsing, reading
from perdure.actors.pages.layout import Layout
from perdure.console.markup import to_html
from perdure.persist.memory import MemoryBackend
from perdure.persist.values import records
from tests.support import running

OTHERS = ["b.md", "d/b.md", "d/c.md", "e/c.md", "e/f/Café list.md", "e.md"]


async def broken(wiki):
    return [f.message.split(" page ")[1] for f in await wiki.lint() if f.code == "broken_link"]


@pytest.mark.parametrize(
    ("content", "targets"),
    [
        ("[a [nested] label](b.md) [x [[y]] z](c.md)", ["d/b.md", "d/c.md"]),
        (r"\[not](b.md) [is\]](c\.md) \[[b]]", ["d/c.md"]),
        ("<!-- [x](b.md) [[b]] --> [x](c.md)", ["d/c.md"]),
        ("<!--\n\n[x](b.md)\n\n- [[b]]\n-->\n[x](c.md)", ["d/c.md"]),
        ("[//]: # (note)\n[unused]: b.md\n[used]: c.md\n\n[used]", ["d/c.md"]),
        ("    [x](b.md)\n\n> ```\n> f[x](y)\n> ```\n\n`[[b]]`", []),
        ("- item\n\n    [x](b.md)", ["d/b.md"]),
        ("[x](c) [y](../e#top) [z](../e/)", ["d/c.md", "e.md", "e"]),
        ("[[b]] [[c]] [[./b]]", ["b.md", "d/c.md", "d/b.md"]),
        ("[[e/c|label]] [[cafe\u0301\xa0LIST#Top]]", ["e/c.md", "e/f/Café list.md"]),
        ("| a |\n|---|\n| [[f/Café list.md\\|x]] |", ["e/f/Café list.md"]),
        ("![[b]] ![[photo.png]] [[#Top]] [[1]](c.md)", ["b.md", "d/c.md"]),
        ("[[Gone]] [[x/c]] [y](gone)", ["Gone.md?", "x/c.md?", "d/gone?"]),
    ],
    ids=lambda value: repr(value)[:24],
)
async def test_links_are_those_that_the_page_shows(rt, wiki, content, targets):
    await wiki.put("d/a.md", content, actor="a")
    for path in OTHERS:
        await wiki.put(path, "text", actor="a")
    found = await rt._link.call(browsing.Resolve("wiki", "d/a.md"))
    html = to_html("p", "/fs/d/a.md", content, {k: (t.path, t.exists) for k, t in found.items()})
    shown = re.findall(r'path=/fs/([^"#]+)[^"]*"( class="missing")?', html)
    assert [unquote(path) + "?" * bool(missing) for path, missing in shown] == targets
    paths = ["/fs/" + target.rstrip("?") for target in targets]
    assert list((await wiki.list("d/a.md"))[0].links) == paths
    assert await broken(wiki) == ["/fs/" + t[:-1] for t in targets if t.endswith("?")]
    orphans = {f.path for f in await wiki.lint() if f.code == "orphan_page"}
    for path in ("/fs/" + other for other in OTHERS):
        assert await wiki.backlinks(path) == ["/fs/d/a.md"] * (path in paths)
        assert (path in orphans) == (path not in paths)


async def test_a_wikilink_follows_the_pages_that_come_and_go(wiki):
    await wiki.put("a.md", "[[Plan]]", actor="a")
    for path in ("x/y/Plan.md", "x/Plan.md"):
        await wiki.put(path, "text", actor="a")
        assert await wiki.backlinks(path) == ["/fs/a.md"]
    assert await wiki.backlinks("x/y/Plan.md") == []
    await wiki.delete("x/Plan.md", actor="a")
    assert await wiki.backlinks("x/y/Plan.md") == ["/fs/a.md"]


async def test_a_large_page_is_parsed_in_a_thread_and_within_a_deadline(wiki, monkeypatch):
    large = "Words.\n\n" * 5000 + "[[b]]"
    await wiki.put("a.md", large, actor="a")
    monkeypatch.setattr(reading, "_DEADLINE_S", -1)
    await wiki.put("late.md", large, actor="a")
    assert await wiki.backlinks("b.md") == ["/fs/a.md"]
    assert [f.path for f in await wiki.lint() if f.code == "unparsed_links"] == ["/fs/late.md"]


@pytest.mark.parametrize("first", ["lint", "backlinks", "put"])
async def test_the_pages_of_an_earlier_release_are_read_again(first):
    """It knew no wikilinks, took links from quoted code, and had a row for each whole target."""
    backend, keys = MemoryBackend(), Layout("wiki")
    paths = [f"/fs/{n:02}.md" for n in range(45)]
    content = "[[Hub]]\n\n>     [x](code.md)"
    async with running(backend) as (rt, _):
        for path in [*paths, "Hub.md"]:
            await rt.pages("wiki").put(path, content * (path in paths), actor="a")
    today = dict(await backend.scan(keys.prefix + "link/"))
    old = dict.fromkeys(today) | {keys.state: b'{"origin":"o","rows":46,"bytes_used":999}'}
    for path in paths:
        entry = records.load(await backend.get(keys.page(path)), perdure.Entry)
        old[keys.page(path)] = records.dump(
            perdure.Entry(**vars(entry) | {"links": ["/fs/code.md"]})
        )
        old[keys.link("/fs/code.md", path)] = records.dump(path)
    await backend.commit(old)
    async with running(backend) as (rt, _):
        wiki = rt.pages("wiki")
        if first == "put":
            await wiki.put(paths[0], content + " edited", actor="a")
        elif first == "lint":
            assert await broken(wiki) == []
        assert (await wiki.backlinks("Hub.md"), await wiki.backlinks("code.md")) == (paths, [])
        assert await broken(wiki) == []
    assert dict(await backend.scan(keys.prefix + "link/")) == today
