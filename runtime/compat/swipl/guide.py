"""The text of `help`, written for a model that is about to use the tools."""

LIBRARIES = (
    *("aggregate", "apply", "assoc", "charsio", "clpb", "clpfd", "dcg/basics", "dcg/high_order"),
    *("dif", "error", "heaps", "lists", "nb_set", "occurs", "option", "ordsets", "pairs", "random"),
    *("rbtrees", "solution_sequences", "sort", "terms", "ugraphs", "when", "yall"),
)

SECTIONS = {
    "overview": """\
This is a SWI-Prolog knowledge base. It is kept across restarts and shared with other clients,
so look at what it holds before you add to it: symbols_list, knowledge_base_dump.
Add: knowledge_base_assert, knowledge_base_assert_many, knowledge_base_load (a file),
knowledge_base_load_library.
Remove: knowledge_base_retract, knowledge_base_retract_many, knowledge_base_clear (everything).
Ask: query_start, then query_next until the status is done, then query_close.""",
    "standard_mode": """\
query_start only checks the goal, so errors from running it come from query_next.
Each query_next gives one solution, or up to `limit`. A solution lists the variables' values and
then any constraints that remain on them; with neither, it is `true`.
A start closes the query before it. To keep several open, give each a `name`.
A predicate that has no clauses fails.""",
    "engine_mode": """\
query_startEngine works as query_start does. Every query runs in a Prolog engine that keeps its
choice points, so no solution is computed twice and a goal may have endlessly many.""",
    "safety": f"""\
Goals and rule bodies cannot reach files, processes or the network, and cannot assert or retract:
change clauses with the knowledge_base tools. Meta-calls are checked like any other goal.
Directives may only declare: dynamic, discontiguous, table, op, module, use_module and the like.
The libraries allowed are {", ".join(LIBRARIES)}.
A query or a clause may have 5,000 characters. Put longer ones in a file.""",
    "security": """\
Clauses and goals are untrusted, and run in a separate process with limits on time and memory.
A goal that passes a limit is stopped, and no clause is lost.
Files load only from the allowed roots, after their links are resolved.""",
    "examples": """\
knowledge_base_assert_many {"facts": ["road(ayr, oban)", "road(oban, wick)",
  "route(A, B) :- road(A, B)", "route(A, C) :- road(A, B), route(B, C)"]}
query_start {"query": "route(ayr, To)"}
query_next {"limit": 10}  gives [To=oban] and [To=wick]

knowledge_base_load_library {"library": "clpfd"}
query_start {"query": "X + Y #= 10, X - Y #= 4, [X, Y] ins 0..9, label([X, Y])"}
query_next {}  gives [X=7,Y=3]""",
    "prompts": """\
genealogy, scheduling, puzzle and grammar each work through one kind of problem.
prolog_init_expert, prolog_quick_reference, prolog_analyze_knowledge_base,
prolog_knowledge_base_builder and prolog_query_optimizer are for Prolog work in general.""",
    "roots": """\
roots_list gives the folders that knowledge_base_load reads from. If the server has
SWI_MCP_ALLOWED_ROOTS (absolute paths, with commas between), those are the only ones. Otherwise
they are ~/.swipl-mcp-server and, over stdio, the client's own file:// roots.
A relative file name starts from the server's working directory.""",
    "troubleshooting": """\
syntax_error: the message names the line. Operators such as #= need their library loaded first.
unsafe_goal: the goal, or a rule that it calls, uses something that the safety topic rules out.
permission_error: a built-in predicate cannot be given clauses; choose another name.
instantiation_error: arithmetic met an unbound variable. Reorder the goals, or use clpfd.
timeout: look for left recursion, and assert `:- table name/arity` for it. No clause was lost.
No solutions: compare the name and the arity with symbols_list.
Repeated solutions: the clauses may have been asserted before; see knowledge_base_dump.""",
}
