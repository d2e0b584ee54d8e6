"""SQLite or PostgreSQL, with the same transactions and locks on both."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from sqlalchemy import URL, create_engine, func, inspect, select, text
from sqlalchemy.exc import DatabaseError, DBAPIError, OperationalError
from sqlalchemy.orm import Session

from petri_core.errors import PetriError, UnavailableError
from petri_core.storage.tables import VIEWS, Fact, Table, now

T = TypeVar("T")

HEAD = "0002"
MIGRATIONS = Path(__file__).with_name("migrations")
# SQLite writers queue behind one another; taking in a large archive is the longest wait.
SQLITE_WAIT_SECONDS = 600
# Both databases limit how many values one statement may carry.
CHUNK = 5000


class Database:
    def __init__(self, url: URL, *, timeout: float) -> None:
        self.address = url.set(query={}).render_as_string(hide_password=True)
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        options: dict[str, Any] = (
            {"timeout": SQLITE_WAIT_SECONDS}
            if self._file
            else {
                "connect_timeout": max(2, round(timeout)),
                "tcp_user_timeout": round(timeout * 1000),
                "keepalives_idle": 30,
            }
        )
        self.engine = create_engine(
            url, connect_args=options, pool_pre_ping=not self._file, hide_parameters=True
        )

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._explained(), Session(self.engine) as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """A transaction that no other writer overlaps, so ids are given in the order of commits."""
        with (
            self._explained(),
            Session(self.engine, expire_on_commit=False) as session,
            session.begin(),
        ):
            if self._file:
                session.execute(text("BEGIN IMMEDIATE"))
            else:
                session.execute(select(func.pg_advisory_xact_lock(_lock_number("writing"))))
            yield session

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Yields whether the lock was taken. It is free as soon as its holder dies."""
        with (self._file_lock if self._file else self._advisory_lock)(name, wait) as taken:
            yield taken

    @contextmanager
    def frozen_view(self) -> Iterator[Session]:
        """Every query sees the database as the first one did. Writers go on."""
        with self.reading() as session:
            if self._file:
                session.execute(text("BEGIN"))
            else:
                session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
            yield session

    def migrate(self) -> None:
        if self._revision() == HEAD:
            return
        with self.lock("migrate"):
            if self._file:
                with self.reading() as session:
                    session.execute(text("PRAGMA journal_mode=WAL"))
            with self.writing() as session:
                self.upgrade(session)

    def upgrade(self, session: Session, revision: str = "head") -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config(attributes={"connection": session.connection()})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            command.upgrade(config, revision)
        except CommandError:
            raise PetriError(
                f"The database {self.address} was written by a newer petri. "
                "Upgrade petri on this host."
            ) from None

    def rebuild(self, session: Session, revision: str) -> None:
        """Drops petri's views and tables, and makes them anew as they were at `revision`."""
        for view in VIEWS:
            session.execute(text(f"DROP VIEW {view}"))
        Table.metadata.drop_all(session.connection())
        session.execute(text("DROP TABLE petri_revision"))
        self.upgrade(session, revision)

    def _revision(self) -> str | None:
        with self.reading() as session:
            if not inspect(session.connection()).has_table("petri_revision"):
                return None
            return session.scalar(text("SELECT version_num FROM petri_revision"))  # type: ignore[no-any-return]

    @contextmanager
    def _file_lock(self, name: str, wait: bool) -> Iterator[bool]:
        lock = FileLock(Path(f"{self._file}-locks", name))
        with suppress(Timeout):
            lock.acquire(blocking=wait)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    @contextmanager
    def _advisory_lock(self, name: str, wait: bool) -> Iterator[bool]:
        take = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
        with self._explained():
            connection = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        try:
            with self._explained():
                taken = connection.scalar(select(take(_lock_number(name)))) is not False
            yield taken
        finally:
            # Unlocking answers only once the lock is free. Closing frees it too, but later.
            with suppress(DBAPIError):
                connection.execute(select(func.pg_advisory_unlock_all()))
            connection.invalidate()
            connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OperationalError as error:
            cause = str(error.orig).splitlines()[0]
            remedy = (
                "Check the free space and the permissions there."
                if self._file
                else "Check that PostgreSQL is running and that PETRI_DATABASE_URL is right."
            )
            raise UnavailableError(
                f"The database {self.address} cannot be used ({cause}). {remedy}"
            ) from None
        except DatabaseError as error:
            if not self._file or type(error) is not DatabaseError:
                raise
            raise PetriError(
                f"{self._file} is damaged ({error.orig}). Move it away, and use `petri restore`."
            ) from None


def _lock_number(name: str) -> int:
    return zlib.crc32(f"petri {name}".encode())


def chunks(items: Sequence[T], size: int = CHUNK) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def note(session: Session, name: str, **value: Any) -> None:
    session.merge(Fact(name=name, value=value, noted_at=now()))


def noted(session: Session, name: str) -> dict[str, Any]:
    fact = session.get(Fact, name)
    return fact.value if fact else {}
