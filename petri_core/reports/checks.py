"""What staff should look at among the labelled photos. All of it is suggestion; nothing changes."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select

from petri_core.errors import DamagedBundleError
from petri_core.fingerprint import fingerprint
from petri_core.intake.snapshot import Snapshot
from petri_core.lab import Lab
from petri_core.promotion.store import load_bundle
from petri_core.reports.account import Account, Check, Table
from petri_core.reports.file_names import file_names
from petri_core.review.joining import dishes
from petri_core.storage.database import note, noted
from petri_core.storage.tables import Model, Photo, Upload
from petri_core.text import counted, listed

KEY = "reports/checks.xlsx"
IN_ARTIFACT, IN_SHEET, SIDE_BY_SIDE = 8, 200, 4
ARTIFACT_SIDE, SHEET_SIDE = 96, 160
WRONG_LABELS, JOINED, POOR_PHOTOS = (
    "Likely wrong labels",
    "Photos joined as one dish",
    "Poor photos",
)


def add_checks(lab: Lab, account: Account, snapshot: Snapshot, models: Sequence[Model]) -> None:
    """Adds the first few of each kind to the account, and writes more of them to a sheet."""
    made = _wrong_labels(lab, snapshot, models), _joined(lab, snapshot), _poor_photos(lab, snapshot)
    checks = account.checks = [check for check in made if check.found]
    with lab.db.reading() as session:
        written = noted(session, "checks").get("of")
    state = fingerprint([check.rows for check in checks])
    if state != written:
        _write_sheet(lab, checks)
        with lab.db.writing() as session:
            note(session, "checks", of=state)
    if not checks:
        return
    from petri_core.reports.thumbnails import data_uri, thumbnails

    sizes = listed([f"{check.title.lower()} ({check.found:,})" for check in checks])
    account.notes.append(f"Worth a look, with pictures in {KEY}: {sizes}.")
    for check in checks:
        photos, cells = zip(*check.rows[:IN_ARTIFACT], strict=True)
        pictures = [data_uri(jpeg) for jpeg in thumbnails(lab, photos, ARTIFACT_SIDE)]
        account.tables.append(Table(check.title, check.header, list(cells), pictures=pictures))


def _wrong_labels(lab: Lab, snapshot: Snapshot, models: Sequence[Model]) -> Check:
    labels = {example.sha256: example.label for example in snapshot.examples}
    suspects: list[tuple[str, str, float]] = []
    for model in models:
        with suppress(DamagedBundleError):
            suspects = suspects or load_bundle(lab, model).manifest.training.get("suspects", [])
    corrected = select(Photo.sha256).where(Photo.label_source == "correction")
    with lab.db.reading() as session:
        settled = set(session.scalars(corrected))
    found = [suspect for suspect in suspects if suspect[0] not in settled]
    files = file_names(lab, [sha256 for sha256, *_ in found[:IN_SHEET]])
    rows = [
        ([sha256], [files[sha256], labels[sha256], suggestion, f"{chance:.0%}"])
        for sha256, suggestion, chance in found[:IN_SHEET]
    ]
    return Check(WRONG_LABELS, ["Photo", "Labelled", "Looks like", "How sure"], rows, len(found))


def _joined(lab: Lab, snapshot: Snapshot) -> Check:
    plates = defaultdict(list)
    for example in snapshot.examples:
        plates[example.plate].append(example.sha256)
    has_id = select(Upload.id).where(Upload.sha256 == Photo.sha256, Upload.plate_id != "").exists()
    with lab.db.reading() as session:
        named = set(session.scalars(select(Photo.sha256).where(Photo.label.is_not(None), has_id)))
    found = [photos for photos in plates.values() if photos[1:] and not named.issuperset(photos)]
    files = file_names(lab, [sha256 for photos in found[:IN_SHEET] for sha256 in photos])
    rows = [
        (
            photos[:SIDE_BY_SIDE],
            [counted(len(photos), "photo"), listed([files[p] for p in photos], SIDE_BY_SIDE)],
        )
        for photos in found[:IN_SHEET]
    ]
    return Check(JOINED, ["Plate", "Photos"], rows, len(found))


def _poor_photos(lab: Lab, snapshot: Snapshot) -> Check:
    flaws = dishes(lab).fill([example.sha256 for example in snapshot.examples])
    found = sorted(sha256 for sha256 in flaws if flaws[sha256])
    rows = [
        ([sha256], [file, listed(flaws[sha256]).replace("_", " ")])
        for sha256, file in file_names(lab, found[:IN_SHEET]).items()
    ]
    return Check(POOR_PHOTOS, ["Photo", "Flaw"], rows, len(found))


def _write_sheet(lab: Lab, checks: Sequence[Check]) -> None:
    if not checks:
        lab.bucket.delete(KEY)
        return
    from openpyxl import Workbook

    from petri_core.reports.spreadsheet import add_pictured_sheet, saved
    from petri_core.reports.thumbnails import thumbnails

    book = Workbook(write_only=True)
    for check in checks:
        photos, cells = zip(*check.rows, strict=True)
        columns = {name: 60 if name.startswith("Photo") else 20 for name in check.header}
        add_pictured_sheet(book, check.title, columns, cells, thumbnails(lab, photos, SHEET_SIDE))
    lab.bucket.write(KEY, saved(book))
