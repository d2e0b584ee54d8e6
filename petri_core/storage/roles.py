"""PostgreSQL's roles and databases. Doing it again sets the passwords and the rights again."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg.sql import SQL, Identifier, Literal
from sqlalchemy import URL

from petri_core.errors import PetriError, UnavailableError

SUPERUSER = "postgres"
SERVER = "prefect"
READER = "petri_reader"
READER_CONNECTIONS = 30

# Default privileges cannot tell a view from a table, so a trigger grants each view as it is made.
# It runs with the rights of whoever makes the view.
VIEWS_FOR_READER = """
CREATE SCHEMA IF NOT EXISTS petri_setup;
CREATE OR REPLACE FUNCTION petri_setup.share_views() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    made text;
BEGIN
    FOR made IN
        SELECT object_identity FROM pg_event_trigger_ddl_commands()
        WHERE object_type = 'view' AND schema_name = 'public'
    LOOP
        EXECUTE format('GRANT SELECT ON %s TO {reader}', made);
    END LOOP;
END $$;
DROP EVENT TRIGGER IF EXISTS share_views;
CREATE EVENT TRIGGER share_views ON ddl_command_end WHEN TAG IN ('CREATE VIEW')
    EXECUTE FUNCTION petri_setup.share_views();
"""

# Any role may call these by default. A reader could take the lock that every writer waits for, or
# fill the disk with large objects.
OWNERS_FUNCTIONS = """
SELECT oid::regprocedure::text FROM pg_proc
WHERE pronamespace = 'pg_catalog'::regnamespace
  AND proname ~ '^(pg_(try_)?advisory_|lo_creat|lo_from_bytea)'
"""


def set_up_roles(
    url: URL, *, admin_password: str, server_password: str, reader_password: str, timeout: float
) -> None:
    """`url` is the workers' own: its role and its database are made, as are Prefect's."""
    owner, database = url.username, url.database
    if not (owner and url.password and database):
        raise PetriError("PETRI_DATABASE_URL must name a user, a password and a database.")
    if owner in (SUPERUSER, SERVER, READER) or database in (SUPERUSER, SERVER):
        raise PetriError("PETRI_DATABASE_URL must name a user and a database for petri alone.")
    with _as_superuser(url, "postgres", admin_password, timeout) as admin:
        _role(admin, owner, url.password)
        _role(admin, SERVER, server_password)
        _role(admin, READER, reader_password)
        _run(admin, f"ALTER ROLE {{}} CONNECTION LIMIT {READER_CONNECTIONS}", READER)
        # A transaction that a reader leaves open would hold up a migration for ever.
        _run(admin, "ALTER ROLE {} SET idle_in_transaction_session_timeout = '5min'", READER)
        _database(admin, database, owner)
        _database(admin, SERVER, SERVER)
        admin.execute("REVOKE ALL ON DATABASE postgres, template1 FROM PUBLIC")
        _run(admin, "GRANT CONNECT ON DATABASE {} TO {}", database, READER)
    with _as_superuser(url, database, admin_password, timeout) as admin, admin.transaction():
        _confine_reader(admin, owner)


def _confine_reader(admin: psycopg.Connection, owner: str) -> None:
    _run(admin, "REVOKE CREATE ON SCHEMA public FROM PUBLIC, {}", READER)
    _run(admin, "REVOKE ALL ON ALL TABLES IN SCHEMA public FROM PUBLIC, {}", READER)
    views = admin.execute("SELECT viewname FROM pg_views WHERE schemaname = 'public'").fetchall()
    for (view,) in views:
        _run(admin, "GRANT SELECT ON public.{} TO {}", view, READER)
    admin.execute(SQL(VIEWS_FOR_READER).format(reader=Identifier(READER)))
    for (function,) in admin.execute(OWNERS_FUNCTIONS).fetchall():
        _run(admin, f"REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC")
        _run(admin, f"GRANT EXECUTE ON FUNCTION {function} TO {{}}", owner)


def _role(admin: psycopg.Connection, name: str, password: str) -> None:
    if not admin.execute("SELECT FROM pg_roles WHERE rolname = %s", [name]).rowcount:
        _run(admin, "CREATE ROLE {}", name)
    # Hashed here, since PostgreSQL logs a statement that fails.
    hashed = admin.pgconn.encrypt_password(password.encode(), name.encode(), b"scram-sha-256")
    statement = SQL("ALTER ROLE {} LOGIN NOSUPERUSER NOCREATEDB NOCREATEROLE PASSWORD {}")
    admin.execute(statement.format(Identifier(name), Literal(hashed.decode())))


def _database(admin: psycopg.Connection, name: str, owner: str) -> None:
    if not admin.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
        _run(admin, "CREATE DATABASE {} OWNER {}", name, owner)
    _run(admin, "REVOKE ALL ON DATABASE {} FROM PUBLIC", name)


def _run(admin: psycopg.Connection, statement: str, *names: str) -> None:
    admin.execute(SQL(statement).format(*map(Identifier, names)))


@contextmanager
def _as_superuser(
    url: URL, database: str, password: str, timeout: float
) -> Iterator[psycopg.Connection]:
    own = url.set("postgresql", SUPERUSER, password, database=database)
    try:
        with psycopg.connect(
            own.render_as_string(hide_password=False),
            autocommit=True,
            connect_timeout=max(2, round(timeout)),
        ) as connection:
            yield connection
    except psycopg.OperationalError as error:
        raise UnavailableError(
            f"PostgreSQL cannot be set up ({str(error).splitlines()[0]}). "
            "Check that it is running, and that ADMIN_DB_PASSWORD is right."
        ) from None
    except psycopg.Error as error:
        raise PetriError(
            f"PostgreSQL refused the set-up ({str(error).splitlines()[0]}). "
            f"Check that `{SUPERUSER}` is a superuser there."
        ) from None
