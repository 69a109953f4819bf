import re
from pathlib import Path

import pytest
import trio

import perdure
from perdure.actors.kb import changes, history
from perdure.actors.kb.records import Edit
from tests.actors.kb.support import plain_swipl, refused, values
from tests.support import ControlledBackend, on_asyncio_and_trio, running


@pytest.mark.parametrize(
    ("program", "kind", "cause"),
    [
        ("b(1).\n\nb(2) c.", "syntax_error", "line 3"),
        ("b(1).\nb(2", "syntax_error", "line 2"),
        ("b(1).\nb('2).\n", "syntax_error", "line 2: a quote"),
        ("b(1).\nend_of_file.\nb(2).", "syntax_error", "line 2"),
        (":- op(700, xfx, likes).\nb likes c.\nb :- shell(ls).", "unsafe_goal", "line 3: shell/1"),
        (":- use_module(library(clpfd)).\nb(1).\n3.", "type_error", "line 3"),
        ("b(1).\nX.", "instantiation_error", "line 2"),
        ("b(1).\nb(1) :- 3.", "type_error", "line 2"),
        ("b(1).b(2).", "permission_error", "line 1"),
        ("b(1).\natom_length(a, 1).", "permission_error", "line 2: atom_length/2"),
        ("% only a comment", "empty", ""),
    ],
)
async def test_a_faulty_program_names_its_line_and_changes_nothing(kb, program, kind, cause):
    await kb.add("a(1)")
    with refused(kind, cause):
        await kb.add(program)
    assert [p.name for p in await kb.schema()] == ["a"]
    for goal in ("b likes c", "X #= 1"):
        with refused("syntax_error"):
            await kb.query(goal)
    assert await kb.query("label([])") == []


async def test_edits_treat_text_as_terms(kb):
    await kb.add("tags(a, [x,y]). tags(b, ':-'). tags(a, z) % the last\n")
    await kb.upsert("tags(a, [p,q])")
    assert await values(kb, "tags(_, X)") == [":-", ["p", "q"]]
    await kb.add("r(X) :-\n  tags(X, _), % why\n  X \\== a.\nr(c).")
    assert await kb.remove("r(Y) :- tags(Y, _), Y \\== a") == 1
    assert (await kb.remove("r(d)"), await values(kb, "r(X)")) == (0, ["c"])
    for old, new, kind in (("r(c)", "r(", "syntax_error"), ("r(d)", "r(e)", "no_match")):
        with refused(kind):
            await kb.update(old, new)
    await kb.update("r(c)", "r(f)")
    assert (await values(kb, "r(X)"), await kb.remove("tags(_, _)", all=True)) == (["f"], 2)
    assert (await kb.clear(), await kb.dump()) == (1, "")


async def test_a_change_that_fails_half_way_leaves_nothing(rt, kb):
    await kb.add("a(1)")
    edits = [Edit("add", "a(2)"), Edit("remove", "a(1)"), Edit("remove", "b", required=True)]
    with refused("no_match"):
        await rt._link.call(changes.Change("default", edits))
    assert await values(kb, "a(X)") == [1]
    results = await rt._link.call(changes.Change("default", edits[::-1], skip_errors=True))
    assert [(r.count, bool(r.error)) for r in results] == [(0, True), (1, False), (1, False)]
    assert await values(kb, "a(X)") == [2]


async def test_a_failed_commit_takes_the_clause_out_of_prolog_too(autojump_clock):
    async with running(backend := ControlledBackend()) as (rt, engine):
        await rt.kb().add("a(1)")
        backend.failing = True
        with pytest.raises(perdure.OutcomeUnknown):
            await rt.kb().add("a(2)")
        backend.failing = False
        while engine.node is None:
            await trio.sleep(1)
        assert await values(rt.kb(), "a(X)") == [1]


async def test_a_file_loaded_again_replaces_its_clauses(store):
    file = Path("facts.pl")
    async with perdure.open_runtime(store) as rt:
        file.write_bytes(b"\xef\xbb\xbfa(1).\r\na(2).\r\n")
        await rt.kb().load(file), await rt.kb().add("a(9)")
    async with perdure.open_runtime(store) as rt:
        file.write_text(":- module(facts, [a/1, op(700, xfx, is_a)]).\na(2).\na(x is_a y).")
        assert await rt.kb().load(file) == 2
        assert (await values(rt.kb(), "a(X)"))[:2] == [9, 2]
        assert (await rt.kb().belief("a(2)")).source == str(file.resolve())
        file.write_text("a(3).\na(4)")
        with refused("syntax_error", "line 2"):
            await rt.kb().load(file)
        file.write_text("a(3).", encoding="utf-16")
        with pytest.raises(perdure.Invalid, match="UTF-8"):
            await rt.kb().load(file)
        assert len(await values(rt.kb(), "a(X)")) == 3


async def test_a_program_may_define_a_library_predicate_and_drop_it_again(kb):
    assert await values(kb, "partition([N]>>(N < 2), [1, 2], X, _)") == [[1]]
    await kb.add(
        "mine(X) :- partition(shell, _, X, _).\npartition(shell, _, own, _).\nshell(bash)."
    )
    assert await kb.query("mine(X), shell(Y)") == [{"X": "own", "Y": "bash"}]
    await kb.remove("partition(_, _, _, _). shell(_)")
    assert await values(kb, "partition([N]>>(N < 2), [1, 2], X, _)") == [[1]]
    with refused("unsafe_goal"):
        await kb.query("G = shell(true), G")


async def test_moded_tables_and_quote_flags(kb):
    await kb.add(""":- table cheapest(_, min). :- set_prolog_flag(double_quotes, codes).
        cheapest(a, 3). cheapest(a, 1). word("a").""")
    assert await kb.query('cheapest(a, C), word(W), S = "a"') == [{"C": 1, "W": [97], "S": "a"}]


async def test_snapshots_and_their_restore_are_durable(store):
    async with perdure.open_runtime(store) as rt:
        kb = rt.kb()
        await kb.add(":- op(700, xfx, likes). a likes b.")
        await kb.save_snapshot("z/../first")
        await kb.add("a likes c")
        await kb.save_snapshot("a")
        with pytest.raises(perdure.NotFound):
            await kb.restore_snapshot("missing")
        assert await values(kb, "a likes X") == ["b", "c"]
        await kb.restore_snapshot("z/../first")
        await kb.add("a likes d")
    async with perdure.open_runtime(store) as rt:
        kb = rt.kb()
        assert (await values(kb, "a likes X"), await kb.snapshots()) == (
            ["b", "d"],
            ["z/../first", "a"],
        )
        assert plain_swipl(await kb.dump("a"), "forall(likes(a, X), write(X))") == "bc"
        await kb.delete_snapshot("a")
        assert await kb.snapshots() == ["z/../first"]


async def test_the_log_has_the_latest_changes_since_the_last_snapshot(kb, monkeypatch):
    async def log():
        return [re.sub(r"^%% \d{10} ", "", line) for line in await kb.log()]

    monkeypatch.setattr(history, "ENTRIES_MAX", 4)
    await kb.add("old"), await kb.save_snapshot("s"), await kb.add("a(1)")
    await kb.update("a(1)", "a(2)")
    assert await log() == ["assert a(1).", "%% BEGIN", "retract a(1).", "assert a(2).", "%% END"]
    for n in range(3):
        await kb.add(f"b({n})")
    assert await log() == [
        "%% BEGIN",
        "assert a(2).",
        "%% END",
        *(f"assert b({n})." for n in range(3)),
    ]
    await kb.add("".join(f"c({n}). " for n in range(9)))
    assert (await log())[1:-1] == [f"assert c({n})." for n in range(5, 9)]


async def test_knowledge_bases_are_apart_and_a_key_makes_an_add_repeatable(rt):
    for _ in range(2):
        await rt.kb("one").add(":- op(700, xfx, likes). a likes b.", idempotency_key="k")
    assert await rt.kb("one").query("likes(a, X)") == [{"X": "b"}]
    assert await rt.kb("two").query("likes(a, X)") == []
    with refused("syntax_error"):
        await rt.kb("two").query("a likes X")


@on_asyncio_and_trio
async def test_a_turns_edits_are_checked_at_the_call_and_made_at_the_commit():
    async def behave(turn):
        kb = turn.kb("notes")
        with refused("syntax_error"):
            await kb.add("seen(")
        await kb.add(":- op(700, xfx, saw)")
        await kb.add("Who saw What", {"Who": turn.agent_name, "What": turn.body})
        kb.remove("fresh")
        assert await kb.query("saw(_, What)", {"What": turn.body}) == []
        if turn.body == "raises":
            raise ValueError
        if turn.body == "unawaited":
            kb.add("broken(")

    async with perdure.open_runtime("memory:", behaviors={"ai": behave}, max_attempts=1) as rt:
        await rt.spawn("a"), await rt.kb("notes").add("fresh")
        for body, reason in (("raises", "ValueError"), ("unawaited", "syntax_error")):
            with pytest.raises(perdure.TaskFailed, match=reason):
                await rt.ask("a", body)
        assert await rt.kb("notes").query("fresh, \\+ saw(_, _)") == [{}]
        await rt.ask("a", "it's")
        assert await rt.kb("notes").query("a saw X, \\+ fresh") == [{"X": "it's"}]


async def test_a_file_and_an_assumption_each_hold_a_fact_up(kb):
    async def load(text):
        Path("facts.pl").write_text(text)
        await kb.load("facts.pl")

    await kb.assume("p(1)", "h"), await load("p(1). p(2)."), await kb.assume("p(2)", "h")
    assert await values(kb, "p(X)") == [1, 2]
    await load("p(1).")
    assert (await kb.withdraw("h"), await values(kb, "p(X)")) == (1, [1])
    await kb.assume("p(3)", "h")
    dump = await kb.dump()
    await kb.clear(), await load(dump)
    assert (await kb.withdraw("h"), await values(kb, "p(X)")) == (1, [1])
    await load("")
    assert await kb.dump() == ""


async def test_operators_hold_in_goals_text_and_can_be_taken_back(kb):
    await kb.add(":- op(700, xfx, likes). :- multifile a/1. not(G) :- G, !, fail. not(_).")
    goal = "term_to_atom(_T, 'a likes b'), format(atom(X), '~w', [_T]), current_op(P, _, likes)"
    assert await kb.query(goal + ", not(fail), sumlist([1], 1)") == [{"X": "a likes b", "P": 700}]
    await kb.add(":- op(0, xfx, likes)")
    with refused("syntax_error"):
        await kb.query("a likes b")
