"""The models that rank a search by meaning: a local one, or the user's own function.

Only `encoders`, `files` and `bert` need the `recall` extra. May import `settings` and below.
"""
