"""Binds sheet rows, outlines and marks to the photo that each first matches."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from math import isclose
from pathlib import PurePosixPath, PureWindowsPath
from posixpath import dirname
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from petri_core.intake.keys import original
from petri_core.intake.matching import PhotoIndex
from petri_core.storage.tables import Companion, Photo, SheetRow, Upload
from petri_core.text import counted, listed

LABEL_AREAS = ("labelled", "unlabelled")
# YOLO keeps labels/train/a.txt for images/train/a.jpg, and other tools do the like.
_LABELS_FOLDER = re.compile(r"/(labels?|annotations?)/(?!.*\b(labels?|annotations?)/)", re.I)
_PHOTO_FOLDERS = ("images/", "photos/", "img/", "")
ROWS_NAMED = 10
ONE_UPLOAD = timedelta(days=3)


def bind(session: Session, uploads: Collection[Upload], rows: Sequence[SheetRow]) -> dict[int, str]:
    """Returns what could not be bound, as a problem for each upload concerned."""
    present = {u.key: u for u in uploads if u.latest and not u.removed}
    companions = defaultdict(set)
    for companion in session.scalars(select(Companion)):
        companions[companion.sheet].add(companion.photo)
    labels, counts = (
        _RowBinder(session, uploads, rows, present, companions, areas)
        for areas in (LABEL_AREAS, ("colonies",))
    )
    loose = defaultdict(list)
    for row in rows:
        binder = counts if row.sheet.startswith("colonies/") else labels
        if row.in_sheet and row.sheet in present and (why := binder.bind(row)):
            loose[row.sheet].append(f"{row.place} ({row.file}) {why}")
    problems = {
        present[sheet].id: f"{counted(len(whys), 'row')} not applied: {listed(whys, ROWS_NAMED)}."
        for sheet, whys in loose.items()
    }
    for area in ("outlines", "colonies"):
        problems |= _bind_drawings(session, present, companions, area)
    return problems


class _RowBinder:
    def __init__(
        self,
        session: Session,
        uploads: Collection[Upload],
        rows: Sequence[SheetRow],
        present: Mapping[str, Upload],
        companions: Mapping[str, set[str]],
        areas: Collection[str],
    ) -> None:
        """Names are looked for in `areas`. A whole key or a hash may also lie in LABEL_AREAS."""
        self._session, self._rows, self._companions = session, rows, companions
        self._areas, allowed = areas, {*areas, *LABEL_AREAS}
        self._photos = {u.id: u for u in uploads if u.kind == "photo" and u.area in allowed}
        self._sheets = {u.key: u.sha256 for u in uploads if u.kind != "photo" and u.latest}
        self._present = present

    @cached_property
    def _index(self) -> PhotoIndex:
        own = (upload for upload in self._photos.values() if upload.area in self._areas)
        return PhotoIndex(upload for upload in own if upload is self._present.get(upload.key))

    @cached_property
    def _by_hash(self) -> dict[str | None, list[Upload]]:
        """The photos whose bytes are still to be had."""
        copied = set(self._session.scalars(select(Photo.sha256).where(Photo.copied)))
        by_hash = defaultdict(list)
        for upload in self._photos.values():
            if upload.sha256 in copied or upload is self._present.get(upload.key):
                by_hash[upload.sha256].append(upload)
        return by_hash

    @cached_property
    def _bound_before(self) -> dict[tuple[str | None, str, str], SheetRow]:
        """By the sheet's hash, and the row's place and file."""
        bound = (row for row in self._rows if row.upload_id and row.in_sheet)
        return {(self._sheets[row.sheet], row.place, row.file): row for row in bound}

    def bind(self, row: SheetRow) -> str | None:
        """Returns why it cannot be, if that matters."""
        if row.upload_id:
            self._reconsider(row, self._photos[row.upload_id])
            return None
        if not row.file:
            return "names no file"
        found = self._candidates(row)
        if why := _mismatch(found):
            return why if row.label or row.plate_id else None
        row.upload_id = found[0].id
        return None

    def _candidates(self, row: SheetRow) -> list[Upload]:
        if row.sha256:  # its name may have gone to another photo since
            same = self._by_hash.get(row.sha256, [])
            return [upload for upload in same if upload.key == row.file] or same
        found = self._index.find(row.sheet, row.file, self._companions[row.sheet])
        if not found and (named := self._present.get(row.file)) and named.id in self._photos:
            found = [named]
        # A sheet that was moved or copied means the same photos, unless it came with its own.
        earlier = self._bound_before.get((self._sheets[row.sheet], row.place, row.file))
        if earlier and earlier.upload_id in self._photos and not self._companions[row.sheet]:
            moved = dirname(earlier.sheet) != dirname(row.sheet)
            if not (moved and self._index.beside(row.sheet, row.file)):
                return [self._photos[earlier.upload_id]]
        return found

    def _reconsider(self, row: SheetRow, bound: Upload) -> None:
        """A folder's sheet may arrive before its photos, and meet a namesake in another folder."""
        folder = dirname(row.sheet)
        if "/" in folder and not row.sha256 and not bound.key.startswith(f"{folder}/"):
            own = self._index.beside(row.sheet, row.file)
            if not _mismatch(own) and own[0].first_seen_at - row.stated_at < ONE_UPLOAD:
                row.upload_id = own[0].id


def _bind_drawings(
    session: Session, present: Mapping[str, Upload], companions: Mapping[str, set[str]], area: str
) -> dict[int, str]:
    """Of the files that each speak of one photo: outlines, and colonies' marks."""
    problems = {}
    own = [upload for upload in present.values() if upload.area == area]
    loose = [(u, u.outline) for u in own if u.outline and "photo" not in u.outline]
    index = PhotoIndex(upload for upload in own if loose and upload.kind == "photo")
    for upload, drawing in loose:
        found = _drawn_photo(index, upload.key, drawing, companions[upload.key])
        if why := _mismatch(found):
            what = "outline" if area == "outlines" else "file"
            problems[upload.id] = f"The {what} {why}. Put it beside its photo."
        elif why := _misfit(drawing, session.get_one(Photo, found[0].sha256)):
            problems[upload.id] = why
        else:
            upload.outline = drawing | {"photo": found[0].sha256}
    return problems


def _drawn_photo(
    index: PhotoIndex, key: str, drawing: dict[str, Any], companions: Collection[str]
) -> list[Upload]:
    # Renaming a pair of files leaves the old name inside the drawing, so its own name goes first.
    stem, named = PurePosixPath(original(key)).stem, drawing["image_path"]
    names = list(filter(None, [PurePosixPath(key).stem, stem, PureWindowsPath(named).name]))
    if key.startswith("outlines/"):
        return next(filter(None, (index.find(key, name, companions) for name in names)), [])
    # Every set has a 1.jpg, so marks that come before their photo must not look any further.
    folders = [key, *(_LABELS_FOLDER.sub(f"/{folder}", key) for folder in _PHOTO_FOLDERS)]
    places = [(folder, name) for name in [*names, named or stem] for folder in folders]
    found = next(filter(None, (index.beside(*place) for place in places)), [])
    return [upload for upload in found if upload.key in companions] or found


def _misfit(drawing: dict[str, Any], photo: Photo) -> str | None:
    """A drawing that knows its picture's size fits a resized copy, but no turned or cropped one."""
    drawn_on, reach = drawing["size"], drawing.get("reach")
    has = f"the upright photo has {photo.width} × {photo.height}"
    if drawn_on and not isclose(
        drawn_on[0] / drawn_on[1], photo.width / photo.height, rel_tol=0.01
    ):
        return (
            f"It was drawn on a picture of {drawn_on[0]} × {drawn_on[1]} pixels, but {has}. "
            "Draw it again on this photo."
        )
    if reach and (reach[0] > photo.width or reach[1] > photo.height):
        return (
            f"Its boxes reach to {reach[0]:.0f} × {reach[1]:.0f} pixels, but {has}. "
            "Upload the photo at the size at which it was marked."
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
