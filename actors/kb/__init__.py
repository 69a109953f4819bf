"""Knowledge bases: clauses in the store, and a SWI-Prolog process that holds a copy."""
