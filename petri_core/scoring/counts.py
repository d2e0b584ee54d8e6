"""Counts the colonies of what is waiting under unlabelled/, new photos first."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from sqlalchemy import or_, select, update

from petri_core.intake.originals import MissingPhotoError, original_of
from petri_core.lab import Lab
from petri_core.progress import Progress
from petri_core.promotion.registry import champion_model
from petri_core.promotion.store import load_bundle
from petri_core.scoring.answers import made_unsure
from petri_core.scoring.batch import SCORABLE
from petri_core.scoring.log import next_id
from petri_core.storage.database import chunks
from petri_core.storage.tables import IN_BUCKET, Champion, ColonyCount, Model, Upload, now

log = logging.getLogger(__name__)

BATCH = 32
UNCOUNTED = Upload.count_id.is_(None) & IN_BUCKET
_DUE = (*SCORABLE, or_(UNCOUNTED, Upload.recount))


@dataclass
class Counting:
    version: str = ""
    counted: int = 0
    too_many: int = 0
    need_review: int = 0
    stranded: list[str] = field(default_factory=list)
    """Plates that keep a withdrawn model's count, since their photos are gone."""


def queue_all_counts(lab: Lab) -> None:
    with lab.db.writing() as session:
        counted = update(Upload).where(IN_BUCKET, Upload.count_id.is_not(None))
        session.execute(counted.values(recount=True))


def count_due(lab: Lab) -> Counting:
    """Starts over whenever the champion changes, so that no count comes from a former one."""
    counting = Counting()
    while not _count_with(lab, champion_model(lab, "count"), counting):
        log.info("The champion has changed; going on with the new one.")
    return counting


def _count_with(lab: Lab, model: Model, counting: Counting) -> bool:
    """Returns whether `model` stayed the champion to the end."""
    counting.version = model.version
    # Without the setting, all that is left to do is to put right what a withdrawn model counted.
    wanted = _DUE if lab.settings.count_colonies else (*SCORABLE, Upload.recount)
    with lab.db.reading() as session:
        due = select(Upload).where(*wanted).order_by(Upload.count_id.is_not(None), Upload.id)
        queue = session.scalars(due).all()
    if not queue:
        return True
    count = _counting(lab, model)
    progress = Progress(log, "Counted", len(queue), "photo")
    for batch in chunks(queue, BATCH):
        counts = dict(zip((upload.id for upload in batch), count(batch), strict=True))
        if not _record(lab, model, counts, counting):
            return False
        progress.advance(len(batch))
    return True


def _counting(lab: Lab, model: Model) -> Callable[[Sequence[Upload]], list[ColonyCount | None]]:
    from petri_core.counting.overlay import overlay, to_jpeg
    from petri_core.scoring.counter import PlateCounter, plate_by_plate

    counter = PlateCounter(load_bundle(lab, model))

    def count(upload: Upload) -> ColonyCount | None:
        sha256 = upload.sha256 or ""
        try:
            counted = counter.count(original_of(lab, sha256))
        except MissingPhotoError:
            return None
        row = ColonyCount(colonies=counted.count.colonies, review_reason=counted.review_reason)
        if counted.review_reason:
            day = upload.first_seen_at.astimezone(lab.settings.zone()).date()
            stem = PurePosixPath(upload.key).stem[:40]
            row.overlay = f"reports/counts/{day}/{stem}-{sha256[:8]}-{model.version}.jpg"
            lab.bucket.write(row.overlay, to_jpeg(overlay(counted.shot, counted.count)))
        return row

    return lambda uploads: plate_by_plate(count, uploads)


def _record(
    lab: Lab, model: Model, counts: dict[int, ColonyCount | None], counting: Counting
) -> bool:
    with lab.db.writing() as session:
        if session.get_one(Champion, "count").version != model.version:
            return False
        still_due = select(Upload).where(Upload.id.in_(counts), *_DUE).order_by(Upload.id)
        first = next_id(session, ColonyCount.id)
        for number, upload in enumerate(session.scalars(still_due).all(), first):
            upload.recount = False
            last = session.get(ColonyCount, upload.count_id) if upload.count_id else None
            if row := counts[upload.id]:
                row.version, row.counted_at = model.version, now()
                counting.counted += 1
                counting.too_many += row.colonies is None
                counting.need_review += row.review_reason is not None
            elif last and session.get_one(Model, last.version).withdrawn:
                row = ColonyCount(
                    colonies=last.colonies,
                    review_reason=made_unsure(last.review_reason),
                    version=last.version,
                    counted_at=last.counted_at,
                )
                counting.stranded.append(upload.plate_id or upload.key)
            else:
                continue
            row.id = upload.count_id = number
            row.upload_id = upload.id
            session.add(row)
    return True
