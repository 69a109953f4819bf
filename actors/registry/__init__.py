"""The small lists that a store has one of: skills, tokens, kinds and the served agent.

May import `core`, `scheduling` and the other kinds of actor.
"""
