"""Records in the table of uploads what was read from the bucket, and what has gone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from petri_core.intake.keys import kind_of, original
from petri_core.intake.plates import id_from_name
from petri_core.intake.routine import are_new_ids, are_routine
from petri_core.intake.sheets import Row
from petri_core.storage.bucket import Entry
from petri_core.storage.database import chunks, note
from petri_core.storage.tables import Photo, SheetRow, Upload


@dataclass
class File:
    entry: Entry
    sha256: str | None = None
    unreadable: str | None = None
    size: tuple[int, int] | None = None
    copied: bool = False
    rows: list[Row] | None = None
    outline: dict[str, Any] | None = None


def mark_changed(session: Session) -> None:
    """Labels and plates have to be worked out again. It outlives a run that is killed."""
    note(session, "catalogue")


def printable(key: str) -> str:
    """A folder can hold names that are not text, which no database takes."""
    return key.encode(errors="backslashreplace").decode()


def record_removals(session: Session, keys: Sequence[str]) -> None:
    hashes = {}
    for some in chunks(keys):
        for upload in session.scalars(select(Upload).where(Upload.latest, Upload.key.in_(some))):
            upload.removed, hashes[upload.key] = True, upload.sha256
            if upload.kind == "marks":  # empty files all have one hash, so it goes by the key
                earlier = (Upload.key == upload.key, ~Upload.latest)
                session.execute(update(Upload).where(*earlier).values(removed=True))
            elif upload.area != "unlabelled" and upload.sha256:
                # Deleting a photo also ends the claims that it made under keys since reused.
                same = (Upload.sha256 == upload.sha256, Upload.area == upload.area, ~Upload.latest)
                session.execute(update(Upload).where(*same).values(removed=True))
    if not are_routine(session, hashes):
        mark_changed(session)


def record_files(
    session: Session, files: Sequence[File], seen_at: datetime, id_pattern: str
) -> None:
    keys = [printable(file.entry.key) for file in files]
    found = session.scalars(select(Upload).where(Upload.latest, Upload.key.in_(keys)))
    uploads = {upload.key: upload for upload in found}
    hashes = [file.sha256 for file in files]
    photos = {p.sha256: p for p in session.scalars(select(Photo).where(Photo.sha256.in_(hashes)))}
    plate_ids = {key: id_from_name(key, id_pattern) for key in keys}
    routine = (
        not photos
        and len(set(hashes)) == len(hashes)
        and are_routine(session, dict(zip(keys, hashes, strict=True)))
        and are_new_ids(session, list(filter(None, plate_ids.values())))
    )
    new = []
    for key, file in zip(keys, files, strict=True):
        upload = uploads.get(key)
        if upload and upload.sha256 != file.sha256:
            if (
                upload.removed and upload.kind == "sheet"
            ):  # this is another sheet, not a new version
                rows = update(SheetRow).where(SheetRow.sheet == key)
                session.execute(rows.values(in_sheet=False, withdrawn=upload.area != "unlabelled"))
            upload.latest, upload = False, None
        if upload is None:
            area, kind = key.split("/")[0], kind_of(key) if file.rows is None else "sheet"
            upload = Upload(
                key=key, area=area, kind=kind, sha256=file.sha256, first_seen_at=seen_at
            )
            upload.plate_id = plate_ids[key] if routine else None
            new.append(upload)
        upload.size, upload.stamp = file.entry.size, file.entry.stamp
        if upload.removed:  # its answers may come from models since withdrawn
            upload.rescore, upload.recount = bool(upload.prediction_id), bool(upload.count_id)
        if upload.removed and upload.kind == "marks":  # it is put back for the photo of today
            upload.outline, upload.first_seen_at = None, seen_at
        upload.removed, upload.unreadable = False, file.unreadable
        upload.outline = upload.outline or file.outline
        if file.sha256 and file.size:
            if file.sha256 not in photos:
                width, height = file.size
                photos[file.sha256] = Photo(
                    sha256=file.sha256,
                    width=width,
                    height=height,
                    first_seen_at=seen_at,
                    plate=file.sha256,
                )
            photos[file.sha256].copied = photos[file.sha256].copied or file.copied
    session.flush()  # a key's old upload steps back before its new one takes the place
    session.add_all([*new, *photos.values()])
    for file in files:
        if file.rows is not None:
            _record_rows(session, file, file.rows, seen_at)
    if not routine:
        mark_changed(session)


def _record_rows(session: Session, file: File, rows: Sequence[Row], seen_at: datetime) -> None:
    """Rows that the sheet already had keep their photo and their age."""
    key = file.entry.key
    earlier = defaultdict(list)
    standing = session.scalars(
        select(SheetRow).where(SheetRow.sheet == key, SheetRow.in_sheet)
    ).all()
    for old in standing:
        earlier[old.file, old.label, old.plate_id, old.sha256].append(old)
    # Adding a column of ids changes every row, though not which photos they mean.
    meant: dict[tuple[str, str | None], int | None] = {
        (old.file, old.label): old.upload_id for old in standing if old.label and not old.plate_id
    }
    # A copy of an old sheet under another name says nothing new.
    copies = select(Upload.key, func.min(Upload.first_seen_at)).where(Upload.sha256 == file.sha256)
    ages = session.execute(copies.group_by(Upload.key))
    stated_at = min([seen_at, *(at for other, at in ages if original(other) != original(key))])
    if standing:  # an edit is a change, even back to what another sheet once said
        stated_at = seen_at
    for row in rows:
        if same := earlier[row.file, row.label, row.plate_id, row.sha256]:
            same.pop(0).place = row.place
        else:
            photo = meant.get((row.file, row.label)) if row.plate_id else None
            session.add(SheetRow(sheet=key, stated_at=stated_at, upload_id=photo, **asdict(row)))
    for dropped in earlier.values():
        for old in dropped:
            if old.upload_id is None:
                session.delete(old)
            else:
                old.in_sheet = False
