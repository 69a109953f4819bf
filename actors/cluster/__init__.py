"""Several nodes on one PostgreSQL database. Each runs the actors of the shards that it holds."""
