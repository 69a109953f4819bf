% Proofs, beliefs and the schema.

:- module(kb_reasoning, [explain/5, belief/3, assumptions/2, violations/3, schema/2, is_note/2]).

:- use_module(answers).
:- use_module(clauses).
:- use_module(guard).
:- use_module(syntax).

is_note(tms_justification, 2).
is_note(zpm_source, 2).

% Prolog itself proves each goal, with its cuts and tables. This only asks which rule did.
explain(Text, Bindings, DepthMax, Notation, Steps) :-
    goal(Text, Bindings, Goal, _),
    (   checked(Goal)
    ->  (   phrase(proof(Goal, 0, DepthMax, []), Found)
        ->  true
        ;   Found = [step(0, Goal, false)]
        ),
        maplist(step_text(Notation), Found, Steps)
    ;   Steps = []
    ).

step_text(Notation, step(Depth, Goal, Cut), [Depth, Text, @(Cut)]) :-
    term_text(Notation, Goal, Text).

proof(Goal, Depth, DepthMax, _) --> { Depth >= DepthMax }, !, [step(Depth, Goal, true)].
proof(Goal, Depth, DepthMax, Above) -->
    [step(Depth, Goal, false)],
    (   { reasons(Goal, Body) }
    *-> { phrase(conjuncts(Body), Goals),
          % Under tabling a rule can succeed by way of its own conclusion.
          \+ ( member(Reason, Goals), member(Earlier, [Goal|Above]), Reason =@= Earlier ),
          Deeper is Depth + 1
        },
        proofs(Goals, Deeper, DepthMax, [Goal|Above])
    ;   []
    ), !.

proofs([], _, _, _) --> [].
proofs([Goal|Goals], Depth, DepthMax, Above) -->
    proof(Goal, Depth, DepthMax, Above),
    proofs(Goals, Depth, DepthMax, Above).

reasons(Goal, _) :- ( var(Goal) ; Goal = _:_ ), !, fail.
reasons((A, B), (A, B)) :- !.
reasons((If -> Then), (If, Then)) :- !.
reasons((If *-> Then), (If, Then)) :- !.
reasons((Either ; Or), Body) :- !,
    (   nonvar(Either), ( Either = (If -> Then) ; Either = (If *-> Then) )
    ->  ( \+ \+ checked(If) -> Body = (If, Then) ; Body = Or )
    ;   ( Body = Either ; Body = Or )
    ),
    checked(Body).
reasons(Goal, Body) :- own(Goal, Body, _), checked(Body).

conjuncts(Goal) --> { nonvar(Goal), Goal = (A, B) }, !, conjuncts(A), conjuncts(B).
conjuncts(Goal) --> ( { Goal == true } -> [] ; [Goal] ).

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
