"""Brings a backup into an empty lab, of either set-up, or puts back a bucket's lost files."""

import logging
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from sqlalchemy import JSON, DateTime, MetaData, Table, delete, func, insert, select
from sqlalchemy.orm import Session

from petri_core.errors import PetriError
from petri_core.fingerprint import sha256
from petri_core.intake.catalogue import RULES
from petri_core.intake.keys import AREAS
from petri_core.intake.scan import BATCH
from petri_core.lab import Lab
from petri_core.progress import Progress, in_threads
from petri_core.settings import home
from petri_core.storage.bucket import BROKEN_LINK, MissingObjectError
from petri_core.storage.database import HEAD, chunks, note, noted
from petri_core.storage.marker import MARKER, read_marker
from petri_core.storage.tables import Upload
from petri_core.text import listed
from petri_core.upkeep.archive import INDEX, Archive, DamagedBackupError, Index

log = logging.getLogger(__name__)

ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Restored:
    name: str
    files: int
    lost: list[str]
    """Keys whose copy in the backup is damaged."""
    settings_to_copy: Path | None = None
    """The backup's settings, where this host has a petri.toml of its own."""


def restore(lab: Lab, path: Path) -> Restored:
    """Overwrites no record and no upload. If it is killed, running it again finishes it."""
    archive, name = _find(path)
    index = archive.index(name)
    if index.revision > HEAD:
        raise PetriError(f"The backup {name} is from a newer petri. Upgrade petri first.")
    saved = archive.root / "backups" / name / "petri.toml"
    _check_rules(lab, saved)
    with lab.db.lock("tidy"), lab.db.lock("intake"):
        with lab.db.writing() as session:
            if session.scalar(select(Upload.id).limit(1)):
                raise PetriError(
                    f"The database {lab.db.address} is in use, and a restore overwrites nothing. "
                    "Restore into an empty one, or put back lost files with --files-only."
                )
            ours = noted(session, "bucket").get("id")
            if read_marker(lab) not in (None, ours, index.bucket_id):
                raise PetriError(
                    f"{lab.bucket.address} is another lab's. Restore into an empty one."
                )
            # Until the records arrive, a scheduled run must not take the files for new uploads.
            note(session, "bucket", id=ours, restoring=True)
        files, lost = _put_back(lab, archive, index, set(index.objects))
        with lab.db.writing() as session:
            if index.revision != HEAD:
                lab.db.rebuild(session, index.revision)
            _load_tables(session, archive, name, index)
            lab.db.upgrade(session)
    return Restored(name, files, lost, _adopt_settings(saved))


def restore_files(lab: Lab, path: Path) -> Restored:
    """For a sound database beside a damaged bucket. What staff deleted stays deleted."""
    archive, name = _find(path)
    index = archive.index(name)
    with lab.db.lock("tidy"), lab.db.lock("intake"):
        with lab.db.reading() as session:
            if noted(session, "bucket").get("id") != index.bucket_id:
                raise PetriError(f"The backup {name} is not of the lab in {lab.db.address}.")
            latest = session.execute(
                select(Upload.key, Upload.removed, Upload.sha256).where(Upload.latest),
                execution_options={"yield_per": ROWS_AT_ONCE},
            )
            outdated = {
                key
                for key, removed, digest in latest
                if key in index.objects and (removed or digest not in (None, index.objects[key][0]))
            }
        return Restored(name, *_put_back(lab, archive, index, index.objects.keys() - outdated))


def _find(path: Path) -> tuple[Archive, str]:
    """`path` is the backup folder, for its newest backup, or one backup inside it."""
    if (path / INDEX).exists():
        return Archive(path.resolve().parents[1]), path.resolve().name
    if names := Archive(path).names():
        return Archive(path), names[-1]
    raise PetriError(f"There is no finished backup in {path}. Give the folder of `petri backup`.")


def _put_back(lab: Lab, archive: Archive, index: Index, keys: set[str]) -> tuple[int, list[str]]:
    """One damaged file must not stand between a lab and all the rest."""
    lost = []

    def put_back(key: str) -> bool:
        digest = index.objects[key][0]
        with suppress(MissingObjectError):
            there = lab.bucket.read(key)
            if sha256(there) == digest or not key.startswith("system/"):
                return False
        try:
            lab.bucket.write(key, archive.file(digest))
        except DamagedBackupError:
            lost.append(key)
            return False
        return True

    # An upload that is there stays whatever it holds, so it need not be downloaded.
    uploads = (entry for area in AREAS for entry in lab.bucket.entries(area))
    keys.difference_update(entry.key for entry in uploads if entry.size != BROKEN_LINK)
    wanted, written = sorted(keys), 0
    progress = Progress(log, "Restored", len(wanted), "file")
    for batch in chunks(wanted, BATCH):
        written += sum(in_threads(put_back, batch))
        progress.advance(len(batch))
    lab.bucket.write(MARKER, index.bucket_id.encode())
    return written, sorted(lost)


def _load_tables(session: Session, archive: Archive, name: str, index: Index) -> None:
    """By the tables as the database has them, which for an old backup are not today's."""
    schema = MetaData()
    schema.reflect(session.connection(), only=list(index.tables))
    for table in reversed(schema.sorted_tables):
        session.execute(delete(table))
    for table in schema.sorted_tables:
        times = [column.name for column in table.columns if isinstance(column.type, DateTime)]
        for column in table.columns:
            if isinstance(column.type, JSON):
                column.type.none_as_null = True
        rows = archive.rows(name, table.name, index.tables[table.name])
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            for row in batch:
                row |= {time: datetime.fromisoformat(row[time]) for time in times if row[time]}
            session.execute(insert(table), batch)
        _continue_ids(session, table)


def _continue_ids(session: Session, table: Table) -> None:
    """PostgreSQL counts ids apart from the rows."""
    if session.get_bind().dialect.name == "postgresql" and "id" in table.columns:
        counter = func.pg_get_serial_sequence(table.name, "id")
        session.execute(select(func.setval(counter, func.max(table.c.id))))


def _check_rules(lab: Lab, saved: Path) -> None:
    """A petri.toml that is silent on them would have the next run drop plate ids and labels."""
    if not (saved.exists() and (home() / "petri.toml").exists()):
        return
    theirs, ours = tomllib.loads(saved.read_text()), lab.settings
    unset = {*RULES, "merge_classes"} - ours.model_fields_set
    if lost := sorted(
        name for name in unset & theirs.keys() if theirs[name] != getattr(ours, name)
    ):
        raise PetriError(
            f"The backup was made with {listed(lost)}, which this host does not set. Nothing was "
            f"changed. Copy the settings in {saved} into this host's petri.toml, and restore again."
        )


def _adopt_settings(saved: Path) -> Path | None:
    if not saved.exists() or not saved.stat().st_size:
        return None
    if (home() / "petri.toml").exists():
        return saved
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    (home() / "petri.toml").write_bytes(saved.read_bytes())
    return None
