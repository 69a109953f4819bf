"""An agent's history: recording it, reading it, going back in it, and what its turns have spent.

`recording` is part of the agent, and imports nothing of it. The rest may import `core`,
`scheduling` and the other kinds of actor.
"""
