"""The whole runtime against a plain model, under faults that a seed chooses.

`world.py` is the model, `commands.py` what clients do to it and to the runtime, `worker.py` the
behavior, `dealer.py` the choice of commands, and `trial.py` the rounds, faults and comparison.
"""
