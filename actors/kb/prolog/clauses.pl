% The knowledge base's clauses, each with the number of its row in the store.

:- module(kb_clauses,
          [own/3, own_variant/2, note/3, is_note/2,
           predicate/2, is_own/1, row/2, origin/2, declared/2, parts/3, with_parts/4,
           is_matching/1, matching/3,
           written/2, rule_source/2, insert/4, remove/1, rebridge/2, rebridge_all/0]).

:- use_module(guard).

:- dynamic
    predicate/2,    % Name, Arity: it has clauses
    declared/2,     % Name, Arity: by dynamic or table
    row/2,          % Ref, Number
    origin/2,       % Ref, File
    rule_source/2,  % Ref, Rule: as it was before its translation
    matching/3,     % Name, Arity, Ref: a => rule, in their order
    noted/3,        % Hash, Kind, Ref: Prolog's own indexes do not reach far enough into a note
    bridge/3,       % Name, Arity, Ref
    called/2.       % Name, Arity: while it had no clauses

is_matching(Clause) :- Clause = (_ => _).

%!  parts(+Clause, -Head, -Body) is det.
%   The body of a => rule is its guard, if it has one, a cut, and the rest.
parts((Left => Rest), Head, Body) :- !,
    (   nonvar(Left), Left = (H, Guard)
    ->  Head-Body = H-(Guard, !, Rest)
    ;   Head-Body = Left-(!, Rest)
    ).
parts(Clause, Head, Body) :-
    (   Clause = (_ --> _)
    ->  dcg_translate_rule(Clause, Plain)
    ;   Plain = Clause
    ),
    (   Plain = (H :- B)
    ->  Head-Body = H-B
    ;   Head-Body = Plain-true
    ).

%!  with_parts(+Like, +Head, +Body, -Clause) is det.
with_parts((Left => _), Head, Body, Clause) :- !,
    (   Left = (_, _)
    ->  Body = (Guard, !, Rest), Clause = (Head, Guard => Rest)
    ;   Body = (!, Rest), Clause = (Head => Rest)
    ).
with_parts(_, Head, Body, Clause) :- ( Body == true -> Clause = Head ; Clause = (Head :- Body) ).

%!  own(+Head, ?Body, -Ref) is nondet.
own(Head, Body, Ref) :-
    functor(Head, Name, Arity),
    predicate(Name, Arity), !,
    inner(Head, Inner),
    clause(kb:Inner, _, Ref),
    (   rule_source(Ref, Rule)
    ->  parts(Rule, Head, Body)
    ;   Body = true
    ).

% Two kinds of note are kept on a fact, as clauses under zpm's names: tms_justification(Fact,
% Assumption) and zpm_source(Fact, Source).
is_note(tms_justification, 2).
is_note(zpm_source, 2).

note(Kind, Fact, Ref) :-
    predicate(Kind, 2),
    variant_hash(Fact, Hash),
    noted(Hash, Kind, Ref),
    written(Ref, Note),
    arg(1, Note, Noted),
    Noted =@= Fact.

own_variant(Note, Ref) :-
    functor(Note, Kind, Arity), is_note(Kind, Arity), !,
    arg(1, Note, Fact),
    note(Kind, Fact, Ref),
    written(Ref, Stored),
    Stored =@= Note.
own_variant(Fact, Ref) :-
    copy_term(Fact, Pattern),
    own(Pattern, true, Ref),
    written(Ref, Stored),
    Stored =@= Fact.

is_own(Head) :- functor(Head, Name, Arity), ( predicate(Name, Arity) ; declared(Name, Arity) ), !.

written(Ref, Rule) :- rule_source(Ref, Rule), !.
written(Ref, Fact) :-
    clause(kb:Inner, true, Ref),
    Inner =.. [InnerName|Args],
    atom_concat('kb:', Name, InnerName),
    Fact =.. [Name|Args].

%!  insert(+Clause, +Number, +File, -Ref) is det.
insert(Clause, Number, File, Ref) :-
    parts(Clause, Head, Body),
    functor(Head, Name, Arity),
    (   predicate(Name, Arity)
    ->  true
    ;   assertz(predicate(Name, Arity)),
        unbridge(Name, Arity)
    ),
    inner(Head, Inner),
    (   Head == Clause
    ->  assertz(kb:Inner, Ref),
        (   is_note(Name, Arity)
        ->  arg(1, Head, Fact),
            variant_hash(Fact, Hash),
            assertz(noted(Hash, Name, Ref))
        ;   true
        )
    ;   is_matching(Clause)
    ->  matcher(Clause, Number, Matcher),
        assertz(kb:Matcher, Ref),
        assertz(matching(Name, Arity, Ref)),
        assertz(rule_source(Ref, Clause))
    ;   guard(Body, Safe),
        assertz(kb:(Inner :- Safe), Ref),
        assertz(rule_source(Ref, Clause))
    ),
    assertz(row(Ref, Number)),
    (   File == ''
    ->  true
    ;   assertz(origin(Ref, File))
    ).

% A => rule as an ordinary clause. Prolog's own would fix the predicate's kind for good, though
% its clauses may go and give way to others or to a bridge.
matcher((Left => Rest), Number, (Inner :- ( Matches, SafeGuard -> !, SafeRest ; Unmatched ))) :-
    ( Left = (Head, Guard) -> true ; Head-Guard = Left-true ),
    functor(Head, Name, Arity),
    functor(Call, Name, Arity),
    inner(Call, Inner),
    Matches = (subsumes_term(Head, Call), Head = Call),
    Unmatched = kb_clauses:unmatched(Call, Number),
    guard(Guard, SafeGuard),
    guard(Rest, SafeRest).

% It is an error if the last rule does not match either.
unmatched(Call, Number) :-
    functor(Call, Name, Arity),
    \+ ( matching(Name, Arity, Ref), row(Ref, Later), Later > Number ),
    throw(error(existence_error(matching_rule, Call), _)).

%!  remove(+Refs) is det.
remove(Refs) :-
    findall(Name/Arity,
            (member(Ref, Refs), written(Ref, C), parts(C, Head, _), functor(Head, Name, Arity)),
            Touched),
    forall(member(Ref, Refs),
           (   erase(Ref),
               retractall(row(Ref, _)),
               retractall(origin(Ref, _)),
               retractall(matching(_, _, Ref)),
               retractall(noted(_, _, Ref)),
               retractall(rule_source(Ref, _))
           )),
    sort(Touched, Predicates),
    forall(( member(Name/Arity, Predicates), functor(Head, Name, Arity), \+ own(Head, _, _) ),
           ( retractall(predicate(Name, Arity)), rebridge(Name, Arity) )).

% A predicate with no clauses of its own gets one that leads to the allowed built-in or library
% predicate of its name. So a program can define partition/4, and later remove it again.

:- multifile user:exception/3.
user:exception(undefined_predicate, kb:InnerName/Arity, retry) :-
    atom_concat('kb:', Name, InnerName),
    kb_clauses:rebridge(Name, Arity).

unbridge(Name, Arity) :- forall(retract(bridge(Name, Arity, Ref)), erase(Ref)).

rebridge(Name, Arity) :-
    functor(Head, Name, Arity),
    inner(Head, Inner),
    (   \+ is_own(Head), bridge_body(Head, Body)
    ->  Bridges = [(Inner :- Body)]
    ;   Bridges = []
    ),
    sig_atomic(set_bridge(Name, Arity, Inner, Bridges)).

set_bridge(Name, Arity, Inner, Bridges) :-
    unbridge(Name, Arity),
    functor(Inner, InnerName, _),
    dynamic(kb:InnerName/Arity),
    forall(member(Clause, Bridges), (assertz(kb:Clause, Ref), assertz(bridge(Name, Arity, Ref)))),
    (   called(Name, Arity)
    ->  true
    ;   assertz(called(Name, Arity))
    ).

rebridge_all :- forall(called(Name, Arity), rebridge(Name, Arity)).
