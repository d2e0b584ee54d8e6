"""Tells the routine changes to the bucket from those after which labels must be worked out again.

Most runs see only new photos under unlabelled/, or old ones cleared. Those that share no bytes, id
or name with anything else change nothing about any other photo, so they cost what they are.
"""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath, PureWindowsPath

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from petri_core.intake.binding import ONE_UPLOAD
from petri_core.intake.keys import comparable, kind_of, original
from petri_core.storage.database import chunks, noted
from petri_core.storage.tables import SheetRow, Upload, now


def are_routine(session: Session, hashes: Mapping[str, str | None]) -> bool:
    """Whether these keys hold unlabelled photos that no sheet row may be waiting for."""
    if not noted(session, "catalogue"):  # everything is to be worked out anyway
        return False
    if not all(key.startswith("unlabelled/") and kind_of(key) == "photo" for key in hashes):
        return False
    unsettled = SheetRow.upload_id.is_(None) | (SheetRow.stated_at > now() - ONE_UPLOAD)
    rows = session.execute(
        select(SheetRow.file, SheetRow.sha256).where(SheetRow.in_sheet, unsettled)
    )
    awaited = {
        name for file, sha256 in rows for name in (comparable(PureWindowsPath(file).name), sha256)
    }
    paths = (PurePosixPath(comparable(name)) for key in hashes for name in (key, original(key)))
    names = {name for path in paths for name in (path.name, path.stem)}
    return awaited.isdisjoint([*names, *hashes.values()])


def are_new_ids(session: Session, plate_ids: Collection[str]) -> bool:
    """Whether no two are alike, and no upload has any. SQL knows the case of ASCII alone."""
    lowered = sorted({plate_id.lower() for plate_id in plate_ids})
    if len(lowered) < len(plate_ids) or not all(map(str.isascii, lowered)):
        return False
    return not any(
        session.scalar(select(Upload.id).where(func.lower(Upload.plate_id).in_(some)).limit(1))
        for some in chunks(lowered)
    )
