% Refusals, and errors as a kind and a sentence.

:- module(kb_errors, [refuse/3, at_line/2, explained/3]).

:- meta_predicate at_line(+, 0).

% A goal can throw any term, so a refusal travels as finished text, and never as a format.
refuse(Kind, Format, Args) :-
    format(string(Message), Format, Args),
    throw(refused(Kind, Message)).

at_line(Line, Goal) :- catch(Goal, Error, throw(at_line(Line, Error))).

explained(Error, Kind, Message) :-
    known(Error, Kind, Long), !,
    ( sub_string(Long, 0, 500, _, Start) -> string_concat(Start, "...", Message) ; Message = Long ).
explained(Ball, exception, Message) :- said("nothing caught ", Ball, Message).

known(deadline_passed, timeout, "").
known(refused(Kind, Message), Kind, Message) :- atom(Kind), string(Message).
known(at_line(Line, Error), Kind, Message) :-
    integer(Line),
    acyclic_term(Error),
    explained(Error, Kind, Cause),
    format(string(Message), "line ~d: ~w", [Line, Cause]).
known(error(Formal, _), Kind, Message) :-
    callable(Formal),
    functor(Formal, Kind, _, _),
    atom(Kind),
    formal(Formal, Message).

formal(instantiation_error, "a variable stands where a value is needed") :- !.
formal(resource_error(_), "it needs more memory than prolog_memory allows") :- !.
formal(Formal, Message) :-
    ( Formal = type_error(Wanted, Found) ; Formal = domain_error(Wanted, Found) ), !,
    said("expected ", Wanted, Start),
    said(", found ", Found, End),
    string_concat(Start, End, Message).
formal(Formal, Message) :- said("", Formal, Message).

said(Words, Term, Message) :-
    format(string(Message), "~w~W", [Words, Term, [quoted(true), max_depth(10), cycles(true)]]).
