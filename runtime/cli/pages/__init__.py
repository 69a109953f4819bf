"""`perdure pages`.

May import what `cli` may.
"""
