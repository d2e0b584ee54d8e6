"""Works out what is known of each photo under colonies/, from its marks, rows and folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from posixpath import basename, dirname

from sqlalchemy import select
from sqlalchemy.orm import Session

from petri_core.errors import UnreadableError
from petri_core.intake.claims import Claim, newest, row_claim
from petri_core.intake.sheets import MASK_ROW, SEGMENT_ROW
from petri_core.intake.tallies import read_count, segment_count
from petri_core.storage.tables import Photo, SheetRow, Tally, Upload
from petri_core.text import listed

PLATE, SEGMENT = "plate", "segment"
# A folder named 3 may as well be the third batch of whole plates.
LARGEST_IN_A_NUMBER, LARGEST_SEGMENT, MOST_IN_A_SEGMENT = 512, 1024, 6
NOTHING_KNOWN = (
    "It has no count. Add its boxes or points, or a number in a sheet of file and count "
    "(0 for an empty plate, TNTC for too many)."
)


def settle_colonies(
    session: Session,
    uploads: Mapping[int, Upload],
    photos: Mapping[str, Photo],
    rows: Sequence[SheetRow],
) -> dict[int, str]:
    """Brings the tallies in line. Returns problems by upload."""
    evidence = _Evidence(uploads, rows)
    stored = {tally.sha256: tally for tally in session.scalars(select(Tally))}
    problems: dict[int, str] = {}
    for sha256, own in evidence.uploads_of.items():
        if (photo := photos.get(sha256)) is None or photo.excluded:
            continue
        try:
            tally, problem = evidence.tally(photo)
        except UnreadableError as error:
            tally, problem = None, str(error)
        if tally and (old := stored.pop(sha256, None)):
            old.kind, old.colonies, old.marks = tally.kind, tally.colonies, tally.marks
        elif tally:
            session.add(tally)
        problems |= {upload.id: problem for upload in own if problem}
    for outdated in stored.values():
        session.delete(outdated)
    return problems


class _Evidence:
    def __init__(self, uploads: Mapping[int, Upload], rows: Sequence[SheetRow]) -> None:
        self.uploads_of: dict[str, list[Upload]] = defaultdict(list)
        self._marks: dict[str, list[Upload]] = defaultdict(list)
        deleted = set()
        for upload in uploads.values():
            if upload.area != "colonies":
                continue
            if upload.removed:
                deleted |= {upload.key} if upload.latest else set()
            elif upload.kind == "photo" and upload.sha256:
                self.uploads_of[upload.sha256].append(upload)
            elif upload.outline and "photo" in upload.outline:
                self._marks[upload.outline["photo"]].append(upload)
        self._rows: dict[str, list[SheetRow]] = defaultdict(list)
        self._masks: dict[tuple[str, str], str | None] = {}
        for row in rows:
            if not row.upload_id or row.label is None or row.withdrawn or row.sheet in deleted:
                continue
            upload = uploads[row.upload_id]
            if row.label == MASK_ROW and row.in_sheet:
                self._masks[row.sheet, row.place] = upload.sha256
            if upload.sha256 and (upload.area != "colonies" or upload.sha256 in self.uploads_of):
                self._rows[upload.sha256].append(row)
                if upload.area != "colonies" and row.label:  # a count that someone has reviewed
                    self.uploads_of[upload.sha256].append(upload)

    def tally(self, photo: Photo) -> tuple[Tally | None, str | None]:
        """What it comes to, and what is wrong."""
        sha256 = photo.sha256
        rows = self._rows[sha256]
        if any(row.label == MASK_ROW for row in rows):
            return None, None
        ruling = newest([_claim(row) for row in rows])
        if ruling.problem:
            return None, ruling.problem
        said = next((row for row in rows if f"{row.sheet} {row.place}" == ruling.source), None)
        if said and ruling.value and ruling.value.startswith(SEGMENT_ROW):
            colonies = segment_count(ruling.value.removeprefix(SEGMENT_ROW))
            mask = self._masks.get((said.sheet, said.place))
            segment = Tally(sha256=sha256, kind=SEGMENT, colonies=colonies, marks=mask)
            return None if colonies is None else segment, None
        stated = None
        if said and ruling.value:
            try:
                stated = Tally(sha256=sha256, kind=PLATE, colonies=read_count(ruling.value))
            except UnreadableError as error:
                raise UnreadableError(f"{ruling.source}: {error}") from None
        if files := self._marks[sha256]:
            return _marked(sha256, files, stated, said)
        if (colonies := self._folder_count(photo)) is not None:
            if stated and stated.colonies is not None:
                colonies = stated.colonies
            if colonies <= MOST_IN_A_SEGMENT:
                return Tally(sha256=sha256, kind=SEGMENT, colonies=colonies), None
        cleared = all(upload.area != "colonies" for upload in self.uploads_of[sha256])
        return stated, None if stated or cleared else NOTHING_KNOWN

    def _folder_count(self, photo: Photo) -> int | None:
        filed = [upload for upload in self.uploads_of[photo.sha256] if upload.area == "colonies"]
        filed = [upload for upload in filed if upload.latest] or filed[-1:]
        folders = {basename(dirname(upload.key)) for upload in filed}
        if (side := max(photo.width, photo.height)) > LARGEST_SEGMENT:
            return None
        if side > LARGEST_IN_A_NUMBER:
            folders = {folder for folder in folders if not folder.strip().isdigit()}
        counts = {segment_count(folder) for folder in folders} - {None}
        if len(counts) > 1:
            keys = listed([upload.key for upload in filed])
            raise UnreadableError(f"The same segment is filed under two counts: {keys}. Keep one.")
        return next(iter(counts), None)


def _marked(
    sha256: str, files: Sequence[Upload], stated: Tally | None, row: SheetRow | None
) -> tuple[Tally, str | None]:
    """The newest count wins. Marks that fall far from it are incomplete, and would teach wrong."""
    # A copy of old marks under another name says nothing new.
    first_key = {upload.sha256: upload.key for upload in reversed(files)}
    files = [upload for upload in files if first_key[upload.sha256] == upload.key]
    latest = max(upload.first_seen_at for upload in files)
    together = {u.key: u.outline or {} for u in files if u.first_seen_at == latest}
    if len({marks["count"] for marks in together.values()}) > 1:
        raise UnreadableError(f"{listed(list(together))} give it different counts. Keep one.")
    key, marks = max(together.items(), key=lambda item: (item[1]["marks"] is not None, item[0]))
    marked = Tally(sha256=sha256, kind=PLATE, colonies=marks["count"], marks=marks["marks"])
    if not stated or not row or row.stated_at < latest or stated.colonies == marked.colonies:
        return marked, None
    ours, theirs = stated.colonies, marked.colonies
    if ours is not None and theirs is not None and abs(ours - theirs) <= max(2, ours / 10):
        stated.marks = marked.marks
    if stated.marks or not marked.marks:
        return stated, None
    return stated, (
        f"{key} marks {'too many' if theirs is None else theirs} colonies, but {row.sheet} "
        f"{row.place} says {row.label}. The row counts, and the marks do not train. Correct one."
    )


def _claim(row: SheetRow) -> Claim:
    """Two spellings of one count do not disagree."""
    claim = row_claim(row, row.label or "")
    try:
        count = read_count(claim.value)
    except UnreadableError:
        return claim
    return replace(claim, value="TNTC" if count is None else str(count))
