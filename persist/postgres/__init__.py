"""The PostgreSQL backend. Only `address` and `roster` can be imported without psycopg."""
