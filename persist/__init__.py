"""The persistence actor, the value codec and the backends. Knows rows, and nothing of agents.

`opening` and `copying` know every backend, and the other loose modules know none. Imports nothing
else of perdure.
"""
