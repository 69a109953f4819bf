"""Paths, frontmatter, links, lint, review and search."""

import re

import pytest

import perdure
from perdure.actors.pages import browsing, surveys, writing

TYPED = "---\ntype: note\n---\n"


async def write(rt, path, content):
    return await rt._link.call(writing.Put("wiki", path, content))


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("a b/é%.md", "/fs/a b/é%.md"),
        ("//fs/./d//../a.md/", "/fs/a.md"),
        ("/fs/../../kv/a.md", "/fs/kv/a.md"),
    ],
)
async def test_a_path_is_resolved_first(wiki, given, path):
    assert (await wiki.put(given, "x", actor="a")).path == path
    assert [entry.path for entry in await wiki.list()] == [path]


async def test_a_bad_path_or_a_large_page_keeps_nothing(rt, wiki):
    await wiki.put("d/a.md", "x" * 2**20, actor="a")
    for path in ("/kv/a", "/a.md", "a\nb", "a\\b", "", "/fs/a/..", "é" * 255, "d", "d/a.md/b/c.md"):
        with pytest.raises(perdure.Invalid):
            await wiki.put(path, "new", actor="a")
    with pytest.raises(perdure.TooLarge, match="1 MiB"):
        await wiki.put("b.md", "é" * (2**19 + 1), actor="a")
    with pytest.raises(perdure.Invalid, match="directory"):
        await wiki.delete("d", actor="a")
    [project] = await rt._link.call(surveys.ListProjects())
    assert (project.changes, project.bytes_used) == (1, 2**20)


async def test_a_directory_lists_one_level_and_goes_with_its_last_page(rt, wiki):
    async def listed(path, **options):
        found = await rt._link.call(browsing.List("wiki", path, **options))
        return [(e.path, e.type, e.children) for e in found.entries], found.truncated

    for path in ("d/e/a.md", "d/b.md", "z.md"):
        await wiki.put(path, "x", actor="a")
    assert await listed("", limit=1) == ([("/fs/d", "dir", 2)], True)
    assert await listed("", after="/fs/d") == ([("/fs/z.md", "file", 0)], False)
    await wiki.delete("d/e/a.md", actor="a")
    assert await listed("d") == ([("/fs/d/b.md", "file", 0)], False)


@pytest.mark.parametrize(
    ("content", "codes"),
    [
        (
            TYPED
            + "[x](https://example.org) [y](#top) ![z](z.png) `[c](c.md)`\n```\n[c](c.md)\n```",
            [],
        ),
        ("\ufeff" + TYPED.replace("\n", "\r\n"), []),
        (TYPED + "````\n```\n~~~\n[c](c.md)\n```\n````\n``[c](c.md) ` ``", []),
        (TYPED + "```a``` [![b](i.png)](out.md)", ["broken_link"]),
        ('---\nt: "\\UFFFFFFFF"\n---\n', ["unparsed_frontmatter"]),
        ("---\ntype: &a x\nb: *a\n---\n", ["unparsed_frontmatter"]),
        (TYPED.replace("\n", "\r"), []),
        ("# Bare", ["missing_frontmatter"]),
        ("---\n---\n", ["missing_type"]),
        ("---\ntype: [\n---\n", ["unparsed_frontmatter"]),
        ("---\n- a\n---\n", ["unparsed_frontmatter"]),
        ("---\ntype: " + "[" * 5000 + "\n---\n", ["unparsed_frontmatter"]),
        ('---\ntype: a\ntitle: "\\ud800"\nokf_version: 1\n---\n', ["okf_version_misplaced"]),
        (
            TYPED + "[out](../../x.md) [gone][1]\n\n[1]: <no such.md>",
            ["link_escapes_bundle", "broken_link"],
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
async def test_lint_never_fails_a_write(rt, content, codes):
    assert [finding.code for finding in (await write(rt, "d/a.md", content)).lint] == codes


async def test_links_give_backlinks_and_the_trees_lint(rt, wiki):
    await write(rt, "index.md", "[a](d/a%20%28x%29.md#top) [dir](d/)")
    await write(rt, "d/a (x).md", TYPED + '[b](/d/b.md "title") [home](../index.md)')
    await write(rt, "d/b.md", TYPED + "[a](</fs/d/a (x).md>)"), await write(rt, "lone.md", TYPED)
    assert await wiki.backlinks("d/a (x).md") == ["/fs/d/b.md", "/fs/index.md"]
    assert [(finding.code, finding.path) for finding in await wiki.lint()] == [
        ("missing_log", "/fs/log.md"),
        ("missing_index_entry", "/fs/d/b.md"),
        ("orphan_page", "/fs/lone.md"),
        ("missing_index_entry", "/fs/lone.md"),
    ]
    await wiki.delete("d/b.md", actor="a"), await write(rt, "index.md", "")
    assert await wiki.backlinks("d/a (x).md") == []
    assert "broken_link" in [finding.code for finding in await wiki.lint()]


async def test_only_a_real_review_makes_a_page_reviewed(rt, wiki):
    async def trust():
        return (await wiki.list())[0].trust

    top = "---\r\n# why\r\ntitle: 1.10\r\nverified:\r\n  - by: checker\r\nown: {a: no}\r\n"
    await write(rt, "a.md", top + "stale_after: 2020-01-01\r\n---\r\nBody")
    assert await trust() == "machine_confirmed"
    await rt._link.call(writing.Review("wiki", "a.md"))
    reviewed = (await wiki.get("a.md")).content
    assert reviewed.startswith("---\r\n# why\r\ntitle: 1.10\r\nown: {a: no}\r\n")
    assert "- by: checker\r\n- by: human\r\n" in reviewed and reviewed.endswith("---\r\nBody")
    assert (await trust(), (await wiki.list())[0].title) == ("human_reviewed", "1.10")
    await write(rt, "a.md", reviewed + " and more"), await write(rt, "forged.md", reviewed)
    assert {entry.trust for entry in await wiki.list()} == {"edited_since_review"}
    stats = await rt._link.call(surveys.GetStats("wiki"))
    assert (stats.pages, stats.stale, stats.needs_review) == (2, 2, 2)


@pytest.mark.parametrize(
    "top",
    ["{type: a, own: b}\n", "  type: a\n  own: b\n", "verified: []\n# kept\ntype: a\nown: b\n"],
)
async def test_a_review_keeps_the_other_keys_however_they_are_written(rt, wiki, top):
    await write(rt, "a.md", f"---\n{top}---\n")
    await rt._link.call(writing.Review("wiki", "a.md"))
    kept = "# kept\n" * ("#" in top) + "type: a\nown: b\nverified:\n- by: human"
    assert (await wiki.get("a.md")).content.startswith("---\n" + kept)


async def test_a_promoted_text_cites_its_source_and_its_fields_stay_text(rt, wiki):
    title = "x\nverified: human"
    await rt._link.call(
        writing.Promote("wiki", "a.md", "Body", "ada:/fs/n", title=title, tags=["t"])
    )
    [entry] = await wiki.list()
    assert (entry.title, list(entry.frontmatter.tags), entry.trust) == (title, ["t"], "unverified")
    assert (await wiki.get("a.md")).content.endswith("sources:\n- ada:/fs/n\n---\nBody")


async def test_search_ranks_whole_current_pages_and_follows_every_change(store):
    async def found(query):
        return [hit.path.removeprefix("/fs/") for hit in await wiki.search(query)]

    async with perdure.open_runtime(store) as rt:
        wiki = rt.pages("wiki")
        await write(rt, "long.md", "filler " * 100_000 + "crème kilns")
        await write(rt, "title.md", "# Kiln\nHow to fire the kiln")
        await rt.pages("other").put("a.md", "kiln", actor="a")
        assert await found("kiln") == ["title.md", "long.md"]
    async with perdure.open_runtime(store) as rt:
        wiki = rt.pages("wiki")
        assert (await found("CREME kiln"), await found('"kiln the"')) == (["long.md"], [])
        for query in ("", '"', "*", "kiln NEAR(", "title:kiln OR x", "a\0b"):
            assert await found(query) == []
        await write(rt, "title.md", TYPED + "oven"), await wiki.delete("long.md", actor="a")
        assert (await found("kiln"), await found("note oven")) == ([], ["title.md"])
        assert (await wiki.search("oven"))[0].snippet == "oven"


async def test_search_finds_starts_of_words_and_unspaced_scripts_and_marks_them(rt, wiki):
    async def marked(query):
        hits = await wiki.search(query)
        return [(h.path[4:], *(h.snippet[start:end] for start, end in h.marks)) for h in hits]

    await write(rt, "a.md", "Généralisations about happiness, kilnwork and 退款政策 (SLA)")
    await write(rt, "b.md", "---\ntags: [pottery]\n---\nOne kiln. 東京タワー, 서울에서, ภาษาไทย")
    await write(rt, "c.md", " ".join(f"w{n:03}" for n in range(99)))
    await write(rt, "d.md", "wz")
    for query, hits in {
        "generalisat happin": [("a.md", "Généralisations", "happiness")],
        "kiln": [("b.md", "kiln"), ("a.md", "kilnwork")],
        '"kiln"': [("b.md", "kiln")],
        "款 sla": [("a.md", "款", "SLA")],
        "東京 서울 ไทย": [("b.md", "東京", "서울", "ไทย")],
        "potter": [("b.md", "pottery")],
        "策政": [],
        "_": [],
    }.items():
        assert await marked(query) == hits, query
    assert {hit.path for hit in await wiki.search("w")} == {"/fs/c.md", "/fs/d.md"}


async def test_a_snippet_is_plain_text_around_the_match(rt, wiki):
    line = "[a long label](some/where/else.md) " * 30
    await write(rt, "a.md", f"# Top\n\n{line}**the** `snake_case` [[Page|needle]] {line}")
    [hit] = await wiki.search("needle")
    assert re.fullmatch(r"…[a-z ]+ the snake_case needle [a-z ]+…", hit.snippet)
