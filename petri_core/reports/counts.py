"""The day's counts as a sheet under reports/, in which staff can write their own."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, func, select

from petri_core.lab import Lab
from petri_core.reports.results import day_span
from petri_core.storage.database import note, noted
from petri_core.storage.tables import ColonyCount, Tally, Upload

# It reads back as a sheet for colonies/. Only what staff write under `count` is taken for true.
COLUMNS = {
    "file": 44,
    "plate": 16,
    "counted": 10,
    "needs review": 14,
    "why": 20,
    "count": 10,
    "confirmed as": 14,
    "picture": 50,
    "model": 22,
    "counted at": 20,
    "sha256": 12,
}
TOO_MANY = "TNTC"


def write_counts(lab: Lab) -> list[str]:
    """Rewrites the sheet of each day on which a photo arrived whose count has changed."""
    zone = lab.settings.zone()
    with lab.db.reading() as session:
        written = noted(session, "counts").get("up_to", 0)
        newest = session.scalar(select(func.max(ColonyCount.id))) or 0
        changed = select(Upload.first_seen_at).join(ColonyCount).where(ColonyCount.id > written)
        days = sorted({at.astimezone(zone).date() for at in session.scalars(changed.distinct())})
    keys = [_write_day(lab, day) for day in days]
    if keys:
        with lab.db.writing() as session:
            note(session, "counts", up_to=newest)
    return keys


def _write_day(lab: Lab, day: date) -> str:
    from petri_core.reports.spreadsheet import to_xlsx

    start, end = day_span(day, lab.settings.zone())
    rows = count_rows(lab, (Upload.first_seen_at >= start) & (Upload.first_seen_at < end))
    lab.bucket.write(key := f"reports/counts/{day}.xlsx", to_xlsx(str(day), COLUMNS, rows))
    return key


def count_rows(lab: Lab, which: ColumnElement[bool]) -> list[Sequence[Any]]:
    """The newest count of each of those uploads, the ones that need review first."""
    zone = lab.settings.zone()
    counts = (
        select(Upload, ColonyCount, Tally)
        .join(ColonyCount, ColonyCount.id == Upload.count_id)
        .outerjoin(Tally, Tally.sha256 == Upload.sha256)
        .where(which)
        .order_by(ColonyCount.review_reason.is_(None), Upload.key)
    )
    with lab.db.reading() as session:
        return [
            (
                upload.key,
                upload.plate_id,
                _cell(count.colonies),
                "yes" if count.review_reason else "no",
                count.review_reason,
                None,
                tally and _cell(tally.colonies),
                count.overlay,
                count.version,
                count.counted_at.astimezone(zone).replace(tzinfo=None, microsecond=0),
                upload.sha256,
            )
            for upload, count, tally in session.execute(counts)
        ]


def _cell(colonies: int | None) -> int | str:
    return TOO_MANY if colonies is None else colonies
