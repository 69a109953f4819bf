"""The model's tools for pages."""

import perdure
from perdure.llm import model_agent
from tests.runtime.llm.fake_provider import Fails, Says, calls
from tests.runtime.llm.test_agent import running


async def test_the_model_writes_finds_and_reads_pages(openai):
    openai.script(
        calls("write_page", path="a.md", content="A walrus.", if_version="absent", project=""),
        calls("write_page", path="a.md", content="A seal.", project="lab"),
        Says(calls=[("search_pages", {"query": "walrus"}), ("read_page", {"path": "a.md"})]),
        "Done.",
    )
    async with running() as (rt, _):
        await rt.ask("ada", "Take notes")
        page = await rt.pages("default").get("a.md")
        assert (page.content, page.actor) == ("A walrus.", "ada")
        assert (await rt.pages("lab").get("a.md")).content == "A seal."
    found, read = openai.requests[-1].texts[-2:]
    assert found.startswith("/fs/a.md") and found.endswith("A walrus.")
    assert read == f"/fs/a.md, version {page.version}\n\nA walrus."


async def test_a_long_page_is_read_in_parts(openai):
    parts = [("read_page", {"path": "a.md"}), ("read_page", {"path": "a.md", "offset": "15000"})]
    openai.script(Says(calls=parts), "Read.")
    async with running() as (rt, _):
        await rt.pages("default").put("a.md", "x" * 15_000 + "the end", actor="bo")
        await rt.ask("ada", "Read it")
    first, rest = openai.requests[-1].texts[-2:]
    assert "read on with offset 15000" in first and rest.endswith("\n\nthe end")


async def test_a_conflict_or_a_refusal_is_explained_to_the_model(openai):
    faulty = [
        ("write_page", {"path": "a.md", "content": "mine", "if_version": "absent"}),
        ("write_page", {"path": "b.md", "content": "x" * 200}),
        ("write_page", {"path": "a\\b", "content": ""}),
        ("write_page", {"path": "b.md", "content": {"a": 1}, "project": 7}),
        ("read_page", {"path": "missing.md"}),
        ("read_page", {"path": "a.md", "offset": "far"}),
        ("search_pages", {"query": ["a"]}),
    ]
    openai.script(Says(calls=faulty), "Sorry.")
    async with running(project_quota=100) as (rt, _):
        theirs = await rt.pages("default").put("a.md", "theirs", actor="bo")
        assert (await rt.ask("ada", "Write"))["final_text"] == "Sorry."
        assert [entry.version for entry in await rt.pages("default").list()] == [theirs.version]
    results = openai.requests[1].texts[-len(faulty) :]
    assert {text[:6] for text in results} == {"Error:"}
    assert theirs.version in results[0] and "quota" in results[1]


async def test_a_retried_turn_sees_what_it_saw_and_does_not_write_again(openai):
    steps = [("read_page", {"path": "a.md"}), ("write_page", {"path": "a.md", "content": "one"})]
    openai.script(Says(calls=steps), Fails(500), "Done.")
    async with running() as (rt, _):
        await rt.ask("ada", "Write")
        assert len(await rt.pages("default").history("a.md")) == 1
    assert openai.requests[1].texts[-2:] == openai.requests[2].texts[-2:]


async def test_a_write_whose_result_was_lost_is_not_made_again(openai, monkeypatch):
    put, attempts, answer = perdure.Pages.put, [], model_agent()

    async def put_and_lose_the_first_reply(*arguments, **options):
        page = await put(*arguments, **options)
        if attempts == [1]:
            raise perdure.OutcomeUnknown("the reply was lost")
        return page

    async def counted(turn):
        attempts.append(turn.attempt)
        return await answer(turn)

    monkeypatch.setattr(perdure.Pages, "put", put_and_lose_the_first_reply)
    write = calls("write_page", path="a.md", content="one")
    openai.script(write, "Done.", write, "Done again.")
    async with running(counted) as (rt, _):
        await rt.ask("ada", "Write")
        assert (attempts, len(await rt.pages("default").history("a.md"))) == ([1, 2], 1)
        await rt.ask("ada", "Write")
        assert len(await rt.pages("default").history("a.md")) == 2
