"""Taking in: after it, the catalogue says what the bucket says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sqlalchemy import func, or_, select, update
from sqlalchemy.orm import Session

from petri_core.fingerprint import fingerprint
from petri_core.intake.keys import copy_key
from petri_core.intake.originals import MissingPhotoError, read_original, source_keys
from petri_core.intake.resolve import resolve
from petri_core.intake.scan import BATCH, scan
from petri_core.lab import Lab
from petri_core.progress import in_threads
from petri_core.scoring.log import log_amendments
from petri_core.storage.database import chunks, note, noted
from petri_core.storage.tables import IN_BUCKET, Photo, Tally, Upload

PROBLEMS_SHOWN = 50
# The settings that labels and plates are worked out by.
RULES = ("class_folder", "join_same_dishes", "plate_id_pattern", "plate_id_days")


@dataclass(frozen=True)
class Problems:
    count: int
    first: list[tuple[str, str]]
    """Key and problem. The view `photo_status` has them all."""


@dataclass(frozen=True)
class Intake:
    read: int
    removed: int
    problems: Problems


def take_in(lab: Lab) -> Intake:
    with lab.db.lock("intake"):
        read, removed = scan(lab)
        settings = lab.settings
        rules = fingerprint(*(getattr(settings, name) for name in RULES))
        with lab.db.writing() as session:
            if noted(session, "merge_classes").get("merges", {}) != settings.merge_classes:
                note(session, "merge_classes", merges=settings.merge_classes)
            if noted(session, "catalogue").get("settled_with") != rules:
                resolve(session, settings)
                log_amendments(session)
                note(session, "catalogue", settled_with=rules)
        _copy_labelled(lab)
    with lab.db.reading() as session:
        return Intake(read, removed, problems(session))


def problems(session: Session) -> Problems:
    held = select(Photo.sha256).where(Photo.label.is_(None), Photo.label_source.is_not(None))
    troubled = (
        IN_BUCKET | ((Upload.area == "unlabelled") & Upload.sha256.in_(held)),
        or_(Upload.unreadable.is_not(None), Upload.problem.is_not(None)),
    )
    if not (count := session.scalar(select(func.count()).where(*troubled))):
        return Problems(0, [])
    rows = select(Upload.key, func.coalesce(Upload.unreadable, Upload.problem, "")).where(*troubled)
    # One line about a sheet often explains many photos, so sheets come first.
    rows = rows.order_by(Upload.kind.desc(), Upload.id.desc()).limit(PROBLEMS_SHOWN)
    return Problems(count, [(key, problem) for key, problem in session.execute(rows)])


def _copy_labelled(lab: Lab) -> None:
    """Photos labelled where they lie, under unlabelled/, must outlive the clearing of it.

    That goes for those whose label is held, too.
    """
    with lab.db.reading() as session:
        uncopied = select(Photo.sha256).where(~Photo.copied)
        wanted = uncopied.where(Photo.label_source.is_not(None)).union(uncopied.join(Tally))
        hashes = session.scalars(wanted).all()
    copy_photos(lab, hashes)


def copy_photos(lab: Lab, hashes: Sequence[str]) -> set[str]:
    """Makes our own copy of each that is still there. Returns those that have one."""
    with lab.db.reading() as session:
        sources = source_keys(session, hashes)
    kept = {sha256 for sha256, keys in sources.items() if copy_key(sha256) in keys}
    for batch in chunks([source for source in sources.items() if source[0] not in kept], BATCH):
        copied = [sha256 for sha256 in in_threads(partial(_copy, lab), batch) if sha256]
        with lab.db.writing() as session:
            session.execute(update(Photo).where(Photo.sha256.in_(copied)).values(copied=True))
        kept.update(copied)
    return kept


def _copy(lab: Lab, source: tuple[str, Sequence[str]]) -> str | None:
    try:
        lab.bucket.write(copy_key(source[0]), read_original(lab.bucket, *source))
    except MissingPhotoError:
        return None
    return source[0]
