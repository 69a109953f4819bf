"""Projects of Markdown pages that keep every version.

May import `core`, `scheduling` and the other kinds of actor.
"""
