"""The PostgreSQL backend. Only `address` and `roster` can be imported without psycopg.

May import `local` and `values`, and no other backend.
"""
