"""What all searches share: words, vectors, and the ranking that fuses the two.

An index is derived from rows, and lives in memory. Knows no kind of actor. May import `core`.
"""
