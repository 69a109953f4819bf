"""Several nodes on one PostgreSQL database. Each runs the actors of the shards that it holds.

Needs psycopg. May import all of `actors` but `repair`.
"""
