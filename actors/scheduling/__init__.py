"""Which agent is ready, which worker gets it, and under which lease.

Works from summaries, and reads no actor's state. May import `core`.
"""
