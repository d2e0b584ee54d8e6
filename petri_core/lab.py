"""One lab's settings, bucket and database: what every step works on."""

from dataclasses import dataclass

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from petri_core.errors import PetriError
from petri_core.intake.keys import AREAS
from petri_core.settings import Settings, home, load_settings
from petri_core.storage.bucket import Bucket, FolderBucket
from petri_core.storage.database import Database


@dataclass(frozen=True)
class Lab:
    settings: Settings
    bucket: Bucket
    db: Database


def open_lab() -> Lab:
    settings = load_settings()
    db = open_database(settings)
    return Lab(settings, open_bucket(settings), db)


def open_database(settings: Settings) -> Database:
    """Creates the tables on first use, and migrates them after an upgrade."""
    db = Database(database_url(settings), timeout=settings.service_timeout)
    db.migrate()
    return db


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(home() / "petri.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        url = None
    # With a bare @ in the password, its tail would be taken for the host and shown in errors.
    if url and url.get_backend_name() in ("postgresql", "postgres") and "@" not in (url.host or ""):
        return url.set(drivername="postgresql+psycopg")
    raise PetriError(
        "PETRI_DATABASE_URL must look like postgresql://user:password@host:5432/database. "
        "Write an @ in the password as %40."
    )


def open_bucket(settings: Settings) -> Bucket:
    """Creates it on first use."""
    if not settings.s3_endpoint:
        for area in AREAS:
            (home() / "bucket" / area).mkdir(parents=True, exist_ok=True)
        return FolderBucket(home() / "bucket")
    from petri_core.storage.s3 import S3Bucket

    bucket = S3Bucket(
        settings.s3_endpoint,
        settings.s3_bucket,
        access_key=settings.s3_access_key,
        secret_key=settings.s3_secret_key.get_secret_value(),
        timeout=settings.service_timeout,
    )
    bucket.create()
    return bucket
