"""What staff should look at among the labelled photos. All of it is suggestion; nothing changes."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import select

from petri_core.errors import DamagedBundleError
from petri_core.fingerprint import fingerprint
from petri_core.intake.snapshot import Snapshot
from petri_core.lab import Lab
from petri_core.promotion.store import load_bundle
from petri_core.reports.account import Account, Table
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


@dataclass(frozen=True)
class Check:
    title: str
    header: list[str]
    rows: list[tuple[list[str], list[str]]]
    """The photos to show, and the cells."""


def find_checks(lab: Lab, snapshot: Snapshot, models: Sequence[Model]) -> list[Check]:
    """Those that found something."""
    keys = file_names(lab)
    with lab.db.reading() as session:
        named = set(session.scalars(select(Upload.sha256).where(Upload.plate_id != "")))
        settled = set(
            session.scalars(select(Photo.sha256).where(Photo.label_source == "correction"))
        )
    found = [
        _wrong_labels(lab, snapshot, models, keys, settled),
        _joined(snapshot, keys, named),
        _poor_photos(lab, snapshot, keys),
    ]
    return [check for check in found if check.rows]


def file_names(lab: Lab) -> dict[str, str]:
    """For each photo, the key that staff know it by."""
    uploads = select(Upload.sha256, Upload.key).order_by(Upload.removed.desc(), Upload.latest)
    with lab.db.reading() as session:
        return {sha256 or "": key for sha256, key in session.execute(uploads)}


def add_checks(lab: Lab, account: Account, snapshot: Snapshot, models: Sequence[Model]) -> None:
    """Adds the first few of each kind to the account, and writes more of them to a sheet."""
    checks = find_checks(lab, snapshot, models)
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

    sizes = listed([f"{check.title.lower()} ({len(check.rows):,})" for check in checks])
    account.notes.append(f"Worth a look, with pictures in {KEY}: {sizes}.")
    for check in checks:
        photos, cells = zip(*check.rows[:IN_ARTIFACT], strict=True)
        pictures = [data_uri(jpeg) for jpeg in thumbnails(lab, photos, ARTIFACT_SIDE)]
        account.tables.append(Table(check.title, check.header, list(cells), pictures=pictures))


def _wrong_labels(
    lab: Lab, snapshot: Snapshot, models: Sequence[Model], keys: dict[str, str], settled: set[str]
) -> Check:
    labels = {example.sha256: example.label for example in snapshot.examples}
    suspects: list[tuple[str, str, float]] = []
    for model in models:
        with suppress(DamagedBundleError):
            suspects = suspects or load_bundle(lab, model).manifest.training.get("suspects", [])
    rows = [
        ([sha256], [keys[sha256], labels[sha256], suggestion, f"{chance:.0%}"])
        for sha256, suggestion, chance in suspects
        if sha256 not in settled
    ]
    return Check(WRONG_LABELS, ["Photo", "Labelled", "Looks like", "How sure"], rows)


def _joined(snapshot: Snapshot, keys: dict[str, str], named: set[str | None]) -> Check:
    plates = defaultdict(list)
    for example in snapshot.examples:
        plates[example.plate].append(example.sha256)
    rows = [
        (
            photos[:SIDE_BY_SIDE],
            [counted(len(photos), "photo"), listed([keys[p] for p in photos], 4)],
        )
        for photos in plates.values()
        if len(photos) > 1 and not named.issuperset(photos)
    ]
    return Check(JOINED, ["Plate", "Photos"], rows)


def _poor_photos(lab: Lab, snapshot: Snapshot, keys: dict[str, str]) -> Check:
    flaws = dishes(lab).fill([example.sha256 for example in snapshot.examples])
    rows = [
        ([sha256], [keys[sha256], listed(found).replace("_", " ")])
        for sha256, found in sorted(flaws.items())
        if found
    ]
    return Check(POOR_PHOTOS, ["Photo", "Flaw"], rows)


def _write_sheet(lab: Lab, checks: Sequence[Check]) -> None:
    if not checks:
        lab.bucket.delete(KEY)
        return
    from openpyxl import Workbook

    from petri_core.reports.spreadsheet import add_pictured_sheet, saved
    from petri_core.reports.thumbnails import thumbnails

    book = Workbook(write_only=True)
    for check in checks:
        photos, cells = zip(*check.rows[:IN_SHEET], strict=True)
        columns = {name: 60 if name.startswith("Photo") else 20 for name in check.header}
        add_pictured_sheet(book, check.title, columns, cells, thumbnails(lab, photos, SHEET_SIDE))
    lab.bucket.write(KEY, saved(book))
