% The requests that child.py passes on. A reply is [ok, Result], or [Status, Kind, Message] where
% Status is `error`, or `spoilt` if the clauses here may now differ from the store's.

:- module(kb_main, []).

:- use_module(answers).
:- use_module(edits).
:- use_module(errors).
:- use_module(reasoning).
:- use_module(renaming).

start(StackBytes) :-
    set_prolog_flag(stack_limit, StackBytes),
    set_prolog_flag(table_space, StackBytes),
    set_module(kb:base(system)),
    on_signal(alrm, _, kb_main:interrupt).

interrupt(_) :- throw(deadline_passed).

handle(Request, Reply) :-
    catch(answer(Request, Reply), Error, refusal(Error, Reply)).

answer([Name|Args], [ok, Result]) :-
    (   request(Name, Args, Result)
    ->  answered
    ;   refuse(internal_error, "the request ~w failed", [Name])
    ).

request(refill, [Numbers, Rows], 0) :- refill(Numbers, Rows).
request(change, [First, Edits, SkipErrors], Result) :- change(First, Edits, SkipErrors, Result).
request(check, [Edits], Declares) :- check(Edits, Declares).
request(all, [Text, Bound, Notation, Most], Page) :- all(Text, Bound, Notation, Most, Page).
request(open, [Id, Text, Bound, Notation], 0) :- open_cursor(Id, Text, Bound, Notation).
request(next, [Id, Size], Page) :- next_page(Id, Size, Page).
request(close, [Id], 0) :- close_cursor(Id).
request(explain, [Text, Bound, Depth, How], Steps) :- explain(Text, Bound, Depth, How, Steps).
request(unknown_calls, [Text, Bound], Names) :- unknown_calls(Text, Bound, Names).
request(belief, [Text, Bound], Belief) :- belief(Text, Bound, Belief).
request(assumptions, [Notation], Pairs) :- assumptions(Notation, Pairs).
request(violations, [Name, Notation], Texts) :- violations(Name, Notation, Texts).
request(schema, [Samples], Predicates) :- schema(Samples, Predicates).
request(references, [Name, Arity], Found) :- references(Name, Arity, Found).
request(rename, [Old, New, Arity, Qualifier], Result) :- rename(Old, New, Arity, Qualifier, Result).

refusal(Error, [Status, Kind, Message]) :-
    explained(Error, Kind, Message),
    (   is_spoilt
    ->  Status = spoilt
    ;   Status = error,
        abandon
    ).

