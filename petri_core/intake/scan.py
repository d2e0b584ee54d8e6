"""Brings the table of uploads in line with the bucket, reading only files that have changed."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from petri_core.errors import UnreadableError
from petri_core.fingerprint import sha256
from petri_core.intake.keys import AREAS, copy_key, is_litter, kind_of, original
from petri_core.intake.limits import check_file
from petri_core.intake.microbia import is_segment_list, read_segments
from petri_core.intake.sheets import Row, read_sheet, segment_rows
from petri_core.lab import Lab
from petri_core.progress import Progress, in_threads
from petri_core.storage.bucket import Bucket, Entry, MissingObjectError
from petri_core.storage.database import chunks, note
from petri_core.storage.marker import check_marker
from petri_core.storage.tables import IN_BUCKET, Photo, SheetRow, Upload, now

log = logging.getLogger(__name__)

BATCH = 256


@dataclass
class _File:
    entry: Entry
    sha256: str | None = None
    unreadable: str | None = None
    size: tuple[int, int] | None = None
    copied: bool = False
    rows: list[Row] | None = None
    outline: dict[str, Any] | None = None


def scan(lab: Lab) -> tuple[int, int]:
    """Returns how many files were read, and how many have gone."""
    check_marker(lab)
    listed = {
        _printable(entry.key): entry
        for area in AREAS
        for entry in lab.bucket.entries(area)
        if not is_litter(entry.key)
    }
    with lab.db.reading() as session:
        present = select(Upload.key, Upload.size, Upload.stamp).where(IN_BUCKET)
        known = {key: (size, stamp) for key, size, stamp in session.execute(present)}
    changed = [
        entry for key, entry in listed.items() if known.get(key) != (entry.size, entry.stamp)
    ]
    gone = [key for key in known if key not in listed]
    started = now()
    if gone:
        with lab.db.writing() as session:
            _record_removals(session, gone)
    progress = Progress(log, "Read", len(changed), "file")
    for batch in chunks(changed, BATCH):
        files = [file for file in in_threads(partial(_read, lab.bucket), batch) if file]
        with lab.db.writing() as session:
            _record(session, files, started)
        progress.advance(len(batch))
    return len(changed), len(gone)


def mark_changed(session: Session) -> None:
    """Labels and plates have to be worked out again. It outlives a run that is killed."""
    note(session, "catalogue")


def _printable(key: str) -> str:
    """A folder can hold names that are not text, which no database takes."""
    return key.encode(errors="backslashreplace").decode()


def _read(bucket: Bucket, entry: Entry) -> _File | None:
    from petri_core.intake.decode import decode
    from petri_core.intake.labelme import read_outline

    file = _File(entry)
    try:
        if _printable(entry.key) != entry.key:
            raise UnreadableError("Its name is not UTF-8 text. Rename it.")
        check_file(entry.key, entry.size)
        try:
            data = bucket.read(entry.key)
        except PermissionError:
            raise UnreadableError("petri may not read it. Change its permissions.") from None
        file.sha256 = sha256(data)
        match kind_of(entry.key):
            case "sheet":
                file.rows = read_sheet(entry.key, data)
            case "outline":
                outline = read_outline(data)
                points = outline.dish and outline.dish.outline.tolist()
                file.outline = asdict(outline) | {"dish": points}
            case "marks":
                _read_marks(bucket, file, data)
            case _:
                photo = decode(data, shorter_side=1)
                file.size = photo.width, photo.height
                if not entry.key.startswith("unlabelled/"):
                    bucket.write(copy_key(file.sha256), data)
                    file.copied = True
    except UnreadableError as error:
        file.unreadable = str(error)
    except MissingObjectError:
        return None  # deleted since the listing
    return file


def _read_marks(bucket: Bucket, file: _File, data: bytes) -> None:
    """Marks are many, so they stay out of the database. Our copy outlives an edit of the file."""
    from petri_core.intake.labelme import read_json
    from petri_core.intake.marks import read_marks, read_yolo

    if file.entry.key.lower().endswith(".txt"):
        marks = read_yolo(data)
    elif is_segment_list(parsed := read_json(data)):
        file.rows = segment_rows(read_segments(parsed))
        return
    else:
        marks = read_marks(parsed)
    file.outline = marks.summary() | {"marks": None}
    if marks.boxes is not None:
        file.outline["marks"] = sha256(stored := marks.stored())
        bucket.write(copy_key(sha256(stored)), stored)


def _record_removals(session: Session, keys: Sequence[str]) -> None:
    for some in chunks(keys):
        for upload in session.scalars(select(Upload).where(Upload.latest, Upload.key.in_(some))):
            upload.removed = True
            if upload.kind == "marks":  # empty files all have one hash, so it goes by the key
                earlier = (Upload.key == upload.key, ~Upload.latest)
                session.execute(update(Upload).where(*earlier).values(removed=True))
            elif upload.area != "unlabelled" and upload.sha256:
                # Deleting a photo also ends the claims that it made under keys since reused.
                same = (Upload.sha256 == upload.sha256, Upload.area == upload.area, ~Upload.latest)
                session.execute(update(Upload).where(*same).values(removed=True))
    mark_changed(session)


def _record(session: Session, files: Sequence[_File], seen_at: datetime) -> None:
    keys = [_printable(file.entry.key) for file in files]
    found = session.scalars(select(Upload).where(Upload.latest, Upload.key.in_(keys)))
    uploads = {upload.key: upload for upload in found}
    hashes = [file.sha256 for file in files]
    photos = {p.sha256: p for p in session.scalars(select(Photo).where(Photo.sha256.in_(hashes)))}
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
            new.append(upload)
        upload.size, upload.stamp = file.entry.size, file.entry.stamp
        if upload.removed:  # its answers may come from models since withdrawn
            upload.rescore, upload.recount = bool(upload.prediction_id), bool(upload.count_id)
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
    mark_changed(session)


def _record_rows(session: Session, file: _File, rows: Sequence[Row], seen_at: datetime) -> None:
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
