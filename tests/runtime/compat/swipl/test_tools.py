"""The tools of swipl-mcp-server on real Prolog, called as the MCP server calls them."""

import json
import re
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from perdure.compat.swipl import TOOLS, queries
from perdure.compat.swipl.guide import LIBRARIES
from perdure.mcp.tools import Connection
from perdure.persist.memory import MemoryBackend
from perdure.prolog_setup import find_swipl
from tests.support import running

BY_NAME = {tool.name: tool for tool in TOOLS.tools}


class Caller:
    def __init__(self, link=None, client=None, local=True):
        self.connection = Connection(link, client, local)

    async def run(self, tool, /, **arguments):
        return await BY_NAME[tool].run(self.connection, arguments)

    async def ok(self, tool, /, **arguments):
        reply = await self.run(tool, **arguments)
        assert not reply.is_error, reply.texts
        return reply

    async def refused(self, tool, /, **arguments):
        reply = await self.run(tool, **arguments)
        assert reply.is_error, reply.texts
        return reply.structured

    async def add(self, *facts):
        return await self.ok("knowledge_base_assert_many", facts=list(facts))

    async def next(self, **arguments):
        return (await self.ok("query_next", **arguments)).structured["solution"]

    async def solutions(self, query):
        await self.ok("query_start", query=query)
        found = []
        while solution := await self.next():
            found.append(solution)
        return found

    async def read(self, uri):
        return await next(each for each in TOOLS.resources if each.uri == uri).read(self.connection)


@asynccontextmanager
async def connected(backend=None, **options):
    async with running(backend or MemoryBackend()) as (_, engine):
        yield Caller(engine, **options)


@pytest.fixture
async def swipl():
    async with connected() as caller:
        yield caller


def untimed(reply):
    """Its text and its fields, less the time, which must be in both."""
    fields = dict(reply.structured)
    suffix = f"\nProcessing time: {fields.pop('processing_time_ms')}ms"
    [text] = reply.texts
    assert text.endswith(suffix)
    return text.removesuffix(suffix), fields


def prolog_error(fields):
    error = json.loads(fields.get("error") or fields["result"])
    return error["kind"], error["message"]


async def test_asserting_reports_and_echoes(swipl):
    reply = await swipl.ok("knowledge_base_assert", fact="tall(X) :- cm(X, N), N > 190.")
    ms, clause = reply.structured["processing_time_ms"], "(tall(X) :- cm(X, N), N > 190)"
    assert reply.texts == [
        f"✅ ASSERT RESULTS: 1/1 successful\n\nSUCCESS (1):\n  • {clause}\n\n⏱️  {ms}ms"
    ]
    assert reply.structured == {
        "summary": {"total": 1, "succeeded": 1, "failed": 0, "processing_time_ms": ms},
        "results": [{"clause": clause, "status": "success", "message": "ok"}],
        "success": 1,
        "total": 1,
        "processing_time_ms": ms,
        "fact": clause,
        "result": "ok",
    }
    long = f"note(':- {'x' * 100}')"
    reply = await swipl.add(long)
    assert reply.structured["fact"] == long and f"• {long[:77]}...\n" in reply.texts[0]


async def test_each_of_many_clauses_stands_alone(swipl):
    facts = ["p(1)", "p(2", f"p({'9' * 5000})", "atom(x)", "", "p(3)."]
    reply = await swipl.run("knowledge_base_assert_many", facts=facts)
    assert reply.is_error
    assert reply.texts[0].startswith(
        "⚠️  ASSERT RESULTS: 2/6 successful\n\nSUCCESS (2):\n  • p(1)\n  • p(3)\n"
        'FAILED (4):\n  ✗ p(2\n    Reason: {"kind":"syntax_error"'
    )
    messages = [each["message"] for each in reply.structured["results"]]
    assert "too long" in messages[2] and json.loads(messages[3])["kind"] == "permission_error"
    assert await swipl.solutions("p(X)") == ["[X=1]", "[X=3]"]


async def test_retracting_takes_the_first_match(swipl):
    await swipl.add("p(1)", "p(2)", "p(3)", "p(4)")
    reply = await swipl.ok("knowledge_base_retract", fact="p(_).")
    assert reply.texts[0].startswith("✅ RETRACT RESULTS: 1/1 successful")
    reply = await swipl.run("knowledge_base_retract_many", facts=["p(9)", "p(3)"])
    assert reply.is_error and reply.structured["success"] == 1
    reply = await swipl.run("knowledge_base_retract", fact="q(1)")
    assert reply.texts[0].startswith("❌ RETRACT RESULTS: 0/1")
    assert prolog_error(reply.structured) == ("existence_error", "No matching facts to retract")
    assert await swipl.solutions("p(X)") == ["[X=2]", "[X=4]"]


async def test_clauses_may_have_line_breaks_comments_and_conjunctions(swipl):
    await swipl.add("both(X) :- % the first\n  p(X),\n  q(X). % done", "p(1)", "q(1)")
    assert await swipl.solutions("both(X) % which?") == ["[X=1]"]
    await swipl.ok("knowledge_base_retract", fact="both(Y) :- p(Y), q(Y)")
    assert await swipl.solutions("both(X)") == []
    kind, message = prolog_error(await swipl.refused("knowledge_base_assert", fact="a :-\n b c"))
    assert kind == "syntax_error" and "line 2" in message


async def test_listing_dumping_and_clearing(swipl):
    await swipl.ok("knowledge_base_load_library", library="clpfd")
    await swipl.add("q(a, 'b c')", "p(1)", "p(2)")
    assert untimed(await swipl.ok("symbols_list")) == (
        "Available predicates:\n[p/1,q/2]",
        {"predicates": ["p/1", "q/2"], "raw": "[p/1,q/2]"},
    )
    assert await swipl.read("prolog://knowledge_base/predicates") == "p/1\nq/2"
    text, fields = untimed(await swipl.ok("knowledge_base_dump"))
    assert text == f"Knowledge base dump:\n\n{fields['dump']}\n"
    assert await swipl.read("prolog://knowledge_base/dump") == fields["dump"]
    Path("dump.pl").write_text(fields["dump"])
    command = [find_swipl(), "-g", "q(a, X), write(X)", "-t", "halt", "dump.pl"]
    assert subprocess.check_output(command, text=True) == "b c"

    assert untimed(await swipl.ok("knowledge_base_clear")) == (
        "Removed all facts and rules from knowledge base\nPredicates cleared: 2",
        {"predicates_removed": 2},
    )
    assert await swipl.read("prolog://knowledge_base/predicates") == "(no exported predicates)"
    assert await swipl.read("prolog://knowledge_base/dump") == "% No clauses in knowledge base"
    assert await swipl.solutions("X #= 1 + 1") == ["[X=2]"]


async def test_names_are_quoted_where_prolog_needs_it(swipl):
    await swipl.add("'Bob''s list'(1)", "été")
    assert await swipl.read("prolog://knowledge_base/predicates") == "'Bob\\'s list'/1\nété/0"


async def test_every_listed_library_loads_and_no_other(swipl):
    for library in LIBRARIES:
        assert untimed(await swipl.ok("knowledge_base_load_library", library=library)) == (
            f"Successfully loaded library({library}) into knowledge_base module",
            {"library": library},
        )
    for library in ("process", "lists)), p((x", "../lists", ""):
        reply = await swipl.run("knowledge_base_load_library", library=library)
        assert reply.is_error and reply.texts[0].startswith(f"Error loading library({library}): ")


@pytest.mark.parametrize(
    ("start", "said", "more"),
    [
        ("query_start", "Query started: p(X, Y)\nStatus: ready", {}),
        (
            "query_startEngine",
            "Engine started: p(X, Y)\nStatus: ready\nEngine ready: true",
            {"engine_ready": True},
        ),
    ],
)
async def test_a_query_from_start_to_close(swipl, start, said, more):
    await swipl.add("p(1, 'a b')")
    started = untimed(await swipl.ok(start, query="p(X, Y)"))
    assert started == (said, {"query": "p(X, Y)", "status": "ready", **more})
    assert untimed(await swipl.ok("query_next")) == (
        "Solution: [X=1,Y='a b']\nStatus: success",
        {
            "solution": "[X=1,Y='a b']",
            "status": "success",
            "more_solutions": True,
            "answers": [{"X": "1", "Y": "'a b'"}],
        },
    )
    done = {"solution": None, "status": "done", "more_solutions": False}
    for _ in range(2):
        assert untimed(await swipl.ok("query_next")) == (
            "No more solutions available\nStatus: done",
            done,
        )
    assert untimed(await swipl.ok("query_close")) == ("Session closed", {"status": "closed"})
    assert untimed(await swipl.ok("query_close")) == (
        "No active session to close",
        {"status": "no_active_session"},
    )
    text, fields = untimed(await swipl.run("query_next"))
    assert text.startswith("Error: No active query session") and done.items() < fields.items()


async def test_solutions_read_as_prolog(swipl):
    assert await swipl.solutions("atom(a).") == ["true"]
    assert await swipl.solutions("never_heard_of(X)") == []
    assert await swipl.solutions('X is -1, Y = "é"') == ['[X= -1,Y="é"]']
    assert await swipl.solutions("X = (a, b), Y = (c :- d)") == ["[X=(a,b),Y=(c:-d)]"]
    assert await swipl.solutions("X = f(a, b)-[c, d], Y = 'e,f'") == ["[X=f(a,b)-[c,d],Y='e,f']"]
    await swipl.ok("knowledge_base_load_library", library="clpfd")
    [solution] = await swipl.solutions("X #> 4, X #< 8")
    assert " in 5..7" in solution
    [solution] = await swipl.solutions("numlist(1, 200000, L)")
    assert len(solution) > 2**20 and solution.endswith(",200000]]")


async def test_an_error_ends_the_query_and_so_does_a_refused_start(swipl):
    await swipl.ok("query_start", query="X is Y + 1")
    fields = await swipl.refused("query_next")
    assert prolog_error(fields)[0] == "instantiation_error" and fields["status"] == "done"
    assert "No active query" in (await swipl.refused("query_next"))["error"]
    await swipl.ok("query_start", query="true")
    assert prolog_error(await swipl.refused("query_start", query="p("))[0] == "syntax_error"
    assert "No active query" in (await swipl.refused("query_next"))["error"]


async def test_changes_between_calls_skip_and_repeat_nothing(swipl):
    await swipl.add("p(1)", "p(2)", "p(3)")
    await swipl.ok("query_start", query="p(X)")
    assert await swipl.next() == "[X=1]"
    await swipl.ok("knowledge_base_retract", fact="p(1)")
    assert [await swipl.next() for _ in range(3)] == ["[X=2]", "[X=3]", None]


async def test_a_goal_runs_once_for_all_its_solutions(swipl):
    first, second = await swipl.solutions("R is random(10**30), member(_, [a, b])")
    assert first == second


async def test_queries_of_other_names_and_connections_are_independent(swipl, monkeypatch):
    other = Caller(swipl.connection.link)
    await swipl.ok("query_start", query="between(1, inf, X)")
    await swipl.ok("query_start", query="member(X, [a, b])", name="letters")
    await other.ok("query_start", query="X = other")
    reply = await swipl.ok("query_next", limit=2)
    assert untimed(reply)[0] == "Solution: [X=1]\nSolution: [X=2]\nStatus: success"
    reply = await swipl.ok("query_next", limit=5, name="letters")
    assert reply.structured["answers"] == [{"X": "a"}, {"X": "b"}]
    assert await swipl.next(name="letters") is None
    assert (await other.next(), await swipl.next()) == ("[X=other]", "[X=3]")

    monkeypatch.setattr(queries, "OPEN_MAX", 2)
    fields = await swipl.refused("query_start", query="true", name="third")
    assert fields["error_code"] == "session_conflict"


async def test_unsafe_goals_are_refused_and_harmless_meta_calls_run(swipl):
    for goal, name in [
        ("shell('touch made')", "shell"),
        ("findall(X, (unheard_of(X) ; shell('touch made')), _)", "shell"),
        ("assertz(p(1))", "assertz"),
    ]:
        assert prolog_error(await swipl.refused("query_start", query=goal)) == (
            "unsafe_goal",
            f"Security Error: Operation blocked - contains dangerous predicate '{name}'",
        )
    fields = await swipl.refused("knowledge_base_assert", fact="stop :- halt")
    assert prolog_error(fields)[0] == "unsafe_goal"
    await swipl.ok("knowledge_base_load_library", library="yall")
    assert await swipl.solutions("call(succ, 1, N)") == ["[N=2]"]
    [solution] = await swipl.solutions("maplist([A, B]>>(B is A * 2), [1, 2], L)")
    assert solution.endswith("L=[2,4]]")


@pytest.mark.parametrize("goal", ["repeat, fail", "repeat, catch((repeat, fail), _, fail)"])
async def test_a_timeout_loses_no_clause_and_no_library(swipl, monkeypatch, goal):
    await swipl.ok("knowledge_base_load_library", library="clpfd")
    await swipl.add("p(X) :- X #= 6 * 7")
    await swipl.ok("query_start", query=goal)
    with monkeypatch.context() as patch:
        patch.setenv("SWI_MCP_QUERY_TIMEOUT_MS", "50")
        kind, message = prolog_error(await swipl.refused("query_next"))
    assert kind == "timeout" and "0.05 s" in message
    assert await swipl.solutions("p(X)") == ["[X=42]"]


async def test_clauses_and_libraries_outlive_the_server():
    backend = MemoryBackend()
    async with connected(backend) as swipl:
        await swipl.ok("knowledge_base_load_library", library="clpfd")
        await swipl.add("half(X, Y) :- X #= 2 * Y", "greeting --> [hello], [world]")
    async with connected(backend) as swipl:
        assert await swipl.solutions("half(8, Y), phrase(greeting, L)") == ["[Y=4,L=[hello,world]]"]


@pytest.mark.parametrize(
    ("tool", "arguments", "field", "value"),
    [
        ("query_start", {}, "error_code", "invalid_arguments"),
        ("query_start", {"query": 1}, "error_code", "invalid_arguments"),
        ("query_next", {"limit": 0}, "error_code", "invalid_arguments"),
        ("help", {"topic": "cooking"}, "error_code", "invalid_arguments"),
        ("explain_error", {"error": {"kind": "x"}}, "error_code", "invalid_arguments"),
        ("knowledge_base_assert_many", {"facts": "p(1)"}, "error_code", "invalid_arguments"),
        ("knowledge_base_retract_many", {"facts": []}, "error", "no_facts_provided"),
        ("knowledge_base_assert", {"fact": "a" * 5001}, "error", "fact_too_long"),
        ("query_startEngine", {"query": "a" * 5001}, "error_code", "query_too_long"),
        ("knowledge_base_load", {"filename": "a" * 1001}, "error_code", "filename_too_long"),
        ("knowledge_base_load", {"filename": "a\0.pl"}, "error_code", "file_error"),
    ],
)
async def test_bad_arguments_are_a_failed_reply(tool, arguments, field, value):
    reply = await Caller().run(tool, **arguments)
    text, fields = untimed(reply)
    assert reply.is_error and text.startswith("Error: ") and fields[field] == value


async def test_the_server_describes_itself():
    swipl = Caller()
    guide = await swipl.ok("help", topic=None)
    assert len(guide.structured["sections"]) == 9
    assert guide.texts == [await swipl.read("reference://help")]
    assert (await swipl.ok("help", topic="roots")).structured["sections"] == ["roots"]
    licence = await swipl.ok("license")
    assert "Permission is hereby granted" in licence.structured["text"]
    assert licence.texts == [await swipl.read("reference://license")]
    capabilities = (await swipl.ok("capabilities")).structured
    assert json.loads(await swipl.read("reference://capabilities")) == capabilities
    listed = [name for group in capabilities["tools"].values() for name in group]
    assert sorted(listed) == sorted(BY_NAME) and len(listed) == 18
    assert (await swipl.read("reference://logo")).startswith("<svg ")


async def test_the_examples_in_the_help_give_what_they_say(swipl):
    [text] = (await swipl.ok("help", topic="examples")).texts
    calls = re.findall(r"^(\w+) (\{.*?\})(?:  gives ([^\n]+))?$", text, re.MULTILINE | re.DOTALL)
    assert len(calls) == 6
    for tool, arguments, gives in calls:
        [said] = (await swipl.ok(tool, **json.loads(arguments))).texts
        assert " and ".join(re.findall("Solution: (.*)", said)) == gives


@pytest.mark.parametrize("prompt", TOOLS.prompts, ids=lambda prompt: prompt.name)
def test_a_prompt_carries_its_argument_and_names_real_tools(prompt):
    text = prompt.write(dict.fromkeys(prompt.arguments, "{my words}"))
    assert ("{my words}" in text) == bool(prompt.arguments)
    assert set(re.findall(r"\b(?:knowledge_base|query)_\w+", text)) <= set(BY_NAME)
    assert prompt.write({}) == prompt.write(dict.fromkeys(prompt.arguments, " "))


class Sampling:
    def __init__(self, answer):
        self.answer = answer

    async def sample(self, prompt):
        self.prompt = prompt
        return self.answer


async def test_an_error_is_explained_by_the_clients_model(swipl):
    await swipl.add("heron(grey)")
    error = {"kind": "syntax_error", "message": "operator expected"}
    answer = {"explanation": "A comma is missing.", "suggestions": ["Add it."]}
    model = swipl.connection.client = Sampling(f"Here:\n```json\n{json.dumps(answer)}\n```")
    reply = await swipl.ok("explain_error", error=error, query="p(a b)")
    assert reply.texts == [
        "# Error Explanation\n\nA comma is missing.\n\n## Suggestions\n\n- Add it."
    ]
    assert answer.items() < reply.structured.items() and reply.structured["sampling_used"]
    assert all(part in model.prompt for part in ("operator expected", "p(a b)", "heron/1"))

    model.answer = "Only prose."
    reply = await swipl.ok("explain_error", error=error, include_kb=False)
    assert reply.structured["explanation"] == "Only prose." and "heron" not in model.prompt
    model.answer = None
    assert "sampling" in (await swipl.refused("explain_error", error=error))["error"]
