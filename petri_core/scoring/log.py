"""The log of answers, which other systems poll by id."""

import time
from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from petri_core.storage.tables import Photo, Prediction, Upload


def next_id(session: Session, ids: InstrumentedAttribute[int]) -> int:
    """Needs a writing transaction: writers take turns, so ids appear in rising order."""
    # Ids never fall behind the clock, so after a restore they pass any cursor that a reader holds.
    return max((session.scalar(select(func.max(ids))) or 0) + 1, time.time_ns() // 1000)


def append(session: Session, entries: Sequence[tuple[Upload, Prediction]]) -> None:
    for number, (upload, prediction) in enumerate(entries, next_id(session, Prediction.id)):
        prediction.id = upload.prediction_id = number
        prediction.upload_id, prediction.plate_id = upload.id, upload.plate_id
        prediction.status = "scored" if upload.latest and not upload.removed else "removed"
        session.add(prediction)


def amended(previous: Prediction, event: str, **changes: object) -> Prediction:
    """A new row that repeats `previous`, apart from `changes`."""
    kept = ("label", "confidence", "probabilities", "novelty", "review_reason", "version")
    values = {
        name: getattr(previous, name) for name in (*kept, "confirmed_label", "scored_at")
    } | changes
    return Prediction(event=event, previous_label=previous.label, **values)


def log_amendments(session: Session) -> None:
    """Tells readers when a scored photo gets another label from a person, or another plate id."""
    relabelled = Photo.label.is_distinct_from(Prediction.confirmed_label)
    changed = session.execute(
        select(Upload, Prediction, Photo.label)
        .join(Prediction, Prediction.id == Upload.prediction_id)
        .join(Photo, Photo.sha256 == Upload.sha256)
        .where(relabelled | Upload.plate_id.is_distinct_from(Prediction.plate_id))
        .order_by(Upload.id)
    )
    entries = []
    for upload, last, label in changed:
        event = "rescored" if label == last.confirmed_label else "confirmed"
        entries.append((upload, amended(last, event, confirmed_label=label)))
    append(session, entries)
