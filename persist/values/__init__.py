"""How users' values and perdure's own records become a row's text, and come back.

May import `errors`.
"""
