"""Writes answers, counts, labels or the review queue to a file, never over one that is there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import text

from petri_core.errors import PetriError
from petri_core.intake.catalogue import take_in
from petri_core.lab import Lab
from petri_core.reports import counts, results, review
from petri_core.reports.spreadsheet import to_csv, to_xlsx
from petri_core.scoring.files import write_beside
from petri_core.storage.tables import Upload
from petri_core.text import counted

# It reads back as a label sheet.
LABEL_COLUMNS = {"file": 44, "label": 22, "plate_id": 16, "split": 12, "source": 30, "sha256": 12}
LABELS = """SELECT object_key, label, plate_id, split, label_source, sha256 FROM photo_status
WHERE label IS NOT NULL AND (object_key LIKE 'labelled/%' OR object_key LIKE 'unlabelled/%')
ORDER BY object_key"""
MOST_ROWS = 2**20 - 1  # Excel's, under a header


def export_table(lab: Lab, what: Literal["predictions", "labels", "counts"], out: Path) -> str:
    suffix = _suffix(out, ".xlsx", ".csv")
    take_in(lab)
    rows: Sequence[Sequence[Any]]
    if what == "labels":
        with lab.db.reading() as session:
            columns, rows = LABEL_COLUMNS, session.execute(text(LABELS)).all()
    elif what == "counts":
        columns, rows = counts.COLUMNS, counts.count_rows(lab, Upload.latest.is_(True))
    else:
        columns, rows = results.COLUMNS, results.answer_rows(lab, Upload.latest.is_(True))
    if suffix == ".xlsx" and len(rows) > MOST_ROWS:
        raise PetriError(
            f"There are {len(rows):,} rows, and a sheet holds {MOST_ROWS:,}. "
            "Give --out a name that ends in .csv."
        )
    data = to_csv(list(columns), rows) if suffix == ".csv" else to_xlsx(what, columns, rows)
    rest = " Photos with no answer yet are left out; see `petri status`." * (what != "labels")
    return f"Wrote {counted(len(rows), 'row')} to {write_beside(out, data)}.{rest}"


def export_review(lab: Lab, out: Path, limit: int) -> str:
    suffix = _suffix(out, ".xlsx", ".json")
    if not (items := review.review_items(lab, limit)):
        raise PetriError(review.NONE_WAITING)
    plates = counted(len(items), "plate")
    if suffix == ".xlsx":
        out = write_beside(out, review.review_sheet(lab, items))
        return f"Wrote {plates} to {out}. Fill in `label`, then run: petri add labelled {out}"
    out = write_beside(out, review.label_studio_tasks(lab, items))
    form = write_beside(out.with_suffix(".xml"), review.label_studio_form(lab).encode())
    return (
        f"Wrote {plates} to {out}. In Label Studio, use {form} as the labelling interface and "
        "import the tasks. Afterwards export as JSON, and add that with `petri add labelled`."
    )


def _suffix(out: Path, *allowed: str) -> str:
    if out.suffix.lower() not in allowed:
        raise PetriError(f"--out must end in {' or '.join(allowed)}.")
    return out.suffix.lower()
