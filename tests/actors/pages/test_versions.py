import hashlib
from pathlib import Path

import pytest
import trio

import perdure
from perdure.actors.events import ReadEvents
from perdure.actors.pages import browsing, purging, surveys, writing
from tests.support import ControlledBackend, cli, outcome_of, running


def token(content):
    return "sha256:" + hashlib.sha256(content.encode()).hexdigest()


async def put(wiki, path, *contents):
    for content in contents:
        await wiki.put(path, content, actor="a")


async def used(rt, project="wiki"):
    return (await rt._link.call(surveys.GetStats(project))).bytes_used


async def kept(wiki, path):
    return [row.kept for row in await wiki.history(path)]


async def test_a_version_is_the_hash_of_the_bytes_which_are_stored_once(rt, wiki):
    text = "\ufeffé\r\n\0"
    page = await wiki.put("a.md", text, actor="ada")
    assert (page.path, page.version, page.size_bytes) == ("/fs/a.md", token(text), 8)
    assert await wiki.get("/fs/a.md") == page
    await put(wiki, "a.md", "other", text), await put(wiki, "b.md", text)
    assert await used(rt) == 13


async def test_a_stale_guard_names_the_current_version_and_keeps_nothing(rt, wiki):
    with pytest.raises(perdure.Conflict, match=r"current_version=absent$"):
        await wiki.put("a.md", "x", actor="a", if_version=token("x"))
    await wiki.put("a.md", "one", actor="a", if_version="absent")
    for guard in ("absent", token("stale")):
        for call in (
            lambda: wiki.put("a.md", "two", actor="a", if_version=guard),
            lambda: wiki.delete("a.md", actor="a", if_version=guard),
            lambda: wiki.revert("a.md", token("one"), actor="a", if_version=guard),
        ):
            with pytest.raises(perdure.Conflict, match=f"current_version={token('one')}$"):
                await call()
    assert (len(await wiki.history("a.md")), await used(rt)) == (1, 3)


async def test_of_twenty_writers_on_one_version_one_wins(store):
    async with perdure.open_runtime(store) as rt:
        wiki, results = rt.pages("wiki"), {}
        await put(wiki, "a.md", "start")
        async with trio.open_nursery() as nursery:
            for n in range(20):
                edit = wiki.put("a.md", f"edit {n}", actor=f"w{n}", if_version=token("start"))
                nursery.start_soon(outcome_of, results, n, edit)
        [winner] = [r for r in results.values() if not isinstance(r, perdure.Conflict)]
        assert (await wiki.get("a.md"), len(await wiki.history("a.md"))) == (winner, 2)


async def test_a_guarded_retry_does_not_conflict_with_itself(wiki):
    first, again = [
        await wiki.put("a.md", "x", actor="a", if_version="absent", idempotency_key="k")
        for _ in range(2)
    ]
    assert (first, len(await wiki.history("a.md"))) == (again, 1)


async def test_the_history_has_a_row_for_every_write(rt, wiki):
    assert await wiki.history("a.md") == []
    await put(wiki, "a.md", "one", "one", "two"), await put(wiki, "other.md", "x")
    await wiki.delete("a.md", actor="b")
    await wiki.revert("a.md", token("one"), actor="c", if_version="absent")
    assert [
        (r.op, r.actor, r.summary, r.size_bytes, r.current) for r in await wiki.history("a.md")
    ] == [
        ("kb.revert", "c", "restored", 3, True),
        ("kb.delete", "b", "deleted", None, False),
        ("kb.put", "a", "edited", 3, False),
        ("kb.put", "a", "unchanged", 3, False),
        ("kb.put", "a", "created", 3, False),
    ]
    page = await rt._link.call(browsing.GetHistory("wiki", "a.md", before=5, limit=2))
    assert ([row.id for row in page.versions], page.total, page.next_before) == ([3, 2], 5, 2)
    log = await rt._link.call(surveys.ReadLog("wiki", by="a", before=4, limit=2))
    assert ([row.id for row in log.rows], log.total, log.next_before) == ([3, 2], 4, 2)
    await put(wiki, "long.md", *map(str, range(450)))
    assert [len(await wiki.history("long.md", limit=n)) for n in (None, 201)] == [450, 201]


async def test_a_version_belongs_to_its_path_and_project(rt, wiki):
    await put(wiki, "a.md", "mine"), await put(wiki, "b.md", "theirs")
    for call in (
        lambda: wiki.get("a.md", version=token("theirs")),
        lambda: wiki.revert("a.md", token("theirs"), actor="a"),
        lambda: rt.pages("other").get("a.md", version=token("mine")),
    ):
        with pytest.raises(perdure.NotFound):
            await call()


async def test_a_revert_is_a_new_write_unless_it_changes_nothing(rt, wiki):
    await put(wiki, "a.md", "one", "two")
    assert (await wiki.revert("a.md", token("one"), actor="b")).content == "one"
    assert (await wiki.revert("a.md", token("two"), actor="b")).content == "two"
    assert not (await rt._link.call(writing.Revert("wiki", "a.md", token("two")))).changed
    assert await kept(wiki, "a.md") == [True] * 4
    old = await wiki.get("a.md", version=token("one"))
    assert (old.current, old.actor) == (False, "b")


async def test_a_deleted_page_can_be_read_and_nothing_expires(autojump_clock):
    async with perdure.open_runtime("memory:", retention=60) as rt:
        wiki = rt.pages("wiki")
        (
            await put(wiki, "d/a.md", "one"),
            await wiki.delete("d/a.md", actor="a", idempotency_key="k"),
        )
        for call in (lambda: wiki.get("d/a.md"), lambda: wiki.delete("d/a.md", actor="a")):
            with pytest.raises(perdure.NotFound):
                await call()
        await trio.sleep(10**7)
        await wiki.put("d", "sets off a sweep", actor="a", idempotency_key="j")
        assert (await wiki.get("d/a.md", version=token("one"))).content == "one"
        [gone] = await rt._link.call(browsing.ListDeleted("wiki"))
        assert (gone.version, len(await wiki.history("d/a.md"))) == (token("one"), 2)


async def test_a_purge_drops_all_but_the_current_bytes_and_spares_shared_ones(rt, wiki):
    await put(wiki, "a.md", "secret", "shared", "now"), await put(wiki, "b.md", "shared", "b")
    with pytest.raises(perdure.NotFound):
        await wiki.purge("never.md")
    purged = await wiki.purge("a.md")
    assert (purged.versions_forgotten, purged.bytes_forgotten) == (1, 6)
    assert await kept(wiki, "a.md") == [True, False, False]
    for content in ("secret", "shared"):
        with pytest.raises(perdure.NotFound):
            await wiki.get("a.md", version=token(content))
    assert (await wiki.get("b.md", version=token("shared"))).content == "shared"
    await put(wiki, "a.md", "later")
    assert (await wiki.get("a.md", version=token("now"))).content == "now"
    await wiki.delete("a.md", actor="a")
    assert (await wiki.purge("a.md")).versions_forgotten == 2
    assert (any(await kept(wiki, "a.md")), await used(rt)) == (False, len("shared") + 1)


async def test_a_purge_and_its_record_are_one_commit_of_which_agents_hear_nothing(autojump_clock):
    async with running(backend := ControlledBackend()) as (rt, engine):
        wiki = rt.pages("wiki")
        await put(wiki, "a.md", "secret", "now")
        backend.failing = True
        with pytest.raises(perdure.OutcomeUnknown):
            await wiki.purge("a.md")
        backend.failing = False
        await trio.sleep(10)
        assert await kept(wiki, "a.md") == [True, True]
        assert await engine.call(purging.ReadAudit("wiki")) == []
        cursor, commits = (await engine.call(ReadEvents())).cursor, len(backend.batches)
        await wiki.purge("a.md")
        [audit] = await engine.call(purging.ReadAudit("wiki"))
        assert (audit.event, audit.actor, audit.bytes_forgotten) == (
            "kb_history_forgotten",
            "human",
            6,
        )
        assert len(backend.batches) == commits + 1
        assert (await engine.call(ReadEvents(cursor))).events == []


async def test_a_full_project_takes_deletes_and_old_bytes_and_a_purge_makes_room():
    async with perdure.open_runtime("memory:", project_quota=10) as rt:
        wiki = rt.pages("wiki")
        await put(wiki, "a.md", "12345", "67890")
        with pytest.raises(perdure.ProjectFull):
            await put(wiki, "new/b.md", "x")
        assert [entry.path for entry in (await rt._link.call(browsing.List("wiki"))).entries] == [
            "/fs/a.md"
        ]
        assert (await rt._link.call(writing.Put("wiki", "copy.md", "12345"))).warnings
        await put(rt.pages("other"), "a.md", "its own")
        await wiki.delete("a.md", actor="a"), await wiki.purge("a.md")
        await put(wiki, "new/b.md", "x")


async def test_deleting_a_project_leaves_only_its_record():
    async with running(backend := ControlledBackend()) as (rt, engine):
        wiki = rt.pages("wiki")
        await put(wiki, "d/a.md", "[b](b.md)", "word [b](b.md)"), await put(wiki, "gone.md", "x")
        await wiki.delete("gone.md", actor="a", idempotency_key="k")
        assert await wiki.search("word")
        assert (await engine.call(purging.DeleteProject("wiki"))).versions_forgotten == 3
        left = {key.partition("/")[0] for key, _ in await backend.scan("")}
        assert left == {"page-audits", "sweeper"}
        await put(wiki, "new.md", "a", "b", "c", "d", "e")
        assert (await wiki.search("word"), await wiki.history("d/a.md")) == ([], [])


async def test_a_backup_carries_the_history_and_compact_erases_what_was_purged(store):
    def holders():
        return [
            p.name
            for p in Path().glob(f"{store.name}*")
            if p.is_file() and b"s3cret" in p.read_bytes()
        ]

    async with perdure.open_runtime(store) as rt:
        wiki = rt.pages("wiki")
        await wiki.put("a.md", "[a](s3cret) [b](../s3cret)", actor="a", idempotency_key="k")
        await put(wiki, "a.md", "s3cret " * 5000, "now")
        await rt.backup("backup.db")
        await wiki.purge("a.md")
        assert holders()
        await rt.compact()
        assert holders() == []
        await put(wiki, "a.md", "after")
    cli("restore", "backup.db", "--store", store)
    assert "before-restore" in cli("compact", "--store", store).stderr
    async with perdure.open_runtime(store) as rt:
        assert await kept(rt.pages("wiki"), "a.md") == [True] * 3


async def test_the_links_of_each_copy_count_against_the_quota():
    async with perdure.open_runtime("memory:", project_quota=250) as rt:
        wiki, content = rt.pages("wiki"), f"[a]({'x' * 95})"
        await put(wiki, "a.md", content)
        with pytest.raises(perdure.ProjectFull):
            await put(wiki, "b.md", content)
        await wiki.delete("a.md", actor="a")
        assert await used(rt) == len(content)
