"""Postgres: the schema, the queries and the embedded server. It holds no rules."""
