% All that a clause or a goal may call, beside the knowledge base's own predicates. Nothing here
% reaches a file, a process, the network, Python or a clause, or keeps state between goals.

:- module(kb_allowed, [core/1, builtin/1, library/1, withheld/2]).

% These mean the same in every knowledge base, so no clause may have one as its head.
core([ (',')/2, (;)/2, (->)/2, (*->)/2, (\+)/1, !/0, true/0, fail/0, false/0, repeat/0, once/1,
       call/1, call/2, call/3, call/4, call/5, call/6, call/7, call/8, catch/3, throw/1,
       findall/3, bagof/3, setof/3, forall/2, (tnot)/1, phrase/2, phrase/3,
       clause/2, current_predicate/1, current_op/3,
       (=)/2, (\=)/2, (==)/2, (\==)/2, (@<)/2, (@=<)/2, (@>)/2, (@>=)/2, compare/3,
       (is)/2, (<)/2, (=<)/2, (>)/2, (>=)/2, (=:=)/2, (=\=)/2,
       var/1, nonvar/1, atom/1, number/1, integer/1, float/1, atomic/1, compound/1, callable/1,
       ground/1, acyclic_term/1, subsumes_term/2, unify_with_occurs_check/2,
       functor/3, arg/3, (=..)/2, copy_term/2, term_variables/2, numbervars/3,
       atom_chars/2, atom_codes/2, atom_concat/3, atom_length/2, char_code/2, sub_atom/5,
       number_chars/2, number_codes/2, length/2, sort/2, keysort/2,
       write/1, writeq/1, write_canonical/1, put_char/1, nl/0, flush_output/0
     ]).

% A knowledge base may define these for itself, as it may any library's.
builtin([ between/3, succ/2, plus/3, divmod/4, nth_integer_root_and_remainder/4, rational/1,
          rational/3, (=@=)/2, (\=@=)/2, (?=)/2, is_list/1, string/1, cyclic_term/1, unifiable/3,
          compound_name_arity/3, compound_name_arguments/3, copy_term/3, term_variables/3,
          term_hash/2, variant_sha1/2, numbervars/1, memberchk/2, msort/2, sort/4,
          not/1, ignore/1,
          findall/4, findnsols/4, findnsols/5, freeze/2, call_cleanup/2, setup_call_cleanup/3,
          call_with_depth_limit/3, call_with_inference_limit/3, with_output_to/2,
          atom_number/2, atom_string/2, atom_to_term/3, atomic_list_concat/2, atomic_list_concat/3,
          name/2, term_to_atom/2, term_string/2, upcase_atom/2, downcase_atom/2, char_type/2,
          code_type/2, sub_atom_icasechk/3, normalize_space/2, wildcard_match/2, number_string/2,
          string_chars/2, string_code/3, string_codes/2, string_concat/3, string_length/2,
          string_lower/2, string_upper/2, sub_string/5, split_string/4,
          text_to_string/2, atomics_to_string/2, atomics_to_string/3,
          get_time/1, sleep/1, stamp_date_time/3, date_time_stamp/2, format_time/3,
          print/1, writeln/1, tab/1, format/1, format/2, format/3
        ]).

library(Name) :-
    member(Name, [ aggregate, apply, assoc, charsio, clpb, clpfd, dif, error, heaps, lists, nb_set,
                   occurs, option, ordsets, pairs, random, rbtrees, solution_sequences, sort, terms,
                   ugraphs, when, yall, backcomp, date, dcg/basics, dcg/high_order
                 ]).

% The exports of those libraries that take a stream, a format or a module.
withheld(charsio, Name) :- \+ memberchk(Name, [atom_to_chars, number_to_chars, write_to_chars]).
withheld(backcomp, Name) :- \+ memberchk(Name, [sumlist, concat_atom, string_to_atom]).
withheld(option, meta_options).
