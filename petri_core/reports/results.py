"""The day's answers as a sheet under reports/, for staff who have only a browser."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import aliased

from petri_core.lab import Lab
from petri_core.storage.database import note, noted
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
    zone = lab.settings.zone()
    with lab.db.reading() as session:
        written = noted(session, "results").get("up_to", 0)
        newest = session.scalar(select(func.max(Prediction.id))) or 0
        changed = select(Prediction.upload_id).where(Prediction.id > written)
        first = select(Prediction.scored_at).where(Prediction.event == "scored")
        moments = session.scalars(first.where(Prediction.upload_id.in_(changed)))
        days = sorted({moment.astimezone(zone).date() for moment in moments})
    if not days:
        return []
    from petri_core.reports.spreadsheet import to_xlsx

    keys = [f"reports/results/{day}.xlsx" for day in days]
    for key, day in zip(keys, days, strict=True):
        rows = answer_rows(lab, _first_scored_on(day, zone))
        lab.bucket.write(key, to_xlsx(str(day), COLUMNS, rows))
    with lab.db.writing() as session:
        note(session, "results", up_to=newest)
    return keys


def answer_rows(lab: Lab, which: ColumnElement[bool]) -> list[Sequence[Any]]:
    """The newest answer for each of those uploads, the ones that need review first."""
    zone = lab.settings.zone()
    answers = select(Upload, Prediction).join(Prediction, Prediction.id == Upload.prediction_id)
    with lab.db.reading() as session:
        found = session.execute(
            answers.where(which).order_by(Prediction.review_reason.is_(None), Upload.key)
        )
        return [
            (
                upload.key,
                upload.plate_id,
                answer.label,
                round(answer.confidence, 3),
                "yes" if answer.review_reason else "no",
                answer.review_reason,
                answer.confirmed_label,
                answer.version,
                answer.scored_at.astimezone(zone).replace(tzinfo=None, microsecond=0),
            )
            for upload, answer in found
        ]


def day_span(day: date, zone: ZoneInfo) -> tuple[datetime, datetime]:
    start, end = (datetime.combine(d, time(), zone) for d in (day, day + timedelta(1)))
    return start.astimezone(UTC), end.astimezone(UTC)


def _first_scored_on(day: date, zone: ZoneInfo) -> ColumnElement[bool]:
    start, end = day_span(day, zone)
    first = aliased(Prediction)
    scored = select(first.upload_id).where(first.event == "scored")
    return Upload.id.in_(scored.where(first.scored_at >= start, first.scored_at < end))
