import pytest

import perdure
from perdure import Proof, Term, Variable
from perdure.actors.kb import changes, queries, reasoning
from perdure.persist.values.codec import decode
from tests.actors.kb.support import refused, values


async def test_answers_are_python_values(kb):
    [answer] = await kb.query(
        "A = 'two\\nlines', S = \"s\", N is 2**70, F = 0.5, L = [[], f(x, V)], R = 1r3, _H = 1,"
        " dif(V, a), writeln(ignored)"
    )
    unbound = Variable("V", ("dif(V, a)",))
    assert answer == {
        "A": "two\nlines",
        "S": "s",
        "N": 2**70,
        "F": 0.5,
        "L": [[], Term("f", ("x", unbound))],
        "V": unbound,
        "R": Term("rdiv", (1, 3)),
    }
    assert (await kb.query("true."), await kb.query("?- unknown_thing(X)")) == ([{}], [])


@pytest.mark.parametrize(
    ("goal", "kind"),
    [
        ("X is foo + 1", "type_error"),
        ("X", "instantiation_error"),
        ("throw(ball)", "exception"),
        ("a. b.", "syntax_error"),
        (" ", "empty"),
        ("X = f(X)", "representation_error"),
    ],
)
async def test_an_error_is_not_an_empty_answer(kb, goal, kind):
    with refused(kind):
        await kb.query(goal)


async def test_bound_values_stay_values(kb):
    text = "x), shell('ls'), y('"
    await kb.add("said(Text, More)", {"Text": text, "More": (True, Term("f", [1]))})
    assert await kb.query("said(T, X)", {"T": text}) == [{"X": ["true", Term("f", (1,))]}]
    with refused("existence_error", "Typo"):
        await kb.query("said(T, _)", {"Typo": 1})
    with pytest.raises(perdure.UnsupportedValue, match="T cannot be bound"):
        await kb.query("said(T, _)", {"T": {"a": 1}})


async def test_answers_are_never_cut_without_notice(kb, monkeypatch):
    assert await values(kb, "between(1, 5000, X)") == list(range(1, 5001))
    monkeypatch.setattr(queries, "ANSWERS_MAX", 50)
    with refused("too_many_answers"):
        await kb.query("between(1, inf, X)")
    paged = [answer["X"] async for answer in kb.answers("between(1, 200, X)", page_size=40)]
    assert paged == list(range(1, 201))


async def test_cursors_are_independent_of_each_other_of_changes_and_of_a_runaway(
    rt, kb, monkeypatch
):
    async def page(op):
        found = await rt._link.call(op)
        return [answer["X"] for answer in decode(found.answers)], found.cursor

    await kb.add("n(1). n(2). n(3).")
    (first, a), (second, b) = [
        await page(queries.Query("default", "n(X)", limit=n)) for n in (1, 2)
    ]
    await kb.remove("n(1)"), await kb.add("n(4)")
    with refused("timeout"):
        await kb.query("repeat, fail", timeout=0.1)
    assert (first, await page(queries.Next("default", a))) == ([1], ([2, 3], None))
    assert (second, await page(queries.Next("default", b, 1))) == ([1, 2], ([3], b))
    monkeypatch.setattr(queries, "CURSORS_MAX", 1)
    await page(queries.Query("default", "n(X)", limit=1))
    for closed in (a, b):
        with pytest.raises(perdure.NotFound, match="cursor is closed"):
            await page(queries.Next("default", closed))


async def test_assumptions_hold_facts_up_and_sources_last(store):
    async with perdure.open_runtime(store) as rt:
        kb = rt.kb()
        await kb.add("known('Bob')", source="census"), await kb.add("plain")
        for fact in ("rain", "rain", "known('Bob')", "known('it''s')", "plain", "later", "shared"):
            await kb.assume(fact, "guess")
        await kb.assume("shared", "radio"), await kb.add("later")
        assert await kb.query("rain ; later") == [{}, {}]
    async with perdure.open_runtime(store) as rt:
        kb = rt.kb()
        assert await kb.belief("known('Bob')") == perdure.Belief("in", ["guess"], "census")
        assert await kb.withdraw("guess") == 2
        assert await kb.query("\\+ rain, known(X), plain, later, shared") == [{"X": "Bob"}]
        assert await kb.assumptions() == {"radio": ["shared"]}
        await kb.remove("shared. known(_)")
        for fact in ("shared", "known('Bob')"):
            assert await kb.belief(fact) == perdure.Belief("out", [], None)
        assert [p.name for p in await kb.schema()] == ["later", "plain"]


async def test_proofs_follow_rules_cuts_and_tables(kb):
    await kb.add("""
        :- table path/2.
        path(A, C) :- path(A, B), edge(B, C).
        path(A, B) :- edge(A, B).
        edge(a, b). edge(b, a).
        sign(N, plus) :- N > 0, !.
        sign(_, minus).
        integrity_violation(loop(X)) :- path(X, X), X @< b.""")
    edge = Proof("edge(a, b)", [])
    assert await kb.explain("path(a, a)") == Proof(
        "path(a, a)", [Proof("path(a, b)", [edge]), Proof("edge(b, a)", [])]
    )
    assert await kb.explain("sign(1, S)") == Proof(
        "sign(1, plus)", [Proof("1>0", []), Proof("!", [])]
    )
    assert await kb.explain("path(a, b)", max_depth=0) == Proof("path(a, b)", [], truncated=True)
    assert await kb.explain("path(a, z)") is None
    assert (await kb.violations(), await kb.violations("x), halt, y(")) == (["loop(a)"], [])
    assert perdure.Predicate("sign", 2, 1, 1, []) in await kb.schema()


async def test_a_rename_reaches_callers_notes_and_declarations_in_place(store):
    async with perdure.open_runtime(store) as rt:
        kb = rt.kb()
        await kb.add("""
            :- table old/1.
            old(X) :- old(X).
            old(1).
            all(L) :- findall(X, old(X), L), maplist(old, L), data(old(1)).
            far :- other:old(1).
            data(old(_)).
            :- op(700, xfx, later).""")
        await kb.assume("old(2)", "guess")
        found = await rt._link.call(reasoning.FindReferences("default", "old"))
        assert [(c.head, c.qualifier) for c in found.callers] == [
            ("old(_)", None),
            ("all(_)", None),
            ("far", "other"),
        ]
        for new, kind in (("data", "collision"), ("old", "same_name"), ("atom", "builtin_new")):
            with refused(kind):
                await kb.rename("old", new)
        report = await rt._link.call(changes.Rename("default", "old", "new", dry_run=True))
        assert (report.facts, report.rules, report.assumptions, len(report.rewritten)) == (
            2,
            1,
            1,
            2,
        )
        assert await kb.query("new(_)") == []
        await kb.rename("old", "new")
    async with perdure.open_runtime(store) as rt:
        kb = rt.kb()
        assert await values(kb, "all(_L), msort(_L, X), \\+ old(_)") == [[1, 2]]
        assert await kb.assumptions() == {"guess": ["new(2)"]}


async def test_a_rename_changes_no_answer(kb):
    await kb.add("""
        :- table cost(lattice(least/3)).
        least(A, B, C) :- C is min(A, B).
        cost(5). cost(2).
        team(a, [a]). rule_count(N) :- aggregate_all(count, B^clause(least(_, _, _), B), N).
        first(X) :- member(X, [1]).""")
    await kb.rename("least", "smallest")
    assert await kb.query("cost(C), rule_count(N)") == [{"C": 2, "N": 1}]
    with refused("collision", "member/2"):
        await kb.rename("team", "member")


async def test_an_undefined_answer_says_so(kb):
    await kb.add(":- table win/1. win(X) :- move(X, Y), tnot(win(Y)). move(a, b). move(b, a).")
    await kb.add("move(c, d)")
    assert await kb.query("win(a) ; win(c)") == [{"constraints": ["undefined"]}, {}]


async def test_a_proof_names_the_rule_that_ran(kb):
    await kb.add("w(X) :- var(X), !, X = 1. w(1) :- other. other. top(X) :- w(X).")
    [step] = (await kb.explain("top(X)")).children
    assert [child.goal for child in step.children] == ["var(1)", "!", "1=1"]
