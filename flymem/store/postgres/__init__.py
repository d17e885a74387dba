"""The store on a PostgreSQL server. Importing this needs psycopg."""

from flymem.store.postgres.database import Postgres

__all__ = ["Postgres"]
