% Proofs, beliefs and the schema.

:- module(kb_reasoning,
          [explain/5, unknown_calls/3, belief/3, assumptions/2, violations/3, schema/2]).

:- use_module(answers).
:- use_module(calls).
:- use_module(clauses).
:- use_module(guard).
:- use_module(syntax).

% Prolog itself proves each goal, with its cuts and tables. This only asks which rule did. A goal
% is known both as it was called and as it ended up: Call-Goal.
explain(Text, Bindings, DepthMax, Notation, Steps) :-
    goal(Text, Bindings, Goal, _),
    copy_term(Goal, Call),
    (   checked(Goal)
    ->  (   phrase(proof(Call-Goal, 0, DepthMax, []), Found)
        ->  true
        ;   Found = [step(0, Goal, false)]
        ),
        maplist(step_text(Notation), Found, Steps)
    ;   Steps = []
    ).

step_text(Notation, step(Depth, Goal, Cut), [Depth, Text, @(Cut)]) :-
    term_text(Notation, Goal, Text).

proof(_-Goal, Depth, DepthMax, _) --> { Depth >= DepthMax }, !, [step(Depth, Goal, true)].
proof(Call-Goal, Depth, DepthMax, Above) -->
    [step(Depth, Goal, false)],
    (   { reasons(Call, Reasons), Call = Goal }
    *-> { % Under tabling a rule can succeed by way of its own conclusion.
          \+ ( member(_-Reason, Reasons), member(Earlier, [Goal|Above]), Reason =@= Earlier ),
          Deeper is Depth + 1
        },
        proofs(Reasons, Deeper, DepthMax, [Goal|Above])
    ;   []
    ), !.

proofs([], _, _, _) --> [].
proofs([Reason|Reasons], Depth, DepthMax, Above) -->
    proof(Reason, Depth, DepthMax, Above),
    proofs(Reasons, Depth, DepthMax, Above).

reasons(Call, Reasons) :-
    body(Call, Body),
    phrase(conjuncts(Body), Goals),
    watched(Goals, Reasons, Safe),
    call(Safe).

watched([], [], true).
watched([Goal|Goals], [Call-Goal|Reasons], (copy_term(Goal, Call), Safe, Rest)) :-
    guard(Goal, Safe),
    watched(Goals, Reasons, Rest).

body(Goal, _) :- ( var(Goal) ; Goal = _:_ ), !, fail.
body((A, B), (A, B)) :- !.
body((If -> Then), (If, Then)) :- !.
body((If *-> Then), (If, Then)) :- !.
body((Either ; Or), Body) :- !,
    (   nonvar(Either), ( Either = (If -> Then) ; Either = (If *-> Then) )
    ->  ( \+ \+ checked(If) -> Body = (If, Then) ; Body = Or )
    ;   ( Body = Either ; Body = Or )
    ).
body(Goal, Body) :-
    functor(Goal, Name, Arity), matching(Name, Arity, _), !,
    once(( matching(Name, Arity, Ref), written(Ref, Rule), applies(Rule, Goal) )),
    parts(Rule, Goal, Body).
body(Goal, Body) :- own(Goal, Body, _).

applies((Left => _), Goal) :-
    ( Left = (Head, Guard) -> true ; Head-Guard = Left-true ),
    subsumes_term(Head, Goal),
    \+ \+ ( Head = Goal, checked(Guard) ).

conjuncts(Goal) --> { nonvar(Goal), Goal = (A, B) }, !, conjuncts(A), conjuncts(B).
conjuncts(Goal) --> ( { Goal == true } -> [] ; [Goal] ).

unknown_calls(Text, Bindings, Names) :-
    goal(Text, Bindings, Goal, _),
    Found = found([]),
    map_calls(note_unknown(Found), Goal, _),
    arg(1, Found, All),
    sort(All, Names).

note_unknown(Found, Call, Call) :-
    (   ( Call = _:_ ; is_own(Call) ; provider(Call, _) )
    ->  true
    ;   functor(Call, Name, Arity),
        format(string(Text), "~q/~d", [Name, Arity]),
        arg(1, Found, Earlier),
        nb_setarg(1, Found, [Text|Earlier])
    ).

belief(Text, Bindings, [Names, Source]) :-
    one_term(Text, Bindings, Fact, _),
    must_be(callable, Fact),
    findall(Name, ( own(tms_justification(Fact, Name), true, _), atom(Name) ), All),
    list_to_set(All, Names),
    (   (   own(zpm_source(Fact, Source), true, _), atom(Source), Source \== unknown
        ;   own(Fact, true, Ref), origin(Ref, Source)
        )
    ->  true
    ;   Source = ''
    ).

assumptions(Notation, Pairs) :-
    findall([Name, Text],
            (   own(tms_justification(Fact, Name), true, _),
                atom(Name),
                term_text(Notation, Fact, Text)
            ),
            Pairs).

violations(Name, Notation, Texts) :-
    Goal =.. [Name, What],
    findall(Text, ( checked(Goal), term_text(Notation, What, Text) ), Texts).

schema(SampleCount, Predicates) :-
    findall(Name/Arity, ( predicate(Name, Arity), \+ is_note(Name, Arity) ), Found),
    sort(Found, Sorted),
    maplist(described(SampleCount), Sorted, Predicates).

described(SampleCount, Name/Arity, [Name, Arity, Facts, Rules, Samples]) :-
    functor(Head, Name, Arity),
    aggregate_all(count, own(Head, _, _), Count),
    aggregate_all(count, own(Head, true, _), Facts),
    Rules is Count - Facts,
    findall(Text,
            ( limit(SampleCount, own(Head, _, Ref)), written(Ref, C), term_text(compact, C, Text) ),
            Samples).
