"""The tools on clauses, goals and assumptions, with zpm's texts."""

import json
import os

import pytest

from perdure.actors.kb.changes import Add
from perdure.compat.zpm.tools import TOOLS
from tests.runtime.compat.zpm.support import BY_NAME, opened


def test_each_of_the_29_tools_names_and_describes_its_arguments():
    assert len(BY_NAME) == len(TOOLS.tools) == 29
    for tool in TOOLS.tools:
        assert tool.description
        assert all(each["description"] for each in tool.input_schema["properties"].values())
    schema = BY_NAME["explain_why"].input_schema
    assert schema["required"] == ["fact"]
    types = {name: each["type"] for name, each in schema["properties"].items()}
    assert types == {"fact": "string", "max_depth": "integer", "memory": "string"}


async def test_a_missing_or_mistyped_argument_is_invalid(zpm):
    for tool in TOOLS.tools:
        if required := tool.input_schema["required"]:
            assert await zpm.error(tool.name) == "InvalidArguments"
            assert await zpm.error(tool.name, **dict.fromkeys(required, 7)) == "InvalidArguments"
    assert await zpm.error("echo", message="\ud800") == "InvalidArguments"
    assert await zpm("echo", message=" é\n") == " é\n"


@pytest.mark.parametrize(
    ("tool", "arguments", "text"),
    [
        ("remember_fact", {"fact": ""}, "Fact must not be empty"),
        ("forget_fact", {"fact": " "}, "Fact must not be empty"),
        ("define_rule", {"head": "", "body": "b"}, "Head must not be empty"),
        ("define_rule", {"head": "h", "body": ""}, "Body must not be empty"),
        ("query_logic", {"goal": ""}, "Goal must not be empty"),
        ("clear_context", {"category": ""}, "Category must not be empty"),
        ("trace_dependency", {"start_node": ""}, "start_node must not be empty"),
        ("trace_dependency", {"start_node": "a), b(c"}, "start_node must be a valid Prolog atom"),
        ("explain_why", {"fact": ""}, "InvalidArguments"),
        ("explain_why", {"fact": "a", "max_depth": True}, "InvalidArguments"),
        ("assume_fact", {"fact": "", "assumption": "a"}, "assume_fact: fact must not be empty"),
        ("assume_fact", {"fact": "f", "assumption": "Big"}, "InvalidArguments"),
        ("retract_assumption", {"assumption": "a\n"}, "InvalidArguments"),
        ("retract_assumptions", {"pattern": "a.*"}, "InvalidArguments"),
        ("get_justification", {"assumption": "_"}, "InvalidArguments"),
        ("find_predicate_references", {"functor": "F"}, "InvalidArguments"),
        ("find_predicate_references", {"functor": "f", "arity": -1}, "InvalidArguments"),
    ],
)
async def test_refusals_have_zpms_texts(zpm, tool, arguments, text):
    assert await zpm.error(tool, **arguments) == text


async def test_facts_are_remembered_updated_and_forgotten(zpm):
    assert await zpm("remember_fact", fact="job(a, new).") == "Asserted: job(a, new)."
    await zpm.remember("job(b, new)", "job(b, new)", "job(c, new)", "idle")
    assert await zpm("forget_fact", fact="job(b, _)") == "Retracted: job(b, _)"
    updated = await zpm("update_fact", old_fact="job(a, _)", new_fact="job(a, done)")
    assert updated == "Updated: job(a, done)"
    assert await zpm("upsert_fact", fact="job(b, held)") == "Upserted: job(b, held)"
    assert await zpm.rows("job(J, S)") == [("c", "new"), ("a", "done"), ("b", "held")]

    await zpm("clear_context", category="job")
    assert len(await zpm.rows("job(J, S)")) == 3
    assert await zpm("clear_context", category="job(_, _)") == "Cleared: job(_, _)"
    assert await zpm("query_logic", goal="job(J, S)") == "[]"
    assert await zpm("query_logic", goal="idle.") == "[{}]"
    assert os.listdir() == []


async def test_a_refused_write_changes_nothing(zpm):
    await zpm.remember("n(1)")
    reply = await zpm.reply("remember_fact", fact="n(")
    assert reply.is_error and reply.texts[0] == "Failed to assert: n("
    assert reply.texts[1].startswith("syntax_error")
    assert await zpm.error("remember_fact", fact="n(2). n(3)") == "Failed to assert: n(2). n(3)"
    assert await zpm.error("forget_fact", fact="n(2)") == "No matching clause for: n(2)"
    assert await zpm.error("upsert_fact", fact="n(1) :- a") == "fact must not contain rule syntax"
    for old, new, text in [
        ("n(2)", "n(3)", "No matching clause for: n(2)"),
        ("n(1)", "n(3) :- a", "new_fact must not contain rule syntax"),
        ("n(1)", "n(", "ExecutionFailed"),
    ]:
        assert await zpm.error("update_fact", old_fact=old, new_fact=new) == text
    assert await zpm.values("n(N)") == [1]


async def test_neither_part_of_a_rule_can_be_more_than_that(zpm):
    for head, body in [("a. b", "true"), ("a", "true. b"), ("a('", "') :- true"), ("a /*", "*/")]:
        refused = await zpm.error("define_rule", head=head, body=body)
        assert refused == f"Failed to assert: {head} :- {body}"
    assert await zpm("get_knowledge_schema") == '{"predicates":[],"total":0}'
    await zpm("define_rule", head="a % note", body="fail")
    assert await zpm("define_rule", head="b(X)", body="X = 1.") == "Asserted: b(X) :- X = 1."
    assert await zpm.values("(a, X = 0 ; b(X))") == [1]


async def test_terms_are_not_handled_as_text(zpm):
    await zpm("upsert_fact", fact="tags(a, [x, y])")
    await zpm("upsert_fact", fact="tags(a, ['if :- then', k:v])")
    pair = {"functor": ":", "args": ["k", "v"]}
    assert await zpm.values("tags(a, T)") == [["if :- then", pair]]


async def test_answers_keep_their_values(zpm):
    text = await zpm("query_logic", goal="X = ['a\\nb', é, 1.5, \"s\", 1+2], Y is 2**70")
    assert text == (
        '[{"X":["a\\nb","é",1.5,"s",{"functor":"+","args":[1,2]}],"Y":1180591620717411303424}]'
    )
    assert (await zpm.values("X = f(_)"))[0]["args"][0].startswith("_")
    assert await zpm.values("X is inf") == ["inf"]
    answers, constraints = (await zpm.reply("query_logic", goal="dif(X, a)")).texts
    assert json.loads(answers)[0]["X"].startswith("_") and "dif(" in constraints


async def test_nothing_is_cut_at_a_hundred(zpm):
    program = "".join(f"n({n}). tms_justification(n({n}), many).\n" for n in range(150))
    await zpm.link.call(Add("default", program))
    assert await zpm.values("n(N)") == list(range(150))
    assert (await zpm.json("get_knowledge_schema"))["predicates"][0]["count"] == 150
    removed = await zpm("retract_assumption", assumption="many")
    assert removed == "Retracted assumption 'many': 150 fact(s) removed"


async def test_an_error_can_be_told_from_no_answers(zpm):
    assert await zpm("query_logic", goal="unknown(X)") == "[]"
    assert await zpm("verify_consistency") == '{"violations":[]}'
    unproven = '{"goal":"unknown(1)","proven":false,"children":[]}'
    assert await zpm("explain_why", fact="unknown(1)") == unproven
    malformed = await zpm.reply("query_logic", goal="p(")
    assert not malformed.is_error and malformed.texts[0] == "[]"
    assert malformed.texts[1].startswith("syntax_error")
    failed = await zpm.reply("query_logic", goal="X is a + 1")
    assert failed.is_error and failed.texts[0] == "Query execution failed"
    assert failed.texts[1].startswith("type_error")


async def test_a_query_reaches_nothing_and_changes_nothing(zpm, tmp_path):
    for goal in ("halt", f"open('{tmp_path}/made', write, _)", "assertz(added)"):
        assert await zpm.error("query_logic", goal=goal) == "Query execution failed"
    assert await zpm("verify_consistency", scope="x(_), halt, y") == '{"violations":[]}'
    assert await zpm("query_logic", goal="added") == "[]"
    assert os.listdir(tmp_path) == []


async def test_a_runaway_goal_is_stopped_and_no_clause_is_lost():
    async with opened(prolog_timeout=1) as zpm:
        await zpm.remember("kept")
        reply = await zpm.reply("query_logic", goal="repeat, fail")
        assert reply.is_error and reply.texts[1].startswith("timeout")
        assert await zpm("query_logic", goal="kept") == "[{}]"


async def test_paths_violations_and_the_schema(zpm):
    await zpm.remember("path(b, a)", "path(7, a)", "path(f(x), a)", "path(b, a)", "'Odd'(1)")
    await zpm.remember("path(z, y) :- true, true", "integrity_violation(late('A b', [1, 2]))")
    await zpm("define_rule", head="integrity_violation_ops(X)", body="path(X, y)")
    assert await zpm("trace_dependency", start_node="a") == '["b","7","b"]'
    assert await zpm("verify_consistency") == '{"violations":["late(A b,[1,2])"]}'
    assert await zpm("verify_consistency", scope="ops") == '{"violations":["z"]}'
    assert await zpm.json("get_knowledge_schema") == {
        "predicates": [
            {"name": "integrity_violation", "arity": 1, "type": "fact", "count": 1},
            {"name": "integrity_violation_ops", "arity": 1, "type": "rule", "count": 1},
            {"name": "path", "arity": 2, "type": "both", "count": 5},
        ],
        "total": 3,
    }


def node(goal, children=()):
    return {"goal": goal, "proven": True, "children": children or []}


async def test_a_proof_is_a_tree(zpm):
    await zpm.remember(
        "age('b c', 5)", "old(X) :- age(X, A), A > 3", "wise(X) :- old(X), age(X, _)"
    )
    age = "age('b c', 5)"
    whole = node("wise(W)", [node("old('b c')", [node(age), node(">(5, 3)")]), node(age)])
    assert await zpm.json("explain_why", fact="wise(W)") == whole
    assert await zpm.json("explain_why", fact="wise(W)", max_depth=-1) == whole
    cut = node("wise(W)", [node("old('b c')", "truncated"), node(age, "truncated")])
    assert await zpm.json("explain_why", fact="wise(W)", max_depth=1) == cut
    assert await zpm.json("explain_why", fact="wise(W)", max_depth=0) == node(
        "wise(W)", "truncated"
    )


async def test_a_proof_can_be_deeper_than_pythons_stack(zpm):
    await zpm.remember("down(0)", "down(N) :- succ(M, N), down(M)")
    text = await zpm("explain_why", fact="down(1500)")
    assert text.endswith('"down(500)","proven":true,"children":"truncated"}' + "]}" * 1000)


async def test_a_fact_stays_while_any_assumption_supports_it(zpm):
    assumed = await zpm("assume_fact", fact="f('Bob', 'it''s')", assumption="b1")
    assert assumed == "Assumed: f('Bob', 'it''s') under assumption 'b1'"
    await zpm("assume_fact", fact="f('Bob', 'it''s')", assumption="a2")
    await zpm("assume_fact", fact="g('\"')", assumption="b1")
    await zpm.remember("f(ann, 'it''s')")
    assert await zpm.values("f(Who, _)") == ["Bob", "ann"]
    assert await zpm("list_assumptions") == '["b1","a2"]'
    assert await zpm.json("get_justification", assumption="b1") == ["f('Bob', 'it\\'s')", "g('\"')"]
    assert await zpm("get_justification", assumption="other") == "[]"
    status = await zpm("get_belief_status", fact="f('Bob', _)")
    assert status == '{"status":"in","justifications":["b1","a2"],"source":"unknown"}'

    removed = await zpm("retract_assumption", assumption="b1")
    assert removed == "Retracted assumption 'b1': 1 fact(s) removed"
    assert await zpm.error("retract_assumption", assumption="b1") == "Unknown assumption 'b1'"
    for pattern, count in [("a", 0), ("?2*", 1)]:
        removed = await zpm("retract_assumptions", pattern=pattern)
        assert removed == f"Retracted pattern '{pattern}': {count} assumption(s) removed"
    assert await zpm.values("f(Who, _)") == ["ann"]


async def test_a_remembered_fact_outlasts_its_assumption_but_not_forgetting(zpm):
    await zpm.remember("sunny")
    await zpm("assume_fact", fact="sunny", assumption="a")
    await zpm("retract_assumption", assumption="a")
    status = await zpm.json("get_belief_status", fact="sunny")
    assert status == {"status": "out", "justifications": [], "source": "interactive"}
    await zpm("assume_fact", fact="sunny", assumption="a")
    await zpm("forget_fact", fact="sunny")
    assert await zpm.json("get_belief_status", fact="sunny") == status | {"source": "unknown"}
    for fact, why in [("a :- b", "fact must not contain rule syntax"), ("a(", "failed to assert")]:
        refused = await zpm.error("assume_fact", fact=fact, assumption="a")
        assert refused.startswith(f"assume_fact: {why}")


async def test_the_overview_samples_less_until_it_fits(zpm):
    await zpm.remember("p(a, b)", "p(c, d)", "p(e, f)")
    await zpm("save_snapshot", name="first")
    await zpm("assume_fact", fact="p(g, h)", assumption="guess")
    overview = await zpm.json("get_kb_overview")
    assert overview["snapshots"].pop("latest_at").endswith("Z")
    predicate = {"functor": "p", "arity": 2, "kind": "fact", "count": 4}
    mount = {"name": "default", "scope": "project", "mode": "rw"}
    assert overview == {
        "predicates": [predicate | {"samples": ["p(a,b)", "p(c,d)"]}],
        "assumptions": {"count": 1, "names": ["guess"]},
        "snapshots": {"count": 1, "latest": "first"},
        "persistence": {"wal_pending": 2, "healthy": False},
        "mounts": {"available": True, "count": 1, "items": [mount]},
        "truncated": False,
    }
    assert (await zpm.json("get_kb_overview", sample_size=-3))["predicates"][0]["samples"] == []
    await zpm.link.call(Add("default", f"long({'x' * 3000}).\n" * 60))
    overview = await zpm.json("get_kb_overview", sample_size=99)
    assert overview["truncated"] and len(overview["predicates"][0]["samples"]) == 12
