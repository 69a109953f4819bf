"""Operations on the store as a whole: status, check, compact, backup, restore and repair.

May import `engine` and the loose modules.
"""
