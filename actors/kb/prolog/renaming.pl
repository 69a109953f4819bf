% Where a predicate is used, and the rows that renaming it comes to. Nothing changes here.

:- module(kb_renaming, [references/3, rename/5]).

:- use_module(calls).
:- use_module(clauses).
:- use_module(directives).
:- use_module(errors).
:- use_module(guard).
:- use_module(syntax).

% An arity is a number, or `any`.
is_of(Name, Arity, Term) :-
    callable(Term),
    functor(Term, Name, Found),
    ( Arity == any -> true ; Arity == Found ).

head_of(Name, Arity, Head) :-
    predicate(Name, Found), functor(Head, Name, Found), is_of(Name, Arity, Head).

head_text(Head, Text) :-
    functor(Head, Name, Arity), functor(Blank, Name, Arity), term_text(compact, Blank, Text).

references(Name, Arity, py{facts: Facts, callers: Callers, assumed: Assumed}) :-
    aggregate_all(count, ( head_of(Name, Arity, Head), own(Head, true, _) ), Facts),
    findall(Caller, caller(Name, Arity, Caller), Callers),
    findall([Assumption, Text],
            (   own(tms_justification(Fact, Assumption), true, _),
                atom(Assumption),
                is_of(Name, Arity, Fact),
                term_text(source, Fact, Text)
            ),
            Assumed).

caller(Name, Arity, py{head: HeadText, body: BodyText, qualifier: Qualifier}) :-
    rule_source(_, Rule),
    parts(Rule, Head, Body),
    Found = found([]),
    map_calls(note_call(Name, Arity, Found), Body, _),
    arg(1, Found, All),
    sort(All, Qualifiers),
    member(Qualifier, Qualifiers),
    head_text(Head, HeadText),
    term_text(source, Body, BodyText).

note_call(Name, Arity, Found, Call, Call) :-
    ( Call = Qualifier:Goal, atom(Qualifier) -> true ; Qualifier-Goal = @(none)-Call ),
    (   is_of(Name, Arity, Goal)
    ->  arg(1, Found, Before),
        nb_setarg(1, Found, [Qualifier|Before])
    ;   true
    ).

rename(Old, New, Given, Qualifier, [Report, Updates]) :-
    ( Old == New -> refuse(same_name, "the two names are the same", []) ; true ),
    ( Qualifier == '' -> settle_arity(Old, New, Given, Arity) ; Arity = Given ),
    How = how(Old, Arity, New, Qualifier),
    findall(Number-Change, changed(How, Number, Change), Numbered),
    keysort(Numbered, Sorted),
    pairs_values(Sorted, Changes),
    findall(At, ( declaration(At, op(_, _, _)) ; declaration(At, use_module(_)) ), Places),
    max_list([-1|Places], LastOperator),
    maplist(update(LastOperator), Sorted, Updates),
    aggregate_all(count, member(fact-_, Changes), Facts),
    aggregate_all(count, member(rule-_, Changes), Rules),
    aggregate_all(count, member(tms_justification-_, Changes), Assumptions),
    findall(Rewrite, ( member(_-Change, Changes), rewrite(Change, Rewrite) ), Rewritten),
    ( Arity == any -> Shown = @(none) ; Shown = Arity ),
    Report = py{arity: Shown, facts: Facts, rules: Rules, assumptions: Assumptions,
                rewritten: Rewritten}.

settle_arity(Old, New, Given, Arity) :-
    findall(Found, predicate(Old, Found), Arities),
    (   Given \== any -> Arity = Given
    ;   Arities = [] -> Arity = any
    ;   Arities = [Arity] -> true
    ;   refuse(ambiguous_arity, "~q has the arities ~w; name one", [Old, Arities])
    ),
    refuse_builtin(builtin_old, Old, Arity),
    refuse_builtin(builtin_new, New, Arity),
    (   head_of(New, Arity, _)
    ->  refuse(collision, "~q has clauses already", [New])
    ;   integer(Arity), functor(Head, New, Arity), provider(Head, _), caller(New, Arity, _)
    ->  refuse(collision, "rules call the library's ~q", [New/Arity])
    ;   true
    ).

refuse_builtin(Kind, Name, Arity) :-
    ( Arity == any -> between(0, 8, Tried) ; Tried = Arity ),
    \+ predicate(Name, Tried),
    functor(Head, Name, Tried),
    ( current_op(_, _, system:Name) ; \+ catch(check_head(Head), refused(_, _), fail) ), !,
    refuse(Kind, "~q is Prolog's own", [Name]).
refuse_builtin(_, _, _).

renamed(how(Old, Arity, New, _), Term0, Term) :-
    ( is_of(Old, Arity, Term0) -> Term0 =.. [_|Args], Term =.. [New|Args] ; Term = Term0 ).

renamed_call(How, Call0, Call) :-
    (   How = how(_, _, _, ''), Call0 = clause(Head0, Body)
    ->  renamed(How, Head0, Head),
        Call = clause(Head, Body)
    ;   How = how(_, _, _, '')
    ->  renamed(How, Call0, Call)
    ;   How = how(_, _, _, Qualifier), Call0 = Module:Goal0, Module == Qualifier
    ->  renamed(How, Goal0, Goal),
        Call = Module:Goal
    ;   Call = Call0
    ).

changed(How, Number, Kind-change(Before, After, File)) :-
    row(Ref, Number),
    written(Ref, Before),
    parts(Before, Head0, Body0),
    (   Head0 =.. [Note, Fact0, Said], is_note(Note, 2), Body0 == true
    ->  renamed_call(How, Fact0, Fact),
        Head =.. [Note, Fact, Said],
        Kind = Note
    ;   renamed_call(How, Head0, Head),
        ( Head == Head0 -> Kind = caller ; Body0 == true -> Kind = fact ; Kind = rule )
    ),
    map_calls(renamed_call(How), Body0, Body),
    Head-Body \== Head0-Body0,
    with_parts(Before, Head, Body, After),
    ( origin(Ref, File) -> true ; File = '' ).
changed(how(Old, Arity, New, ''), Number, declaration-change((:- Before), (:- After), '')) :-
    declaration(Number, Before),
    (   declared_head(Before, Head, New, Renamed), is_of(Old, Arity, Head)
    ->  true
    ;   Renamed = Before
    ),
    mapsubterms(renamed_combiner(Old, Arity, New), Renamed, After),
    After \=@= Before.

renamed_combiner(Old, Arity, New, Mode0, Mode) :-
    compound(Mode0),
    Mode0 =.. [Kind, Spec],
    memberchk(Kind-Needed, [lattice-3, po-2]),
    ( Spec == Old ; Spec == Old/Needed ),
    ( Arity == any ; Arity == Needed ),
    Mode =.. [Kind, New/Needed].

update(LastOperator, Number-(_-change(Before, After, File)), [Number, OldText, NewText, File]) :-
    % A row is read under the operators of its own time, which may be fewer than today's.
    ( Number > LastOperator -> Operators = sure ; Operators = unsure ),
    clause_text(Before, sure, OldText),
    clause_text(After, Operators, NewText).

rewrite(change(Before, After, _), py{head: HeadText, old_body: Old, new_body: New}) :-
    parts(After, Head, Body),
    parts(Before, _, OldBody),
    OldBody \=@= Body,
    head_text(Head, HeadText),
    term_text(source, OldBody, Old),
    term_text(source, Body, New).
