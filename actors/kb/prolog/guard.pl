% The sandbox. A goal never runs as it was written: it is translated, and the translation can name
% only what allowed.pl lists. Any other name/N becomes 'kb:name'/N, which is no built-in's name, so
% it is the knowledge base's own predicate, a bridge to an allowed one, or nothing. A goal that is
% not known until it runs is translated then.
%
% library(sandbox) would refuse every such goal, and every call of an unknown predicate.

:- module(kb_guard,
          [guard/2, checked/1, inner/2, is_core/1, provider/2, is_foreign/1, bridge_body/2,
           library_module/2, extended/3, unsafe/1, imported/2]).

:- use_module(allowed).
:- use_module(errors).

% imported(Library, Module): by a directive. The others are found as plain swipl autoloads them.
:- dynamic imported/2.

term_expansion(tables, Clauses) :-
    core(Core),
    builtin(Builtin),
    findall(is_core(Head), (member(N/A, Core), functor(Head, N, A)), Clauses, Rest),
    findall(is_builtin(Head), (member(N/A, Builtin), functor(Head, N, A)), Rest).

tables.

inner(Goal, Inner) :-
    Goal =.. [Name|Args],
    atom_concat('kb:', Name, InnerName),
    Inner =.. [InnerName|Args].

unsafe(What) :- refuse(unsafe_goal, "~q is not allowed", [What]).

guard(Goal, kb_guard:checked(Goal)) :- var(Goal), !.
guard(Module:Goal, Safe) :- !,
    (   atom(Module), once(library(Module))
    ->  guard(Goal, Safe)
    ;   Safe = kb_guard:elsewhere(Module)
    ).
guard('|'(A, B), Safe) :- !, guard((A ; B), Safe).
guard(_^Goal, Safe) :- !, guard(Goal, Safe).
guard(Goal, _) :- \+ callable(Goal), !, throw(error(type_error(callable, Goal), _)).
guard(Goal, Safe) :- is_core(Goal), !, guard_core(Goal, Safe).
guard(Goal, kb:Inner) :- inner(Goal, Inner).

guard_core(Goal, Safe) :- stand_in(Goal, Safe), !.
guard_core(Goal, Safe) :-
    predicate_property(system:Goal, meta_predicate(Spec)), !,
    guard_arguments(now, Spec, Goal, Before, Guarded),
    (   Before == true
    ->  Safe = Guarded
    ;   Safe = (Before, Guarded)
    ).
guard_core(Goal, Goal).

stand_in(catch(Goal, Ball, Recovery), kb_guard:caught(Goal, Ball, Recovery)).
stand_in(clause(Head, Body), kb_guard:own_clause(Head, Body)).
stand_in(current_predicate(Spec), kb_guard:own_predicate(Spec)).
stand_in(current_op(Priority, Type, Name), kb_guard:own_operator(Priority, Type, Name)).
stand_in(throw(Ball), kb_guard:thrown(Ball)).
stand_in(format(Format), kb_guard:formatted(current_output, Format, [])).
stand_in(format(Format, Args), kb_guard:formatted(current_output, Format, Args)).
stand_in(format(Sink, Format, Args), kb_guard:formatted(Sink, Format, Args)).

% Control constructs must be translated `now`, since a cut reaches through them.
guard_arguments(When, Spec, Goal, Before, Guarded) :-
    Spec =.. [_|Kinds],
    Goal =.. [Name|Args],
    arguments(Kinds, Args, When, Before, Safe),
    Guarded =.. [Name|Safe].

arguments([], [], _, true, []).
arguments([Kind|Kinds], [Arg|Args], When, Before, [Safe|Rest]) :-
    (   Kind == (^)
    ->  Before = kb_guard:existential(Arg, Safe),
        arguments(Kinds, Args, When, true, Rest)
    ;   argument(Kind, When, Arg, Safe),
        arguments(Kinds, Args, When, Before, Rest)
    ).

argument(0, now, Goal, Safe) :- !, guard(Goal, Safe).
argument(//, _, Body, kb_guard:grammar(Body)) :- !.
argument(Kind, _, Closure, kb_guard:checked(Closure)) :- ( integer(Kind) ; Kind == (:) ), !.
argument(_, _, Data, Data).

%!  bridge_body(+Head, -Body) is semidet.
%   What a predicate does for which the knowledge base has no clauses. With none, it fails.
bridge_body(Head, Body) :- stand_in(Head, Body), !.
bridge_body(Head, Body) :-
    provider(Head, Module), !,
    (   predicate_property(Module:Head, meta_predicate(Spec))
    ->  guard_arguments(later, Spec, Head, Before, Guarded),
        Body = (Before, Module:Guarded)
    ;   Body = Module:Head
    ).
bridge_body(Head, kb_guard:unsafe(Name/Arity)) :- is_foreign(Head), functor(Head, Name, Arity).

provider(Head, system) :- ( is_core(Head) ; is_builtin(Head) ), !.
provider(Head, Module) :-
    functor(Head, Name, Arity),
    (   imported(Library, Module)
    ;   predicate_property(kb:Head, autoload(File)),
        file_base_name(File, Library),
        library_module(Library, Module)
    ),
    module_property(Module, exports(Exports)),
    memberchk(Name/Arity, Exports),
    \+ withheld(Library, Name), !.

library_module(Library, Module) :-
    ground(Library),
    library(Library), !,
    absolute_file_name(library(Library), File, [file_type(prolog), access(read)]),
    use_module(File, []),
    module_property(Module, file(File)), !.

% Plain swipl would run it. To fail in silence would hide that this one does not.
is_foreign(Head) :- predicate_property(kb:Head, visible), !.
is_foreign(Head) :- functor(Head, Name, _), sub_atom(Name, 0, _, _, py_).

% What translated goals call.

checked(Goal) :- var(Goal), !, throw(error(instantiation_error, _)).
checked(Goal) :- guard(Goal, Safe), call(Safe).

checked(G, A) :- checked_with(G, [A]).
checked(G, A, B) :- checked_with(G, [A, B]).
checked(G, A, B, C) :- checked_with(G, [A, B, C]).
checked(G, A, B, C, D) :- checked_with(G, [A, B, C, D]).
checked(G, A, B, C, D, E) :- checked_with(G, [A, B, C, D, E]).
checked(G, A, B, C, D, E, F) :- checked_with(G, [A, B, C, D, E, F]).
checked(G, A, B, C, D, E, F, H) :- checked_with(G, [A, B, C, D, E, F, H]).

checked_with(Closure, Extra) :- extended(Closure, Extra, Goal), checked(Goal).

extended(Closure, _, _) :- var(Closure), !, throw(error(instantiation_error, _)).
extended(Module:Closure, Extra, Module:Goal) :- !, extended(Closure, Extra, Goal).
extended(Closure, _, _) :- \+ callable(Closure), !, throw(error(type_error(callable, Closure), _)).
extended(Closure, Extra, Goal) :-
    Closure =.. Parts,
    '$append'(Parts, Extra, All),
    Goal =.. All.

existential(Goal, Var^Safe) :- nonvar(Goal), Goal = Var^Inner, !, existential(Inner, Safe).
existential(Goal, kb_guard:checked(Goal)).

grammar(Body, _, _) :- var(Body), !, throw(error(instantiation_error, _)).
grammar(Body, S0, S) :-
    dcg_translate_rule((rule --> Body), Clause),
    (   Clause = (rule(S0, S) :- Goal)
    ->  checked(Goal)
    ;   Clause = rule(S0, S)
    ).

% In a rule, `other:goal` is how zpm's users name another knowledge base. It has no answers.
elsewhere(Module) :- ( \+ atom(Module) ; current_module(Module) ), !, unsafe(Module:'...').

caught(Goal, Ball, Recovery) :-
    catch(checked(Goal), Thrown, true),
    (   var(Thrown)
    ->  true
    ;   Thrown \== deadline_passed, Thrown = Ball
    ->  checked(Recovery)
    ;   throw(Thrown)
    ).

own_clause(Head, Body) :-
    (   nonvar(Head), Head = Module:_
    ->  unsafe(Module:'...')
    ;   must_be(callable, Head),
        kb_clauses:own(Head, Body, _)
    ).

own_operator(Priority, Type, Name) :- current_op(Priority, Type, kb:Found), Name = Found.

% Prolog throws these again after any catch, and so they would end the process.
thrown(Ball) :- nonvar(Ball), ( Ball = '$aborted' ; Ball = unwind(_) ), !, unsafe(throw(Ball)).
thrown(Ball) :- throw(Ball).

own_predicate(Name/Arity) :- kb_clauses:predicate(Name, Arity).

formatted(Sink, Format, Args) :-
    text_to_string(Format, Text),
    string_codes(Text, Codes),
    (   phrase(calls_a_goal, Codes, _)
    ->  unsafe(format(Text))
    ;   format(Sink, Text, Args)
    ).

calls_a_goal --> "~", !, directive.
calls_a_goal --> [_], calls_a_goal.

directive --> "`", [_], !, directive.
directive --> [Code], { memberchk(Code, `0123456789*:`) }, !, directive.
directive --> [Code], ( { memberchk(Code, `@W`) } -> [] ; calls_a_goal ).
