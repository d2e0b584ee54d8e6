"""The day's answers as a sheet under reports/, for staff who have only a browser."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import aliased

from petri_core.lab import Lab
from petri_core.reports.days import on_the_clock, rewrite_days
from petri_core.storage.tables import Prediction, Upload

# No header here is one that a label sheet has, so a suggestion never becomes a label by itself.
COLUMNS = {
    "file": 44,
    "plate": 16,
    "suggestion": 22,
    "confidence": 12,
    "needs review": 14,
    "why": 20,
    "confirmed as": 22,
    "model": 22,
    "scored at": 20,
}


def write_results(lab: Lab) -> list[str]:
    """Rewrites the sheet of each day on which a photo was first scored whose answer has changed."""
    first = aliased(Prediction)

    def changed_after(written: int) -> Select[datetime]:
        changed = select(Prediction.upload_id).where(Prediction.id > written)
        return select(first.scored_at).where(first.event == "scored", first.upload_id.in_(changed))

    def rows(start: datetime, end: datetime) -> list[Sequence[Any]]:
        scored = select(first.upload_id).where(first.event == "scored")
        that_day = scored.where(first.scored_at >= start, first.scored_at < end)
        return answer_rows(lab, Upload.id.in_(that_day))

    return rewrite_days(lab, "results", Prediction.id, changed_after, COLUMNS, rows)


def answer_rows(lab: Lab, which: ColumnElement[bool]) -> list[Sequence[Any]]:
    """The newest answer for each of those uploads, the ones that need review first."""
    zone = lab.settings.zone()
    # Whole records, with each class's probability, would take gigabytes in a large export.
    answers = (
        select(Upload.key, Upload.plate_id, Prediction.label, Prediction.confidence)
        .add_columns(Prediction.review_reason, Prediction.confirmed_label)
        .add_columns(Prediction.version, Prediction.scored_at)
        .join(Prediction, Prediction.id == Upload.prediction_id)
        .where(which)
        .order_by(Prediction.review_reason.is_(None), Upload.key)
    )
    with lab.db.reading() as session:
        return [
            (
                row.key,
                row.plate_id,
                row.label,
                round(row.confidence, 3),
                "yes" if row.review_reason else "no",
                row.review_reason,
                row.confirmed_label,
                row.version,
                on_the_clock(row.scored_at, zone),
            )
            for row in session.execute(answers)
        ]
