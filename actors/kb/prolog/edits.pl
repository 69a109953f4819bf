% Changes. All of a change is read and checked before its first clause moves, and every move is
% noted in one place, as an update for the store. A failure after that spoils this process.

:- module(kb_edits, [refill/2, change/4, check/2, is_spoilt/0, abandon/0, answered/0]).

:- use_module(calls).
:- use_module(clauses).
:- use_module(directives).
:- use_module(errors).
:- use_module(guard).
:- use_module(syntax).

:- dynamic update/1, spoilt/0, item/2.

refill(Numbers, Rows) :-
    assertz(spoilt),
    maplist(refill_row, Numbers, Rows),
    keep.

refill_row(Number, Row) :-
    ( Row = [Text, File] -> true ; Text-File = Row-'' ),
    stored_term(Text, Term),
    (   Term = (:- Directive)
    ->  declarations(Directive, Declarations),
        forall(member(Each, Declarations), (prepare(Each), declare(Each, Number)))
    ;   insert(Term, Number, File, _)
    ).

check(Edits, @(Declares)) :-
    prepare_all(Edits, Prepared),
    (   last(Prepared, _-Items), memberchk(declaration(_, _), Items)
    ->  Declares = true
    ;   Declares = false
    ),
    abandon.

is_spoilt :- ( spoilt ; update(_) ), !.

answered :- retractall(spoilt).

abandon :- undo, retractall(coming(_, _)), retractall(item(_, _)).

change(First, Edits, @(SkipErrors), [Results, Updates, Next]) :-
    nb_setval(next_number, First),
    (   SkipErrors == true
    ->  maplist(make_or_skip, Edits, Results)
    ;   make(Edits, Results)
    ),
    ( spoilt -> true ; assertz(spoilt) ),
    findall(Update, retract(update(Update)), Updates),
    nb_getval(next_number, Next),
    ( declaration(_, table(_)) -> abolish_all_tables ; true ).

make(Edits, Results) :-
    prepare_all(Edits, Prepared),
    maplist(made, Prepared, Results),
    keep,
    retractall(coming(_, _)).

make_or_skip(Edit, Result) :-
    retractall(spoilt),
    catch(make([Edit], [Result]), Error, skipped(Error, Result)).

skipped(Error, [0, 0, Text]) :-
    explained(Error, Kind, Message),
    (   ( spoilt ; Kind == timeout )
    ->  throw(Error)
    ;   abandon,
        atomics_to_string([Kind, ": ", Message], Text)
    ).

% Reading and checking.

% Bodies come last, when all the predicates that the change defines are known.
prepare_all(Edits, Prepared) :-
    maplist(prepared, Edits, Prepared, LinesOfEach),
    forall(( member(Lines, LinesOfEach),
             member(Line-clause(Clause, _), Lines),
             parts(Clause, _, Body),
             Body \== true
           ),
           at_line(Line, (check_calls(Body), guard(Body, _)))),
    append(LinesOfEach, All),
    (   ( matching(_, _, _) ; member(_-clause(Rule, _), All), is_matching(Rule) )
    ->  check_necks(Prepared, All)
    ;   true
    ).

% Plain swipl refuses a predicate that has both => rules and other clauses.
check_necks(Prepared, Lines) :-
    findall(Name/Arity-(Neck-Line),
            (   member(Line-clause(Clause, _), Lines),
                parts(Clause, Head, _),
                functor(Head, Name, Arity),
                neck(Clause, Neck)
            ),
            Found),
    sort(1, @=<, Found, Sorted),
    group_pairs_by_key(Sorted, Groups),
    forall(member(Name/Arity-Necks, Groups),
           (   ( staying_neck(Prepared, Name, Arity, First) -> true ; Necks = [First-_|_] ),
               member(Other-Line, Necks), Other \== First
           ->  at_line(Line, refuse(permission_error, "~q cannot mix => rules with other clauses",
                                    [Name/Arity]))
           ;   true
           )).

neck(Clause, Neck) :- ( is_matching(Clause) -> Neck = matching ; Neck = plain ).

staying_neck(Prepared, Name, Arity, Neck) :-
    functor(Head, Name, Arity),
    own(Head, _, Ref),
    \+ ( member(edit(Action, File, _, _)-Items, Prepared), takes_away(Action, File, Items, Ref) ),
    written(Ref, Clause),
    neck(Clause, Neck).

takes_away(clear, _, _, _).
takes_away(load, File, _, Ref) :- origin(Ref, File).
takes_away(remove_all, _, [pattern(Head)], Ref) :- own(Head, _, Found), Found == Ref.
takes_away(remove, _, Items, Ref) :-
    member(pattern(Clause), Items), parts(Clause, Head, Body), once(own(Head, Body, Found)),
    Found == Ref.

prepared([Action, Text, Name, Bindings, Shape0, @(Required), @(Pattern)], Edit-Items, Lines) :-
    Edit = edit(Action, Name, Required, Pattern),
    (   memberchk(Action, [withdraw, clear])
    ->  Items-Lines = []-[]
    ;   ( memberchk(Action, [upsert, assume, remove_all]) -> Shape = fact ; Shape = Shape0 ),
        ( Action == load -> LastStop = required ; LastStop = optional ),
        ( memberchk(Action, [remove, remove_all]) -> Use = pattern ; Use = new ),
        Read = count(0),
        each_term(Text, Bindings, LastStop, read_item(Use, Shape, Read)),
        (   Read == count(0), Action \== load
        ->  refuse(empty, "the text holds no clause", [])
        ;   true
        ),
        findall(Line-Item, retract(item(Line, Item)), Lines),
        pairs_values(Lines, Items)
    ).

read_item(Use, Shape, Read, Term, _, Line) :-
    (   Shape \== program, Read == count(1)
    ->  refuse(wrong_shape, "line ~d: the text must be one clause", [Line])
    ;   nb_setarg(1, Read, 1)
    ),
    at_line(Line, take(Use, Shape, Term, Line)).

take(_, _, Term, _) :- var(Term), !, throw(error(instantiation_error, _)).
take(Use, Shape, Term, Line) :-
    ( Term = (:- Directive) ; Term = (?- Directive) ), !,
    (   Use-Shape == new-program
    ->  declarations(Directive, Declarations),
        maplist(read_declaration(Line), Declarations)
    ;   refuse(wrong_shape, "a directive is not a clause", [])
    ).
take(Use, Shape, Clause, Line) :-
    parts(Clause, Head, _),
    (   Shape == fact, Head \== Clause
    ->  refuse(wrong_shape, "a rule is not a fact", [])
    ;   Use == pattern
    ->  must_be(callable, Head),
        ( Head = Module:_ -> unsafe(Module:'...') ; assertz(item(Line, pattern(Clause))) )
    ;   expect(Head),
        clause_text(Clause, sure, Text),
        assertz(item(Line, clause(Clause, Text)))
    ).

read_declaration(Line, Declaration) :-
    ( declared_head(Declaration, Head, _, _) -> expect(Head) ; true ),
    (   is_new(Declaration)
    ->  clause_text((:- Declaration), sure, Text),
        prepare(Declaration),
        assertz(item(Line, declaration(Declaration, Text)))
    ;   true
    ).

expect(Head) :- callable(Head), functor(Head, Name, Arity), coming(Name, Arity), !.
expect(Head) :- check_head(Head), functor(Head, Name, Arity), assertz(coming(Name, Arity)).

% Making. Each edit gives how many clauses or assumptions it moved, and how many facts with them.

made(edit(Action, Name, Required, Pattern)-Items, [Count, Facts, @(none)]) :-
    (   Action == withdraw
    ->  withdraw(Name, Pattern, Count, Facts)
    ;   made(Action, Name, Items, Count),
        Facts = 0
    ),
    (   Required == true, Count =:= 0
    ->  refuse(no_match, "nothing matches", [])
    ;   true
    ).

made(add, Source, Items, Count) :- add_items(Source, '', Items, Count).
made(load, File, Items, Count) :-
    findall(Ref, origin(Ref, File), Refs),
    drop(Refs, Gone),
    add_items('', File, Items, Count),
    maplist(keep_if_assumed, Gone),
    tidy(Gone).
made(remove, _, Items, Count) :- foldl(remove_first, Items, 0, Count).
made(remove_all, _, [pattern(Head)], Count) :- remove_all(Head, Count).
made(upsert, Source, [clause(Fact, Text)], Count) :-
    functor(Fact, Name, Arity),
    functor(Same, Name, Arity),
    ( Arity > 0 -> arg(1, Fact, Key), arg(1, Same, Key) ; true ),
    remove_all(Same, _),
    add_item(Source, '', clause(Fact, Text), 0, Count).
made(assume, Name, [clause(Fact, Text)], 1) :-
    (   \+ own_variant(Fact, _)
    ->  put(Fact, Text, '')
    ;   unfiled(Fact, _), \+ note(tms_justification, Fact, _), \+ note(zpm_source, Fact, _)
    ->  put_once(zpm_source(Fact, unknown))
    ;   true
    ),
    put_once(tms_justification(Fact, Name)).
made(clear, _, _, Count) :-
    findall(Ref, row(Ref, _), Refs),
    length(Refs, Count),
    drop(Refs, _).

% Clauses that no source and no assumption concerns are one update, which is much quicker.
add_items('', File, Items, Count) :-
    Items = [_, _|_],
    \+ predicate(tms_justification, 2),
    \+ coming(tms_justification, 2),
    \+ memberchk(declaration(_, _), Items), !,
    ( spoilt -> true ; assertz(spoilt) ),
    nb_getval(next_number, First),
    insert_all(Items, File, First, Next, Texts),
    nb_setval(next_number, Next),
    Count is Next - First,
    noted([assert, First, Texts, File]).
add_items(Source, File, Items, Count) :- foldl(add_item(Source, File), Items, 0, Count).

insert_all([], _, Next, Next, []).
insert_all([clause(Clause, Text)|Items], File, Number, Next, [Text|Texts]) :-
    once(insert(Clause, Number, File, _)),
    succ(Number, Following),
    insert_all(Items, File, Following, Next, Texts).

add_item(_, _, declaration(Declaration, Text), Count, Count) :-
    (   declared_head(Declaration, _, _, _), \+ is_new(Declaration)
    ->  true
    ;   new_row(declare, Text, '', Number),
        declare(Declaration, Number)
    ).
add_item(Source, File, clause(Clause, Text), Count0, Count) :-
    Count is Count0 + 1,
    (   \+ ( is_unsourced_assumption(Clause), own_variant(Clause, _) )
    ->  put(Clause, Text, File),
        Said = Source
    ;   File == ''
    ->  ( unfiled(Clause, _) -> true ; put(Clause, Text, File) ),
        ( Source == '' -> Said = unknown ; Said = Source )
    ;   findall(Ref, unfiled(Clause, Ref), Assumed),
        drop(Assumed, _),
        put(Clause, Text, File),
        Said = ''
    ),
    (   Said \== '', parts(Clause, Head, _), Head == Clause
    ->  put_once(zpm_source(Clause, Said))
    ;   true
    ), !.

remove_first(pattern(Clause), Count0, Count) :-
    parts(Clause, Head, Body),
    (   own(Head, Body, Ref)
    ->  drop([Ref], Gone),
        tidy(Gone),
        Count is Count0 + 1
    ;   Count = Count0
    ).

remove_all(Head, Count) :-
    findall(Ref, own(Head, _, Ref), Refs),
    length(Refs, Count),
    drop(Refs, Gone),
    tidy(Gone).

% A fact that is justified and has no source is only assumed, but for any copy from a file.

is_unsourced_assumption(Fact) :- note(tms_justification, Fact, _), !, \+ note(zpm_source, Fact, _).

unfiled(Fact, Ref) :- own_variant(Fact, Ref), \+ origin(Ref, _).

% A file has given it up, and an assumption has not.
keep_if_assumed(Fact) :- ( note(tms_justification, Fact, _) -> put_once(Fact) ; true ).

tidy(Gone) :-
    findall(Ref,
            (   member(Kind, [tms_justification, zpm_source]),
                predicate(Kind, 2),
                member(Fact, Gone),
                \+ own_variant(Fact, _),
                note(Kind, Fact, Ref)
            ),
            Found),
    list_to_set(Found, Refs),
    drop(Refs, _).

withdraw(Wanted, Pattern, Count, FactCount) :-
    ( Pattern == true -> true ; Name = Wanted ),
    findall(Name-(Ref-(Fact-File)),
            (   own(tms_justification(Fact, Name), true, Ref),
                atom(Name),
                ( origin(Ref, File) -> true ; File = '' ),
                ( Pattern == true -> wildcard_match(Wanted, Name) ; true )
            ),
            Found),
    pairs_keys_values(Found, Names, Notes),
    sort(Names, Distinct),
    length(Distinct, Count),
    pairs_keys_values(Notes, Refs, Facts),
    drop(Refs, _),
    foldl(drop_unsupported, Facts, 0, FactCount).

% A file that holds both a fact and its justification, as a dump does, only assumes it.
drop_unsupported(Fact-File, Count0, Count) :-
    callable(Fact),
    \+ note(tms_justification, Fact, _),
    \+ note(zpm_source, Fact, _),
    findall(Ref,
            ( unfiled(Fact, Ref) ; own_variant(Fact, Ref), origin(Ref, File) ),
            [First|Refs]), !,
    drop([First|Refs], _),
    Count is Count0 + 1.
drop_unsupported(_, Count, Count).

% The only ways in which a clause comes or goes.

put(Clause, Text, File) :- new_row(assert, Text, File, Number), insert(Clause, Number, File, _).

put_once(Fact) :- own_variant(Fact, _), !.
put_once(Fact) :-
    % Its row may stand before that of an operator which is in force already.
    ( operators_pending -> Operators = unsure ; Operators = sure ),
    clause_text(Fact, Operators, Text),
    put(Fact, Text, '').

new_row(Verb, Text, File, Number) :-
    nb_getval(next_number, Number),
    Next is Number + 1,
    nb_setval(next_number, Next),
    noted([Verb, Number, [Text], File]).

drop(Refs, Clauses) :-
    maplist(note_drop, Refs, Clauses),
    remove(Refs).

note_drop(Ref, Clause) :-
    row(Ref, Number), !,
    written(Ref, Clause),
    clause_text(Clause, sure, Text),
    noted([retract, Number, [Text], '']).

noted(Update) :- ( spoilt -> true ; assertz(spoilt) ), assertz(update(Update)).
