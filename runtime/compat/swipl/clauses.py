"""The tools that add, remove and show clauses."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from perdure.actors.kb import changes, reasoning, snapshots
from perdure.actors.kb.records import DEFAULT, Edit, Edited
from perdure.compat.swipl.calls import TEXT_CHARS_MAX, Call, Refusal, describe, tool
from perdure.compat.swipl.terms import bracketed_if_rule, indicator
from perdure.mcp.tools import Connection, Reply, Resource
from perdure.persist.errors import PrologError

Verb = Literal["ASSERT", "RETRACT"]
Clause = Annotated[str, Field(description="A fact or a rule, such as parent(tom, bob)")]
Clauses = Annotated[list[str], Field(description="Facts or rules, one in each string")]

_SHOWN_CHARS_MAX = 80
_TOO_LONG = f"Fact too long (max {TEXT_CHARS_MAX} characters)"


@tool("member", additive=True)
async def knowledge_base_assert(call: Call, fact: Clause) -> Reply:
    """Add a fact or a rule, which is kept across restarts.

    Grammar rules are accepted too, and so are the directives table, dynamic and op.
    """
    return await _change(call, "ASSERT", [fact])


@tool("member", additive=True)
async def knowledge_base_assert_many(call: Call, facts: Clauses) -> Reply:
    """Add several facts or rules in order. One that is refused does not stop the others."""
    return await _change(call, "ASSERT", facts)


@tool("member")
async def knowledge_base_retract(call: Call, fact: Clause) -> Reply:
    """Remove the first clause that unifies with a fact or a rule."""
    return await _change(call, "RETRACT", [fact])


@tool("member")
async def knowledge_base_retract_many(call: Call, facts: Clauses) -> Reply:
    """Remove the first match of each fact or rule. One with no match does not stop the others."""
    return await _change(call, "RETRACT", facts)


async def _change(call: Call, verb: Verb, texts: list[str]) -> Reply:
    if not texts:
        raise Refusal("No facts provided", error="no_facts_provided")
    fitting = [text for text in texts if len(text) <= TEXT_CHARS_MAX]
    if not fitting:
        raise Refusal(_TOO_LONG, error="fact_too_long")
    edits = [
        Edit("add", text)
        if verb == "ASSERT"
        else Edit("remove", text, shape="clause", required=True)
        for text in fitting
    ]
    done = iter(await call.connection.link.call(changes.Change(DEFAULT, edits, skip_errors=True)))
    results = []
    for text in texts:
        message = _message(next(done)) if len(text) <= TEXT_CHARS_MAX else _TOO_LONG
        status = "success" if message == "ok" else "error"
        results.append({"clause": _echo(verb, text), "status": status, "message": message})
    return _report(verb, results, call.elapsed_ms())


def _message(edited: Edited) -> str:
    if edited.error is None:
        return "ok"
    error = PrologError(edited.error)
    return describe(error, "No matching facts to retract" if error.kind == "no_match" else None)


def _echo(verb: Verb, text: str) -> str:
    clause = text.strip().removesuffix(".").rstrip()
    return bracketed_if_rule(clause) if verb == "ASSERT" else clause


def _report(verb: Verb, results: list[dict[str, str]], ms: int) -> Reply:
    good = [each for each in results if each["status"] == "success"]
    bad = [each for each in results if each["status"] == "error"]
    mark = "✅" if not bad else "⚠️ " if good else "❌"
    lines = [f"{mark} {verb} RESULTS: {len(good)}/{len(results)} successful", ""]
    if good:
        lines += [f"SUCCESS ({len(good)}):", *(f"  • {_short(each['clause'])}" for each in good)]
    if bad:
        lines.append(f"FAILED ({len(bad)}):")
        lines += [f"  ✗ {_short(each['clause'])}\n    Reason: {each['message']}" for each in bad]
    counts = {"total": len(results), "processing_time_ms": ms}
    structured: dict[str, Any] = {
        "summary": {"succeeded": len(good), "failed": len(bad), **counts},
        "results": results,
        "success": len(good),
        **counts,
    }
    if len(results) == 1:
        structured |= {"fact": results[0]["clause"], "result": results[0]["message"]}
    return Reply(["\n".join([*lines, "", f"⏱️  {ms}ms"])], bool(bad), structured)


def _short(clause: str) -> str:
    return clause if len(clause) <= _SHOWN_CHARS_MAX else clause[: _SHOWN_CHARS_MAX - 3] + "..."


@tool("member")
async def knowledge_base_clear(call: Call) -> Reply:
    """Remove every fact and rule for good, those of earlier conversations and other clients too.

    Libraries and operators stay.
    """
    count = len(await _predicates(call.connection))
    await call.connection.link.call(changes.Change(DEFAULT, [Edit("clear")]))
    return call.reply(
        f"Removed all facts and rules from knowledge base\nPredicates cleared: {count}",
        predicates_removed=count,
    )


@tool("read-only")
async def knowledge_base_dump(call: Call) -> Reply:
    """Show the knowledge base as Prolog source that can be loaded again."""
    dump = await _dump(call.connection)
    return call.reply(f"Knowledge base dump:\n\n{dump}\n", dump=dump)


@tool("read-only")
async def symbols_list(call: Call) -> Reply:
    """List the predicates that have clauses, as name/arity."""
    predicates = await _predicates(call.connection)
    raw = f"[{','.join(predicates)}]"
    return call.reply(f"Available predicates:\n{raw}", predicates=predicates, raw=raw)


async def _dump(connection: Connection) -> str:
    dump = (await connection.link.call(snapshots.Dump(DEFAULT))).rstrip("\n")
    has_clauses = re.search(r"^(?!:- ).", dump, re.MULTILINE)
    return dump if has_clauses else "% No clauses in knowledge base"


async def _predicates(connection: Connection) -> list[str]:
    schema = await connection.link.call(reasoning.GetSchema(DEFAULT))
    return [indicator(*each) for each in sorted((p.name, p.arity) for p in schema)]


async def list_predicates(connection: Connection) -> str:
    return "\n".join(await _predicates(connection)) or "(no exported predicates)"


TOOLS = (
    knowledge_base_assert,
    knowledge_base_assert_many,
    knowledge_base_retract,
    knowledge_base_retract_many,
    knowledge_base_clear,
    knowledge_base_dump,
    symbols_list,
)

RESOURCES = (
    Resource(
        "prolog://knowledge_base/predicates",
        "knowledge-base-predicates",
        "The predicates that have clauses, one name/arity a line",
        "text/plain",
        list_predicates,
    ),
    Resource(
        "prolog://knowledge_base/dump",
        "knowledge-base-dump",
        "The knowledge base as Prolog source",
        "text/prolog",
        _dump,
    ),
)
