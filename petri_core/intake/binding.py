"""Binds sheet rows and outlines to the photo that each first matches."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import isclose
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from petri_core.intake.keys import original
from petri_core.intake.matching import PhotoIndex
from petri_core.storage.tables import Companion, Photo, SheetRow, Upload
from petri_core.text import counted, listed

ROWS_NAMED = 10


def bind(session: Session, uploads: Collection[Upload], rows: Sequence[SheetRow]) -> dict[int, str]:
    """Returns what could not be bound, as a problem for each upload concerned."""
    present = {u.key: u for u in uploads if u.latest and not u.removed}
    photos = [upload for upload in present.values() if upload.kind == "photo"]
    companions = defaultdict(set)
    for companion in session.scalars(select(Companion)):
        companions[companion.sheet].add(companion.photo)

    loose = defaultdict(list)
    unbound = [row for row in rows if row.upload_id is None and row.sheet in present]
    index = PhotoIndex(u for u in photos if u.area != "outlines") if unbound else PhotoIndex([])
    copied = set(session.scalars(select(Photo.sha256).where(Photo.copied))) if unbound else set()
    by_hash = defaultdict(list)
    for upload in uploads if unbound else ():
        gone = upload.removed or not upload.latest
        if (
            upload.kind == "photo"
            and upload.area != "outlines"
            and (not gone or upload.sha256 in copied)
        ):
            by_hash[upload.sha256].append(upload)
    for row in unbound:
        found = index.find(row.sheet, row.file, companions[row.sheet])
        if row.sha256 in by_hash:  # its name may have gone to another photo since
            same = by_hash[row.sha256]
            found = [upload for upload in same if upload.key == row.file] or same
        elif row.sha256:
            found = [upload for upload in found if upload.sha256 == row.sha256]
        if why := _mismatch(found):
            if row.label or row.plate_id:
                loose[row.sheet].append(f"{row.place} ({row.file}) {why}")
        else:
            row.upload_id = found[0].id
    problems = {
        present[sheet].id: f"{counted(len(whys), 'row')} not applied: {listed(whys, ROWS_NAMED)}."
        for sheet, whys in loose.items()
    }

    outlined = [upload for upload in photos if upload.area == "outlines"]
    index = PhotoIndex(outlined)
    for upload in present.values():
        if upload.outline and "photo" not in upload.outline:
            found = _outlined_photo(index, upload.key, upload.outline, companions[upload.key])
            if why := _mismatch(found):
                problems[upload.id] = f"The outline {why}. Put it beside its photo."
            elif why := _misfit(upload.outline["size"], session.get_one(Photo, found[0].sha256)):
                problems[upload.id] = why
            else:
                upload.outline = upload.outline | {"photo": found[0].sha256}
    return problems


def _outlined_photo(
    index: PhotoIndex, key: str, outline: dict[str, Any], companions: Collection[str]
) -> list[Upload]:
    # Renaming a pair of files leaves the old name inside the outline, so its own name goes first.
    names = PurePosixPath(original(key)).stem, PureWindowsPath(outline["image_path"]).name
    return next(filter(None, (index.find(key, name, companions) for name in names)), [])


def _misfit(drawn_on: Sequence[int] | None, photo: Photo) -> str | None:
    """An outline fits a resized copy of its photo, but not a turned or cropped one."""
    if drawn_on and not isclose(
        drawn_on[0] / drawn_on[1], photo.width / photo.height, rel_tol=0.01
    ):
        return (
            f"It was drawn on a picture of {drawn_on[0]} × {drawn_on[1]} pixels, but the upright "
            f"photo has {photo.width} × {photo.height}. Draw it again on this photo."
        )
    return None


def _mismatch(found: Sequence[Upload]) -> str | None:
    if not found:
        return "matches no photo yet"
    if len({upload.sha256 for upload in found}) > 1:
        return f"could mean {listed([upload.key for upload in found], 3)}; give the whole path"
    if found[0].unreadable:
        return "names a photo that cannot be read"
    return None
