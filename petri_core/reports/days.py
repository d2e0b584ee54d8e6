"""Keeps a sheet a day under reports/ in step with a log."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Select, func, select
from sqlalchemy.orm import InstrumentedAttribute

from petri_core.lab import Lab
from petri_core.storage.database import note, noted


def rewrite_days(
    lab: Lab,
    name: str,
    ids: InstrumentedAttribute[int],
    changed_after: Callable[[int], Select[datetime]],
    columns: dict[str, int],
    rows_between: Callable[[datetime, datetime], Sequence[Sequence[Any]]],
) -> list[str]:
    """Returns the keys written. `changed_after` an id of the log gives a moment in each day."""
    zone = lab.settings.zone()
    with lab.db.reading() as session:
        written = noted(session, name).get("up_to", 0)
        newest = session.scalar(select(func.max(ids))) or 0
        days = {at.astimezone(zone).date() for at in session.scalars(changed_after(written))}
    if not days:
        return []
    from petri_core.reports.spreadsheet import to_xlsx

    keys = {day: f"reports/{name}/{day}.xlsx" for day in sorted(days)}
    for day, key in keys.items():
        start, end = (
            datetime.combine(d, time(), zone).astimezone(UTC) for d in (day, day + timedelta(1))
        )
        lab.bucket.write(key, to_xlsx(str(day), columns, rows_between(start, end)))
    with lab.db.writing() as session:
        note(session, name, up_to=newest)
    return list(keys.values())


def on_the_clock(moment: datetime, zone: ZoneInfo) -> datetime:
    """A cell of a sheet holds no zone."""
    return moment.astimezone(zone).replace(tzinfo=None, microsecond=0)
