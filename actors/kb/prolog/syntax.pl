% Text to terms and back, under the knowledge base's own operators.

:- module(kb_syntax, [each_term/4, one_term/4, stored_term/2, clause_text/3, term_text/4,
                      term_text/3]).

:- use_module(errors).

:- meta_predicate each_term(+, +, +, 3).

%!  each_term(+Text, +Bindings, +LastStop, :Step) is det.
%   Calls Step(Term, Names, Line) before the next term is read, which it may give operators for.
%   LastStop is `optional` or `required`.
each_term(Text, Bindings, optional, Step) :-
    % It saves reading the text twice to find that its full stop is missing.
    sub_atom(Text, _, 1, 0, ')'),
    \+ sub_atom(Text, _, _, _, '%'), !,
    string_concat(Text, "\n.", Stopped),
    each_term(Stopped, Bindings, added, Step).
each_term(Text, Bindings, LastStop, Step) :-
    b_setval(double_quotes, string),
    setup_call_cleanup(open_string(Text, In),
                       terms(In, 0, Text-LastStop, Bindings, Bindings, Unused, Step),
                       close(In)),
    (   Unused = [Name-_|_]
    ->  refuse(existence_error, "the text has no variable ~w to bind", [Name])
    ;   true
    ).

terms(In, Above, Text-LastStop, Bindings, Unused0, Unused, Step) :-
    character_count(In, Start),
    line_count(In, StartLine),
    b_getval(double_quotes, Quotes),
    catch(read_term(In, Term, [ module(kb), variable_names(Names), term_position(Position),
                                double_quotes(Quotes), quasi_quotations(Quoted)
                              ]),
          error(syntax_error(What), stream(_, Line, _, _)),
          true),
    (   What == end_of_file, LastStop == optional
    ->  sub_string(Text, Start, _, 0, Rest),
        string_concat(Rest, "\n.", Stopped),
        Skipped is StartLine - 1,
        setup_call_cleanup(open_string(Stopped, Last),
                           terms(Last, Skipped, Stopped-added, Bindings, Unused0, Unused, Step),
                           close(Last))
    ;   nonvar(What)
    ->  line_count(In, End),
        syntax_error(What, LastStop, Above, Line, StartLine-End)
    ;   Term == end_of_file, at_end_of_stream(In)
    ->  Unused = Unused0
    ;   stream_position_data(line_count, Position, Here),
        Line is Above + Here,
        (   Quoted == [], Term \== end_of_file
        ->  true
        ;   at_line(Line, refuse(syntax_error, "end_of_file and {|...|} are not taken", []))
        ),
        bind(Bindings, Names, Unused0, Unused1),
        call(Step, Term, Names, Line),
        terms(In, Above, Text-LastStop, Bindings, Unused1, Unused, Step)
    ).

syntax_error(What, LastStop, Above, Line, Start-End) :-
    (   LastStop == added
    ->  Last is End - 1
    ;   Last = End
    ),
    Shown is Above + max(Start, min(Line, Last)),
    What =.. [Name|_],
    atomic_list_concat(Words, '_', Name),
    atomic_list_concat(Words, ' ', Plain),
    (   hint(Name, Hint)
    ->  true
    ;   Hint = Plain
    ),
    refuse(syntax_error, "line ~d: ~w", [Shown, Hint]).

hint(end_of_file, 'the text ends inside a clause; is its full stop missing?').
hint(end_of_clause, 'the clause ends too early').
hint(cannot_start_term, 'a term is missing, or a bracket is not closed').
hint(end_of_file_in_quoted, 'a quote is not closed').
hint(operator_expected, 'an operator, a comma or a full stop is missing').

bind([], _, Unused, Unused).
bind([Name-Value|Bindings], Names, Unused0, Unused) :-
    (   memberchk(Name=Var, Names)
    ->  from_python(Value, Var),
        exclude(=(Name-_), Unused0, Unused1)
    ;   Unused1 = Unused0
    ),
    bind(Bindings, Names, Unused1, Unused).

from_python(Name-Values, Term) :- !, from_python(Values, Args), Term =.. [Name|Args].
from_python([Value|Values], Terms) :- !, maplist(from_python, [Value|Values], Terms).
from_python(Atomic, Atomic).

%!  one_term(+Text, +Bindings, -Term, -Names) is det.
one_term(Text, Bindings, Term, Names) :-
    each_term(Text, Bindings, optional, only(Found)),
    (   nonvar(Found)
    ->  Found = Read-Names,
        (   nonvar(Read), Read = (?- Term)
        ->  true
        ;   Term = Read
        )
    ;   refuse(empty, "the text holds no goal", [])
    ).

only(Found, Term, Names, Line) :-
    (   var(Found)
    ->  Found = Term-Names
    ;   refuse(syntax_error, "line ~d: a second goal follows the full stop", [Line])
    ).

stored_term(Text, Term) :- term_string(Term, Text, [module(kb)]).

%!  clause_text(+Clause, +Operators, -Text) is det.
%   One line that reads back as Clause. With Operators `unsure`, it does so under any operators.
clause_text(Fact, _, Text) :-
    is_flat(Fact), !,
    format(string(Text), "~W.", [Fact, [quoted(true), spacing(next_argument), module(kb)]]).
clause_text(Clause, Operators, Text) :-
    letters(Clause, Names),
    (   Operators == sure, IgnoreOps = false
    ;   IgnoreOps = true
    ),
    Options = [quoted(true), spacing(next_argument), module(kb), variable_names(Names),
               ignore_ops(IgnoreOps), priority(1199)],
    Last = [fullstop(true), nl(true)|Options],
    (   Clause = (:- Directive)
    ->  Directive =.. [Name|Args],
        Call =.. [call|Args],
        format(string(Plain), "~W", [Call, Last]),
        sub_string(Plain, 4, _, 0, Arguments),
        atomics_to_string([":- ", Name, Arguments], Line)
    ;   Clause =.. [Neck, Head, Body], memberchk(Neck, [:-, -->, =>]),
        % A program may give => another priority.
        ( Neck \== (=>) ; IgnoreOps == false, current_op(1200, xfx, kb:(=>)) )
    ->  format(string(Line), "~W ~w ~W", [Head, Options, Neck, Body, Last])
    ;   format(string(Line), "~W", [Clause, Last])
    ),
    sub_string(Line, 0, _, 1, Text),
    catch(stored_term(Text, Again), error(syntax_error(_), _), fail),
    Again =@= Clause, !.
clause_text(_, _, _) :- refuse(type_error, "it would not read back as it was given", []).

% Most facts are like this, and no operator can come into how they are read.
is_flat(Fact) :-
    compound(Fact),
    compound_name_arity(Fact, Name, _),
    \+ current_op(_, _, kb:Name),
    Name \== {}, Name \== '[|]',
    \+ ( arg(_, Fact, Arg), \+ integer(Arg), \+ atom(Arg) ).

% Variables are A, B and so on, or _ where they occur once.
letters(Term, []) :- ground(Term), !.
letters(Term, Names) :-
    copy_term(Term, Copy),
    term_variables(Copy, Numbered),
    numbervars(Copy, 0, _, [singletons(true)]),
    term_variables(Term, Vars),
    maplist(letter, Numbered, Vars, Names).

letter(Numbered, Var, Name=Var) :- format(atom(Name), "~W", [Numbered, [numbervars(true)]]).

term_text(Notation, Term, Text) :-
    copy_term(Term, Plain, _),
    letters(Plain, Names),
    term_text(Notation, Names, Plain, Text).

term_text(Notation, Names, Term, Text) :-
    notation(Notation, Options),
    format(string(Text), "~W", [Term, [module(kb), variable_names(Names)|Options]]).

notation(source, [quoted(true), spacing(next_argument)]).
notation(compact, [quoted(true)]).
notation(prefix, [quoted(true), spacing(next_argument), ignore_ops(true)]).
notation(bare, []).
