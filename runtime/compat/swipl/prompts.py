"""Prompts that walk a model through the tools."""

from collections.abc import Mapping
from typing import NamedTuple

from perdure.mcp.tools import Prompt

_LOOK_FIRST = (
    "The knowledge base is kept across conversations and may be shared. Call symbols_list first, "
    "add nothing that is there already, and clear it only if I ask."
)


class _Argument(NamedTuple):
    name: str
    description: str
    required: bool
    # The request to make when the argument is blank.
    otherwise: str


def _prompt(name: str, description: str, text: str, argument: _Argument | None = None) -> Prompt:
    def write(given: Mapping[str, str]) -> str:
        parts = [text, _LOOK_FIRST]
        if argument is not None:
            value = given.get(argument.name, "").strip()
            parts.append(f"{argument.description}:\n{value}" if value else argument.otherwise)
        return "\n\n".join(parts)

    arguments = {argument.name: (argument.description, argument.required)} if argument else {}
    return Prompt(name, description, arguments, write)


PROMPTS = (
    _prompt(
        "genealogy",
        "Build a family tree and work out who is related to whom",
        """\
Model a family in Prolog.
1. With knowledge_base_assert_many, add parent(Parent, Child) for each link that I state.
2. Add rules for sibling/2, grandparent/2, cousin/2 and a recursive ancestor/2.
3. Ask about each relation with query_start and query_next, and end with query_close.
4. Tell me what follows that I did not state, and the facts that it rests on.""",
        _Argument("family_info", "The family", True, "Ask me who is in the family."),
    ),
    _prompt(
        "scheduling",
        "Schedule tasks with constraints",
        """\
Find the shortest schedule for some tasks.
1. Load clpfd with knowledge_base_load_library.
2. With knowledge_base_assert_many, add task(Name, Duration) and before(First, Second).
3. Add a rule that gives each task a start, posts Start1 + Duration1 #=< Start2 for each
   before/2, bounds all ends by End, and calls labeling([min(End)], Starts).
4. Get the first solution with query_start and query_next, then call query_close.
5. Show it as a table, and say which tasks cannot slip.""",
        _Argument("tasks", "The tasks, their durations and order", True, "Ask me for the tasks."),
    ),
    _prompt(
        "puzzle",
        "Solve a logic puzzle with constraints",
        """\
Solve a puzzle by stating its rules, and let Prolog search.
1. Load clpfd with knowledge_base_load_library.
2. With knowledge_base_assert, add one rule that gives each unknown a domain, has a constraint
   for each clue, and calls label/1 last.
3. Run it with query_start and query_next. Ask for a second solution to see if it is unique.
4. Call query_close, and check the solution against each clue for me.""",
        _Argument("puzzle", "The puzzle", True, "Suggest three puzzles, and let me choose one."),
    ),
    _prompt(
        "grammar",
        "Parse a sentence with a definite clause grammar",
        """\
Write a small grammar and parse a sentence with it.
1. Write the sentence as a list of lower-case atoms.
2. With knowledge_base_assert_many, add grammar rules that build a tree, such as
   sentence(s(NP, VP)) --> noun_phrase(NP), verb_phrase(VP), and one rule for each word.
3. Run phrase(sentence(Tree), Words) with query_start, and query_next until it is done.
4. Call query_close, draw each tree, and explain any ambiguity.""",
        _Argument("sentence", "The sentence", False, "Use: the heron watches a fish"),
    ),
    _prompt(
        "prolog_init_expert",
        "Prepare to work in Prolog with these tools",
        """\
Work as an experienced Prolog programmer. Read help and capabilities. State what is known as
facts, and derive the rest with rules. Add them with knowledge_base_assert_many, and test each
rule with query_start and query_next before you rely on it.""",
        _Argument("task", "The task", False, "Then ask me what to work on."),
    ),
    _prompt(
        "prolog_quick_reference",
        "Sum up the tools on one page",
        """\
Read help and capabilities, and write me a one-page reference: each tool with an example call,
the libraries, and what the sandbox refuses.""",
    ),
    _prompt(
        "prolog_analyze_knowledge_base",
        "Review what the knowledge base holds",
        """\
Read knowledge_base_dump, and tell me what it models. Point out duplicate facts, calls to
predicates that have no clauses, and recursion that may not end. Confirm each finding with
query_start and query_next. Change nothing.""",
    ),
    _prompt(
        "prolog_knowledge_base_builder",
        "Build a knowledge base for a domain",
        """\
Build a knowledge base.
1. List the domain's things and relations, and choose a predicate for each relation.
2. With knowledge_base_assert_many, add the facts, and rules for all that can be derived.
3. With query_start and query_next, try a goal that should succeed and one that should fail for
   each rule.
4. Describe the predicates, with a sample query for each.""",
        _Argument("domain", "The domain", True, "Ask me for the domain."),
    ),
    _prompt(
        "prolog_query_optimizer",
        "Make a query faster",
        """\
Make a query faster without changing its solutions.
1. Read the predicates that it calls in knowledge_base_dump.
2. Consider putting selective goals first, tabling recursion, and constraints in place of
   generating and testing.
3. Run the old and the new query with query_start and query_next, and compare their solutions
   and processing times.""",
        _Argument("query", "The query", True, "Ask me for the query."),
    ),
)
