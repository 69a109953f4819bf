% Walks the calls of a body, those inside meta-calls included.

:- module(kb_calls, [map_calls/3, check_calls/1, check_call/2, refuse_qualified/1, coming/2]).

:- use_module(allowed).
:- use_module(clauses).
:- use_module(errors).
:- use_module(guard).

:- meta_predicate map_calls(2, +, -).

% coming(Name, Arity): the change that is being checked defines it.
:- dynamic coming/2.

%!  check_calls(+Body) is det.
%   Refuses now what guard.pl would refuse when it ran. Safety does not rest on this.
check_calls(Body) :- map_calls(check_call, Body, _).

check_call(Goal, Goal) :-
    (   Goal = Module:Inner
    ->  (   atom(Module), ( library(Module) ; \+ current_module(Module) )
        ->  check_calls(Inner)
        ;   refuse_qualified(Goal)
        )
    ;   ( is_core(Goal) ; defined(Goal) ; provider(Goal, _) ; \+ is_foreign(Goal) )
    ->  true
    ;   functor(Goal, Name, Arity),
        unsafe(Name/Arity)
    ).

refuse_qualified(Module:Goal) :-
    (   callable(Goal), Goal \= _:_
    ->  functor(Goal, Name, Arity),
        refuse(unsafe_goal, "~q is not allowed with the prefix ~q", [Name/Arity, Module])
    ;   unsafe(Module:'...')
    ).

defined(Goal) :- is_own(Goal), !.
defined(Goal) :- functor(Goal, Name, Arity), coming(Name, Arity), !.

map_calls(_, Goal, Goal) :- \+ callable(Goal), !.
map_calls(Map, Var^Goal0, Var^Goal) :- !, map_calls(Map, Goal0, Goal).
map_calls(Map, Goal0, Goal) :-
    call(Map, Goal0, Goal1),
    (   Goal1 == Goal0,
        Goal0 \= _:_,
        \+ defined(Goal0),
        provider(Goal0, Module),
        predicate_property(Module:Goal0, meta_predicate(Spec))
    ->  Spec =.. [_|Kinds],
        Goal0 =.. [Name|Args0],
        maplist(argument(Map), Kinds, Args0, Args),
        Goal =.. [Name|Args]
    ;   Goal = Goal1
    ).

argument(_, _, Arg, Arg) :- \+ callable(Arg), !.
argument(Map, Kind, Goal0, Goal) :- memberchk(Kind, [0, ^]), !, map_calls(Map, Goal0, Goal).
argument(Map, //, Body0, Body) :- !, grammar(Map, Body0, Body).
argument(Map, Count, Params>>Body0, Params>>Body) :-
    integer(Count),
    ( nonvar(Params), Params = _/List -> true ; List = Params ),
    is_list(List), !,
    length(List, Taken),
    Left is max(0, Count - Taken),
    argument(Map, Left, Body0, Body).
argument(Map, Count, Closure0, Closure) :-
    integer(Count), Closure0 \= _:_, !,
    length(Extra, Count),
    extended(Closure0, Extra, Goal0),
    map_calls(Map, Goal0, Goal),
    Goal =.. [Name|All],
    functor(Closure0, _, Arity),
    length(Args, Arity),
    append(Args, _, All),
    Closure =.. [Name|Args].
argument(_, _, Data, Data).

grammar(_, Body, Body) :- ( \+ callable(Body) ; Body = [_|_] ; Body == ! ), !.
grammar(Map, {Goal0}, {Goal}) :- !, map_calls(Map, Goal0, Goal).
grammar(Map, Body0, Body) :-
    Body0 =.. [Name|Parts0],
    memberchk(Name, [',', ;, '|', ->, \+]), !,
    maplist(grammar(Map), Parts0, Parts),
    Body =.. [Name|Parts].
grammar(Map, Body0, Body) :- argument(Map, 2, Body0, Body).
