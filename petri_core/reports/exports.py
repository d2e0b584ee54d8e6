"""Writes answers, labels or the review queue to a file, never over one that is there."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import text

from petri_core.errors import PetriError
from petri_core.intake.catalogue import take_in
from petri_core.lab import Lab
from petri_core.reports import results, review
from petri_core.reports.spreadsheet import to_csv, to_xlsx
from petri_core.storage.tables import Upload
from petri_core.text import counted

# It reads back as a label sheet.
LABEL_COLUMNS = {"file": 44, "label": 22, "plate_id": 16, "split": 12, "source": 30, "sha256": 12}
LABELS = """SELECT object_key, label, plate_id, split, label_source, sha256 FROM photo_status
WHERE label IS NOT NULL AND object_key NOT LIKE 'outlines/%' ORDER BY object_key"""


def export_table(lab: Lab, what: Literal["predictions", "labels"], out: Path) -> str:
    suffix = _suffix(out, ".xlsx", ".csv")
    take_in(lab)
    rows: Sequence[Sequence[Any]]
    if what == "labels":
        with lab.db.reading() as session:
            columns, rows = LABEL_COLUMNS, session.execute(text(LABELS)).all()
    else:
        columns, rows = results.COLUMNS, results.answer_rows(lab, Upload.latest.is_(True))
    data = to_csv(list(columns), rows) if suffix == ".csv" else to_xlsx(what, columns, rows)
    rest = " Photos with no answer yet are left out; see `petri status`." * (what != "labels")
    return f"Wrote {counted(len(rows), 'row')} to {_write_new(out, data)}.{rest}"


def export_review(lab: Lab, out: Path, limit: int) -> str:
    suffix = _suffix(out, ".xlsx", ".json")
    items = review.review_items(lab, limit)
    plates = counted(len(items), "plate")
    if suffix == ".xlsx":
        out = _write_new(out, review.review_sheet(lab, items))
        return f"Wrote {plates} to {out}. Fill in `label`, then run: petri add labelled {out}"
    out = _write_new(out, review.label_studio_tasks(lab, items))
    form = _write_new(out.with_suffix(".xml"), review.label_studio_form(lab).encode())
    return (
        f"Wrote {plates} to {out}. In Label Studio, use {form} as the labelling interface and "
        "import the tasks. Afterwards export as JSON, and add that with `petri add labelled`."
    )


def _suffix(out: Path, *allowed: str) -> str:
    if out.suffix.lower() not in allowed:
        raise PetriError(f"--out must end in {' or '.join(allowed)}.")
    return out.suffix.lower()


def _write_new(path: Path, data: bytes) -> Path:
    """Someone may have begun to fill in the file that is there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    names = (path if n == 1 else path.with_stem(f"{path.stem}-{n}") for n in count(1))
    free = next(name for name in names if not name.exists())
    free.write_bytes(data)
    return free
