"""Knowledge bases: clauses in the store, and a SWI-Prolog process that holds a copy.

May import `core`, `scheduling` and the other kinds of actor.
"""
