"""Counts the colonies of what is waiting under unlabelled/."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from petri_core.intake.originals import MissingPhotoError, original_of
from petri_core.lab import Lab
from petri_core.promotion.store import load_bundle
from petri_core.scoring.backlog import Backlog, Recorder
from petri_core.scoring.log import next_id
from petri_core.scoring.reasons import made_unsure
from petri_core.settings import Settings
from petri_core.storage.tables import IN_BUCKET, TALLIED, ColonyCount, Model, Upload, now

UNCOUNTED = Upload.count_id.is_(None) & IN_BUCKET
TO_RECOUNT = IN_BUCKET & ColonyCount.review_reason.is_not(None) & ~TALLIED
"""Of uploads with their newest count: it is doubtful, and no person has given theirs."""


@dataclass
class Counting:
    version: str = ""
    counted: int = 0
    too_many: int = 0
    need_review: int = 0
    stranded: list[str] = field(default_factory=list)
    """Plates that keep a withdrawn model's count, since their photos are gone."""


def counts_backlog(settings: Settings) -> Backlog:
    """With counting switched off, what was counted before is still put right after a rollback."""
    due = UNCOUNTED | Upload.recount if settings.count_colonies else Upload.recount.is_(True)
    return Backlog("count", due, Upload.count_id, _Counter)


def queue_all_counts(lab: Lab) -> None:
    if lab.settings.count_colonies:
        with lab.db.writing() as session:
            counted = update(Upload).where(IN_BUCKET, Upload.count_id.is_not(None))
            session.execute(counted.values(recount=True))


def count_due(lab: Lab, since: int) -> Counting:
    """Sums up the log after the id `since`, which has the counts of other workers too."""
    model = counts_backlog(lab.settings).clear(lab)
    counting = Counting(model.version if model else "")
    entries = (
        select(ColonyCount.colonies, ColonyCount.review_reason, Model.withdrawn)
        .add_columns(func.coalesce(Upload.plate_id, Upload.key))
        .join(Model)
        .join(Upload, Upload.id == ColonyCount.upload_id)
        .where(ColonyCount.id > since, Upload.count_id == ColonyCount.id)
    )
    with lab.db.reading() as session:
        for colonies, reason, withdrawn, plate in session.execute(entries):
            if withdrawn:
                counting.stranded.append(plate)
                continue
            counting.counted += 1
            counting.too_many += colonies is None
            counting.need_review += reason is not None
    return counting


class _Counter:
    def __init__(self, lab: Lab, model: Model) -> None:
        from petri_core.scoring.counter import PlateCounter

        self._lab, self._version = lab, model.version
        self._counter = PlateCounter(load_bundle(lab, model))

    def __call__(self, uploads: Sequence[Upload]) -> Recorder:
        from petri_core.scoring.counter import plate_by_plate

        counts = plate_by_plate(self._count, uploads)
        return partial(_record, {u.id: row for u, row in zip(uploads, counts, strict=True)})

    def _count(self, upload: Upload) -> ColonyCount | None:
        from petri_core.counting.overlay import overlay
        from petri_core.reports.thumbnails import to_jpeg

        lab, sha256 = self._lab, upload.sha256 or ""
        try:
            counted = self._counter.count(original_of(lab, sha256))
        except MissingPhotoError:
            return None
        row = ColonyCount(colonies=counted.count.colonies, review_reason=counted.review_reason)
        row.version, row.counted_at = self._version, now()
        if counted.review_reason:
            day = upload.first_seen_at.astimezone(lab.settings.zone()).date()
            stem = PurePosixPath(upload.key).stem[:40]
            row.overlay = f"reports/counts/{day}/{stem}-{sha256[:8]}-{self._version}.jpg"
            lab.bucket.write(row.overlay, to_jpeg(overlay(counted.shot, counted.count)))
        return row


def _record(
    counts: dict[int, ColonyCount | None], session: Session, uploads: Sequence[Upload]
) -> None:
    for number, upload in enumerate(uploads, next_id(session, ColonyCount.id)):
        upload.recount = False
        if row := counts[upload.id] or _stranded(session, upload):
            row.id = upload.count_id = number
            row.upload_id = upload.id
            session.add(row)


def _stranded(session: Session, upload: Upload) -> ColonyCount | None:
    """Its last count again, marked for review, if the model that gave it has been withdrawn."""
    last = session.get(ColonyCount, upload.count_id) if upload.count_id else None
    if last is None or not session.get_one(Model, last.version).withdrawn:
        return None
    return ColonyCount(
        colonies=last.colonies,
        review_reason=made_unsure(last.review_reason),
        version=last.version,
        counted_at=last.counted_at,
    )
