% The directives that are allowed. None is run: each becomes declarations of four kinds, op,
% use_module, dynamic and table, which are stored as rows among the clauses.

:- module(kb_directives,
          [declarations/2, prepare/1, declare/2, declaration/2, is_new/1, undo/0, keep/0,
           operators_pending/0, check_head/1, declared_head/4]).

:- use_module(clauses).
:- use_module(errors).
:- use_module(guard).

:- dynamic declaration/2, to_undo/1.

check_head(Head) :-
    (   \+ callable(Head)
    ->  throw(error(type_error(callable, Head), _))
    ;   functor(Head, Name, Arity),
        \+ predicate(Name, Arity),
        ( reserved(Name, Arity) ; is_core(Head) ; is_iso(Head) )
    ->  refuse(permission_error, "~q is Prolog's own, and cannot be defined", [Name/Arity])
    ;   true
    ).

is_iso(Head) :- current_predicate(_, system:Head), predicate_property(system:Head, iso).

reserved(Name, Arity) :- Arity > 0, memberchk(Name, [:, :-, -->, =>, ?-, '.', '[|]', '|']).
reserved(^, 2).
% Plain swipl would call these hooks, with no sandbox, merely to load a dump or to answer a goal.
reserved(Name, _) :- sub_atom(Name, 0, _, _, prolog_).
reserved(Name, Arity) :-
    memberchk(Name/Arity,
              [ term_expansion/_, goal_expansion/_, expand_query/4, expand_answer/_, portray/1,
                exception/3, message_hook/3, thread_message_hook/3, message_property/2,
                file_search_path/2, library_directory/1
              ]).

%!  declarations(+Directive, -Declarations) is det.
declarations(Directive, Declarations) :-
    (   acyclic_term(Directive), phrase(directive(Directive), Declarations)
    ->  true
    ;   refuse(permission_error, "the directive ~q is not allowed", [Directive])
    ).

directive(Var) --> { var(Var), !, fail }.
directive((A, B)) --> directive(A), directive(B).
directive(op(Priority, Type, Names)) --> each(operator(Priority, Type), Names).
directive(dynamic(Specs)) --> specs(dynamic, plain, Specs).
directive(table(Specs)) --> specs(table, plain, Specs).
directive(use_module(Files)) --> each(library, Files).
directive(use_module(File, _)) --> library(File).
directive(ensure_loaded(Files)) --> each(library, Files).
directive(module(_, Exports)) --> { is_list(Exports) }, each(export, Exports).
directive(dynamic(Specs, Options)) --> { is_list(Options) }, specs(dynamic, plain, Specs).
directive(thread_local(Specs)) --> specs(dynamic, plain, Specs).
directive(autoload(Files)) --> each(library, Files).
directive(autoload(File, _)) --> library(File).
directive(Hint) --> { callable(Hint), functor(Hint, Name, Arity), hint(Name/Arity) }.
directive(expects_dialect(Dialect)) --> { Dialect == swi }.
directive(set_prolog_flag(Flag, _)) --> { atom(Flag), tuning_flag(Flag) }.
directive(encoding(Name)) --> { memberchk(Name, [utf8, 'UTF-8', 'utf-8']) }.
directive(set_prolog_flag(Flag, Value)) -->
    { Flag == double_quotes, atom(Value), memberchk(Value, [string, codes, chars, atom]),
      b_setval(double_quotes, Value)
    }.

% These are for a compiler, a debugger, a cross-referencer or a reader, and give no answer.
hint(Indicator) :-
    memberchk(Indicator,
              [ true/0, (discontiguous)/1, (multifile)/1, (meta_predicate)/1, style_check/1,
                mode/1, (public)/1, (volatile)/1, det/1, non_terminal/1, noprofile/1, index/1,
                hash/1, (module_transparent)/1, export/1, require/1, predicate_options/3,
                license/1, license/2, license/3, no_style_check/1
              ]).

tuning_flag(Flag) :-
    memberchk(Flag, [ optimise, optimise_unify, generate_debug_info, last_call_optimisation, gc,
                      verbose, verbose_load, verbose_autoload, debug, debug_on_error, color_term,
                      answer_write_options, debugger_write_options, toplevel_print_anon,
                      warn_override_implicit_import
                    ]).

each(_, Var) --> { var(Var), !, fail }.
each(_, []) --> !.
each(Item, [A|B]) --> !, each(Item, A), each(Item, B).
each(Item, A) --> call(Item, A).

operator(Priority, Type, Name) -->
    % Every stored rule and directive is written with these.
    { integer(Priority), atom(Type), atom(Name), \+ memberchk(Name, [:-, -->]) },
    [op(Priority, Type, Name)].

library(library(Name)) --> { library_module(Name, _) }, [use_module(library(Name))].

export(op(Priority, Type, Names)) --> !, each(operator(Priority, Type), Names).
export(_) --> [].

specs(_, _, Var) --> { var(Var), !, fail }.
specs(Kind, Options, (A, B)) --> !, specs(Kind, Options, A), specs(Kind, Options, B).
specs(Kind, Options, List) --> { is_list(List) }, !, each(specs(Kind, Options), List).
specs(Kind, _, Specs as Options) --> !, { options(Options) }, specs(Kind, Options, Specs).
specs(Kind, Options, Name//Arity) --> !, { integer(Arity), Full is Arity + 2 },
    specs(Kind, Options, Name/Full).
specs(Kind, Options, Spec) -->
    { spec_head(Kind, Spec, Head),
      check_head(Head),
      ( Options == plain -> Full = Spec ; Full = (Spec as Options) ),
      Declaration =.. [Kind, Full]
    },
    [Declaration].

% These are kept for the dump. They change no answer here, since a change clears all tables.
options(Var) :- var(Var), !, fail.
options((A, B)) :- !, options(A), options(B).
options(Option) :-
    memberchk(Option, [incremental, opaque, monotonic, subsumptive, variant, shared, private,
                       (dynamic), (discontiguous)]).

spec_head(_, Name/Arity, Head) :- !,
    atom(Name), integer(Arity), between(0, 1024, Arity),
    functor(Head, Name, Arity).
spec_head(table, Moded, Moded) :- compound(Moded), Moded =.. [_|Modes], maplist(mode, Modes, _).

mode(Mode, Mode) :- var(Mode), !.
mode(Mode, Mode) :- memberchk(Mode, [index, +, -, first, last, min, max, sum]), !.
mode(lattice(Spec), lattice(Inner)) :- combiner(Spec, 3, Inner).
mode(po(Spec), po(Inner)) :- combiner(Spec, 2, Inner).

combiner(Spec, Arity, InnerName/Arity) :-
    ground(Spec),
    ( Spec = Name/Arity -> true ; Name = Spec ),
    atom(Name),
    functor(Head, Name, Arity),
    \+ is_core(Head),
    inner(Name, InnerName).

%!  declared_head(+Declaration, -Head, ?NewName, -Renamed) is semidet.
declared_head(Declaration, Head, NewName, Renamed) :-
    Declaration =.. [Kind, Full],
    memberchk(Kind, [dynamic, table]),
    ( Full = (Spec as Options) -> NewFull = (NewSpec as Options) ; Spec-NewFull = Full-NewSpec ),
    spec_head(Kind, Spec, Head),
    (   Spec = _/Arity
    ->  NewSpec = NewName/Arity
    ;   Spec =.. [Name|Modes],
        ( var(NewName) -> NewName = Name ; true ),
        NewSpec =.. [NewName|Modes]
    ),
    Renamed =.. [Kind, NewFull].

is_new(op(0, _, _)) :- !.
is_new(op(Priority, Type, Name)) :- !, \+ current_op(Priority, Type, kb:Name).
is_new(use_module(library(Name))) :- !, \+ imported(Name, _).
is_new(Declaration) :- \+ ( declaration(_, Known), Known =@= Declaration ).

%!  prepare(+Declaration) is det.
%   What the rest of the text is read and checked under. It lasts until undo or keep.
prepare(op(Priority, Type, Name)) :- !,
    (   current_op(Before, Sibling, kb:Name), same_place(Type, Sibling)
    ->  true
    ;   Before-Sibling = 0-Type
    ),
    % What goals read and print as text goes by the operators of `user`.
    forall(member(Module, [kb, user]),
           (   op(Priority, Type, Module:Name),
               asserta(to_undo(op(Before, Sibling, Module:Name)))
           )).
prepare(use_module(library(Name))) :- !,
    library_module(Name, Module),
    asserta(to_undo(retractall(imported(Name, _)))),
    assertz(imported(Name, Module)),
    forall(( module_property(Module, exported_operators(Ops)), member(Op, Ops) ), prepare(Op)).
prepare(_).

same_place(A, B) :-
    member(Types, [[fy, fx], [xf, yf], [xfx, xfy, yfx]]), memberchk(A, Types), memberchk(B, Types).

undo :- forall(retract(to_undo(Goal)), Goal).
keep :- retractall(to_undo(_)).
operators_pending :- to_undo(op(_, _, _)), !.

%!  declare(+Declaration, +Number) is det.
declare(Declaration, Number) :-
    assertz(declaration(Number, Declaration)),
    (   declared_head(Declaration, Head, _, _)
    ->  functor(Head, Name, Arity),
        assertz(declared(Name, Arity)),
        rebridge(Name, Arity),
        ( Declaration = table(_) -> tabulate(Head) ; true )
    ;   Declaration = use_module(_)
    ->  rebridge_all
    ;   true
    ).

tabulate(Head) :-
    Head =.. [Name|Modes],
    inner(Name, InnerName),
    length(Modes, Arity),
    maplist(mode, Modes, InnerModes),
    (   maplist(var, Modes)
    ->  Spec = InnerName/Arity
    ;   Spec =.. [InnerName|InnerModes]
    ),
    functor(Inner, InnerName, Arity),
    ( predicate_property(kb:Inner, tabled) -> untable(kb:InnerName/Arity) ; true ),
    table(kb:Spec).
