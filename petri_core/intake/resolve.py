"""Works out each photo's label, plate and problem from all that has been uploaded and stated."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import timedelta
from itertools import chain
from posixpath import basename, dirname

from sqlalchemy import select
from sqlalchemy.orm import Session

from petri_core.intake.binding import LABEL_AREAS, bind
from petri_core.intake.claims import (
    Claim,
    Ruling,
    candidate_folders,
    class_folder,
    newest,
    row_claim,
)
from petri_core.intake.classes import ClassNames
from petri_core.intake.colonies import settle_colonies
from petri_core.intake.plates import Sighting, altered_copies, group_plates, id_from_name
from petri_core.settings import Settings
from petri_core.storage.tables import Correction, Join, Photo, SheetRow, Upload
from petri_core.text import fold, listed

LEFT_OUT_OF_ITS_SHEET = "It has no label. Sheets label the other photos in its folder; add its row."


def resolve(session: Session, settings: Settings) -> None:
    catalogue = _Catalogue(session, settings)
    problems = bind(session, catalogue.uploads.values(), catalogue.rows)
    plate_problems = catalogue.settle_plates()
    label_problems = catalogue.settle_labels()
    counts = [row for row in catalogue.rows if row.sheet.startswith("colonies/")]
    count_problems = settle_colonies(session, catalogue.uploads, catalogue.photos, counts)
    for upload in catalogue.uploads.values():
        found = (
            problems.get(upload.id),
            label_problems.get(upload.sha256) if upload.area != "colonies" else None,
            count_problems.get(upload.id),
            plate_problems.get(upload.id),
        )
        _put(upload, "problem", " ".join(filter(None, found)) or None)


def _put(row: Photo | Upload, column: str, value: str | None) -> None:
    """Assigning the value that is there already would cost a pass over the row at every flush."""
    if getattr(row, column) != value:
        setattr(row, column, value)


class _Catalogue:
    def __init__(self, session: Session, settings: Settings) -> None:
        self.settings = settings
        self.names = ClassNames(session)
        self.uploads = {u.id: u for u in session.scalars(select(Upload).order_by(Upload.id))}
        self.photos = {photo.sha256: photo for photo in session.scalars(select(Photo))}
        self.rows = session.scalars(select(SheetRow).order_by(SheetRow.id)).all()
        self.corrections = session.scalars(select(Correction)).all()
        joins = session.scalars(select(Join).order_by(Join.strength.desc(), Join.one, Join.other))
        self.joins = [(join.one, join.other) for join in joins if settings.join_same_dishes]
        kept = (u for u in self.uploads.values() if u.area != "unlabelled")
        self.joins += altered_copies({u.key: u.sha256 for u in kept if u.sha256 in self.photos})
        self.uploads_of: dict[str, list[Upload]] = defaultdict(list)
        for upload in self.uploads.values():
            if upload.sha256 in self.photos and upload.area in LABEL_AREAS:
                self.uploads_of[upload.sha256].append(upload)

    def settle_plates(self) -> dict[int, str]:
        """Sets each upload's plate id and each photo's plate. Returns problems by upload."""
        claims = defaultdict(list)
        for row, upload in self._bound(self.rows):
            if row.plate_id is not None:
                claims[upload.id].append(row_claim(row, row.plate_id))
        rulings = {upload_id: newest(stated) for upload_id, stated in claims.items()}
        problems = {upload_id: r.problem for upload_id, r in rulings.items() if r.problem}
        sightings = {}
        for upload in self.uploads.values():
            if upload.kind != "photo":
                continue
            copies = [upload, *self.uploads_of.get(upload.sha256 or "", ())]
            if upload.area == "outlines":  # an export may have renamed it
                copies = copies[1:] or copies
            stated = (rulings[copy.id].value for copy in copies if copy.id in rulings)
            named = (id_from_name(copy.key, self.settings.plate_id_pattern) for copy in copies)
            _put(upload, "plate_id", next(filter(None, chain(stated, named)), None))
            if upload.plate_id and (photo := self.photos.get(upload.sha256 or "")):
                sightings[upload.id] = Sighting(photo.first_seen_at, photo.sha256, upload.plate_id)
        plates = group_plates(
            {sha256: photo.first_seen_at for sha256, photo in self.photos.items()},
            sightings.values(),
            timedelta(days=self.settings.plate_id_days),
            [pair for pair in self.joins if not any(self.photos[sha].apart for sha in pair)],
        )
        for photo in self.photos.values():
            _put(photo, "plate", plates.of_photo.get(photo.sha256, photo.sha256))
        for upload_id, sighting in sightings.items():
            if before := plates.reused.get(sighting):
                problems[upload_id] = (
                    f"Plate id {sighting.plate_id} was last seen on {before:%Y-%m-%d}, so this "
                    "counts as a new plate. If it is the same one, raise plate_id_days."
                )
        return problems

    def settle_labels(self) -> dict[str | None, str]:
        """Sets each photo's label. Returns problems by photo."""
        rulings = self._stated_labels()
        by_folder = [sha for sha in self.uploads_of if sha not in rulings and self._filed(sha)]
        known = {ruling.value for ruling in rulings.values()}
        batches = self._batch_folders(rulings)
        for sha256 in by_folder:
            for upload in self._filed(sha256):
                folders = candidate_folders(upload.key)
                if len(folders) == 1 and dirname(upload.key) not in batches:
                    known.add(self.names.spelt(folders[0]))
        folded = {fold(name) for name in known if name}
        for sha256 in by_folder:
            rulings[sha256] = self._folder_label(
                sha256, lambda folder: fold(self.names.spelt(folder)) in folded
            )
            if all(dirname(upload.key) in batches for upload in self._filed(sha256)):
                rulings[sha256] = Ruling(problem=LEFT_OUT_OF_ITS_SHEET)
        rulings = {
            sha256: rulings[sha256]
            for sha256 in self.uploads_of
            if sha256 in rulings and not self.photos[sha256].excluded
        }
        self.names.learn([ruling.value for ruling in rulings.values() if ruling.value])
        typos = self.names.likely_typos(
            {self.names.spelt(r.value) for r in rulings.values() if r.value},
            {photo.label for photo in self.photos.values()},
        )
        problems: dict[str | None, str] = {}
        for sha256, photo in self.photos.items():
            ruling = rulings.get(sha256, Ruling())
            label = ruling.value and self.names.spelt(ruling.value)
            if label and label in typos:
                ruling = Ruling(None, ruling.source, _typo_problem(label, typos[label]))
                label = None
            _put(photo, "label", label)
            _put(photo, "label_source", ruling.source)
            if ruling.problem:
                problems[sha256] = ruling.problem
        return problems

    def _batch_folders(self, stated: dict[str, Ruling]) -> set[str]:
        """Folders whose photos sheets mostly put in several other classes. They name no class."""
        labels = defaultdict(list)
        for sha256 in self.uploads_of:
            for upload in self._filed(sha256):
                labels[dirname(upload.key)].append(fold(stated.get(sha256, Ruling()).value or ""))
        return {
            folder
            for folder, given in labels.items()
            if given.count("") < len(given) / 2
            and len(set(given) - {""}) > 1
            and fold(self.names.spelt(basename(folder))) not in given
        }

    def _stated_labels(self) -> dict[str, Ruling]:
        """From sheet rows and corrections, for the photos that they still count for."""
        withdrawn = {
            upload.key
            for upload in self.uploads.values()
            if upload.area == "labelled" and upload.latest and upload.removed
        }
        claims = defaultdict(list)
        for row, upload in self._bound(self.rows):
            if row.label is None or row.withdrawn or row.sheet in withdrawn:
                continue
            if row.sheet.startswith("colonies/"):
                continue
            if upload.sha256 and (upload.area == "unlabelled" or self._filed(upload.sha256)):
                claims[upload.sha256].append(row_claim(row, self.names.spelt(row.label)))
        for correction in self.corrections:
            sha256 = correction.sha256
            ever_filed = any(upload.area == "labelled" for upload in self.uploads_of[sha256])
            if self._filed(sha256) or sha256 in claims or not ever_filed:
                label, source = self.names.spelt(correction.label), "correction"
                claims[sha256].append(Claim(label, source, correction.stated_at))
        rulings = {sha256: newest(stated) for sha256, stated in claims.items()}
        return {sha256: ruling for sha256, ruling in rulings.items() if ruling != Ruling()}

    def _folder_label(self, sha256: str, is_class: Callable[[str], bool]) -> Ruling:
        filed = self._filed(sha256)
        # A key that was reused counts only while the photo lies nowhere else.
        filed = [upload for upload in filed if upload.latest] or filed[-1:]
        rulings = [class_folder(u.key, is_class, self.settings.class_folder) for u in filed]
        labelled = {fold(self.names.spelt(r.value)): r for r in reversed(rulings) if r.value}
        if len(labelled) > 1:
            keys = listed([upload.key for upload in filed])
            return Ruling(problem=f"The same photo is in several classes: {keys}. Keep one.")
        return next(iter(labelled.values()), rulings[0])

    def _filed(self, sha256: str) -> list[Upload]:
        """Its uploads under labelled/ that staff have not deleted."""
        return [u for u in self.uploads_of[sha256] if u.area == "labelled" and not u.removed]

    def _bound(self, rows: Iterable[SheetRow]) -> list[tuple[SheetRow, Upload]]:
        return [(row, self.uploads[row.upload_id]) for row in rows if row.upload_id]


def _typo_problem(label: str, meant: str) -> str:
    return (
        f"Its class {label} looks like a typo of {meant}, so it is held. Rename the class to "
        f"{meant}, or to {label} itself to confirm that it is a class of its own."
    )
