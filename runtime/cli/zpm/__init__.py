"""`perdure zpm`: zpm's command line, made from its tools.

May import what `cli` may.
"""
