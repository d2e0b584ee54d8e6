"""Brings the table of uploads in line with the bucket, reading only files that have changed."""

import logging
from dataclasses import asdict
from functools import partial

from sqlalchemy import select

from petri_core.errors import UnreadableError
from petri_core.fingerprint import sha256
from petri_core.intake.keys import AREAS, copy_key, is_litter, kind_of
from petri_core.intake.limits import check_file
from petri_core.intake.microbia import is_segment_list, read_segments
from petri_core.intake.sheets import read_sheet, segment_rows
from petri_core.intake.uploads import File, printable, record_files, record_removals
from petri_core.lab import Lab
from petri_core.progress import Progress, in_threads
from petri_core.storage.bucket import Bucket, Entry, MissingObjectError
from petri_core.storage.database import chunks, note, noted
from petri_core.storage.marker import check_marker
from petri_core.storage.tables import IN_BUCKET, Upload, now

log = logging.getLogger(__name__)

BATCH = 256


def scan(lab: Lab) -> tuple[int, int]:
    """Returns how many files were read, and how many have gone."""
    check_marker(lab)
    entries = [entry for area in AREAS for entry in lab.bucket.entries(area)]
    listing = sha256(
        printable("".join(f"{e.key}\0{e.size}\0{e.stamp}\0" for e in entries)).encode()
    )
    with lab.db.reading() as session:
        if noted(session, "listing").get("of") == listing:
            return 0, 0
    with lab.db.writing() as session:  # a run that is killed leaves the table between two listings
        note(session, "listing")
    listed = {printable(entry.key): entry for entry in entries if not is_litter(entry.key)}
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
            record_removals(session, gone)
    progress, missed = Progress(log, "Read", len(changed), "file"), 0
    for batch in chunks(changed, BATCH):
        files = [file for file in in_threads(partial(_read, lab.bucket), batch) if file]
        with lab.db.writing() as session:
            record_files(session, files, started, lab.settings.plate_id_pattern)
        missed += len(batch) - len(files)
        progress.advance(len(batch))
    if not missed:
        with lab.db.writing() as session:
            note(session, "listing", of=listing)
    return len(changed), len(gone)


def _read(bucket: Bucket, entry: Entry) -> File | None:
    from petri_core.intake.decode import decode
    from petri_core.intake.labelme import read_outline

    file = File(entry)
    try:
        if printable(entry.key) != entry.key:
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


def _read_marks(bucket: Bucket, file: File, data: bytes) -> None:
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
