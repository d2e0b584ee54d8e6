"""The day's counts as a sheet under reports/, in which staff can write their own."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, select

from petri_core.lab import Lab
from petri_core.reports.days import on_the_clock, rewrite_days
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
    arrived = Upload.first_seen_at

    def changed_after(written: int) -> Select[datetime]:
        return select(arrived).join(ColonyCount).where(ColonyCount.id > written).distinct()

    def rows(start: datetime, end: datetime) -> list[Sequence[Any]]:
        return count_rows(lab, (arrived >= start) & (arrived < end))

    return rewrite_days(lab, "counts", ColonyCount.id, changed_after, COLUMNS, rows)


def count_rows(lab: Lab, which: ColumnElement[bool]) -> list[Sequence[Any]]:
    """The newest count of each of those uploads, the ones that need review first."""
    zone = lab.settings.zone()
    counts = (
        select(Upload.key, Upload.plate_id, Upload.sha256, ColonyCount.colonies)
        .add_columns(ColonyCount.review_reason, ColonyCount.overlay)
        .add_columns(ColonyCount.version, ColonyCount.counted_at)
        .add_columns(Tally.kind.label("tallied"), Tally.colonies.label("confirmed"))
        .join(ColonyCount, ColonyCount.id == Upload.count_id)
        .outerjoin(Tally, Tally.sha256 == Upload.sha256)
        .where(which)
        .order_by(ColonyCount.review_reason.is_(None), Upload.key)
    )
    with lab.db.reading() as session:
        return [
            (
                row.key,
                row.plate_id,
                _cell(row.colonies),
                "yes" if row.review_reason else "no",
                row.review_reason,
                None,
                _cell(row.confirmed) if row.tallied else None,
                row.overlay,
                row.version,
                on_the_clock(row.counted_at, zone),
                row.sha256,
            )
            for row in session.execute(counts)
        ]


def _cell(colonies: int | None) -> int | str:
    return TOO_MANY if colonies is None else colonies
