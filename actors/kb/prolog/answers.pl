% Running goals, and turning their answers into what janus can pass on.

:- module(kb_answers, [goal/4, all/5, open_cursor/4, next_page/3, close_cursor/1]).

:- use_module(allowed).
:- use_module(calls).
:- use_module(directives).
:- use_module(errors).
:- use_module(guard).
:- use_module(syntax).

:- dynamic cursor/3.

% With its list of arguments, a compound takes two of the 128 levels that a value may have.
depth_max(60).

goal(Text, Bindings, Goal, Names) :-
    one_term(Text, Bindings, Goal, Names),
    map_calls(check_in_goal, Goal, _).

% A rule may name another knowledge base, and fails there. A goal that does is told why.
check_in_goal(Call, _) :- Call = Module:_, \+ library(Module), !, refuse_qualified(Call).
check_in_goal(Call, Call) :- check_call(Call, _).

search(Text, Bindings, Notation, Shown, Row, Search) :-
    goal(Text, Bindings, Goal, Names),
    guard(Goal, Safe),
    shown(Names, Shown, Vars),
    (   declaration(_, table(_))
    ->  Search = ( call_delays(Safe, Delays),
                   row(Notation, Shown, Vars, Plain),
                   doubted(Delays, Shown, Plain, Row) )
    ;   Search = ( Safe, row(Notation, Shown, Vars, Row) )
    ).

% Under tabled negation an answer can be neither true nor false.
doubted(true, _, Row, Row) :- !.
doubted(_, Shown, Plain, Row) :-
    same_length(Shown, Values),
    append(Values, Rest, Plain),
    append([["undefined"]|Rest], Constraints),
    append(Values, [Constraints], Row).

shown([], [], []).
shown([Name=Var|Names], Shown, Vars) :-
    (   var(Var), \+ sub_atom(Name, 0, _, _, '_')
    ->  Shown-Vars = [Name|MoreShown]-[Var|MoreVars]
    ;   Shown-Vars = MoreShown-MoreVars
    ),
    shown(Names, MoreShown, MoreVars).

all(Text, Bindings, Notation, Most, [Shown, Rows]) :-
    search(Text, Bindings, Notation, Shown, Row, Search),
    once(findnsols(Most, Row, Search, Rows)).

% An engine keeps its place and its view of the clauses that it is running through.
open_cursor(Id, Text, Bindings, Notation) :-
    search(Text, Bindings, Notation, Shown, Row, Search),
    engine_create(Row, Search, Engine),
    assertz(cursor(Id, Shown, Engine)).

next_page(Id, Size, [Shown, Rows]) :-
    cursor(Id, Shown, Engine),
    catch(page(Size, Engine, Rows), Error, (close_cursor(Id), throw(Error))),
    ( length(Rows, Size) -> true ; close_cursor(Id) ).

page(Size, Engine, [Row|Rows]) :-
    Size > 0,
    engine_next(Engine, Row), !,
    Left is Size - 1,
    page(Left, Engine, Rows).
page(_, _, []).

close_cursor(Id) :-
    forall(( retract(cursor(Id, _, Engine)), is_engine(Engine) ), engine_destroy(Engine)).

row(_, _, Terms, _) :-
    \+ acyclic_term(Terms), !,
    refuse(representation_error, "an answer is a term that contains itself", []).
row(Notation, _, Terms, Row) :- ground(Terms), !, maplist(shown_as(Notation, []), Terms, Row).
row(Notation, Shown, Constrained, Row) :-
    copy_term(Constrained, Terms, Residual),
    maplist(readable, Residual, Goals),
    term_variables(Terms-Goals, Vars),
    maplist(name_after, Shown, Terms),
    foldl(name_rest, Vars, Names, 1, _),
    maplist(term_text(source, Names), Goals, Texts),
    maplist(attach, Goals, Texts),
    maplist(shown_as(Notation, Names), Terms, Values),
    ( ( Notation == values ; Texts == [] ) -> Row = Values ; append(Values, [Texts], Row) ).

readable(_:Goal, Plain) :- !, readable(Goal, Plain).
readable(checked(Goal), Goal) :- !.
readable(Goal, Plain) :-
    Goal =.. [Name, Condition, Delayed], memberchk(Name, [freeze, when]), !,
    readable(Delayed, Inner),
    Plain =.. [Name, Condition, Inner].
readable(Goal, Goal).

name_after(Name, Term) :- ( var(Term), \+ attvar(Term) -> put_attr(Term, shown, Name-[]) ; true ).

name_rest(Var, Name=Var, Number, Next) :-
    (   get_attr(Var, shown, Name-_)
    ->  Next = Number
    ;   atom_concat('_', Number, Name),
        put_attr(Var, shown, Name-[]),
        Next is Number + 1
    ).

attach(Goal, Text) :- term_variables(Goal, Vars), maplist(attach_to(Text), Vars).

attach_to(Text, Var) :- get_attr(Var, shown, Name-Texts), put_attr(Var, shown, Name-[Text|Texts]).

shown_as(values, _, Term, Value) :- !, depth_max(Depth), value(Depth, Term, Value).
shown_as(Notation, Names, Term, Text) :- term_text(Notation, Names, Term, Text).

value(_, Term, Term) :- ( atom(Term) ; integer(Term) ; string(Term) ; float(Term) ; Term == [] ), !.
value(_, Var, py{variable: Name, constraints: Texts}) :- var(Var), !,
    get_attr(Var, shown, Name-Newest),
    reverse(Newest, Texts).
value(_, Term, py{functor: rdiv, args: [N, D]}) :- rational(Term, N, D), !.
value(_, Term, Text) :- ( atomic(Term) ; is_dict(Term) ), !, term_text(compact, Term, Text).
value(0, _, _) :- !,
    depth_max(Most),
    refuse(representation_error, "an answer is nested over ~d deep; ask for text", [Most]).
value(Depth, Term, Value) :-
    Deeper is Depth - 1,
    (   is_list(Term)
    ->  maplist(value(Deeper), Term, Value)
    ;   compound_name_arguments(Term, Name, Args),
        maplist(value(Deeper), Args, Values),
        format(string(Functor), "~w", [Name]),
        Value = py{functor: Functor, args: Values}
    ).
