"""Which label wins when folders, sheet rows and corrections speak of one photo. Pure rules."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from petri_core.intake.keys import original
from petri_core.storage.tables import SheetRow
from petri_core.text import fold, listed

# Folders that name no class: another tool's split, or a mere container.
NO_CLASS = {"train", "training", "val", "valid", "validation", "test", "testing"}
NO_CLASS |= {"images", "img", "imgs", "photos", "pictures", "dcim"}


@dataclass(frozen=True)
class Claim:
    value: str
    """A label or a plate id. Empty when a row was cleared."""
    source: str
    """Where staff find it."""
    at: datetime
    sheet: str = ""
    """The same for every version of one sheet. Empty for a correction."""
    file: str = ""
    """The key of its own version."""
    standing: bool = True
    """False once the row has left that file."""


@dataclass(frozen=True)
class Ruling:
    value: str | None = None
    source: str | None = None
    problem: str | None = None


def row_claim(row: SheetRow, value: str) -> Claim:
    return Claim(
        value,
        f"{row.sheet} {row.place}",
        row.stated_at,
        sheet=original(row.sheet),
        file=row.sheet,
        standing=row.in_sheet,
    )


def newest(claims: Sequence[Claim]) -> Ruling:
    """The newest change wins. Saying the same again is no change."""
    corrected = [claim for claim in claims if not claim.sheet]
    by_sheet: dict[str, list[Claim]] = defaultdict(list)
    for claim in sorted(claims, key=lambda claim: claim.at):
        # A blank says nothing, unless it is a cell that was cleared.
        cleared = any(earlier.file == claim.file for earlier in by_sheet.get(claim.sheet, ()))
        if claim.sheet and (claim.value or cleared):
            by_sheet[claim.sheet].append(claim)
    live = [word for history in by_sheet.values() for word in _last_word(history) if word.value]
    if corrected:
        last = max(corrected, key=lambda claim: claim.at)
        overruled = {fold(claim.value) for claim in claims if claim.sheet and claim.at <= last.at}
        if all(fold(claim.value) in overruled for claim in claims if claim.sheet and claim.value):
            live = []  # the sheets only repeat what the correction overruled
        live.append(last)
    if not live:
        return Ruling()
    latest = max(claim.at for claim in live)
    winners = [claim for claim in live if claim.at == latest]
    if len({fold(claim.value) for claim in winners}) > 1:
        rows = listed([f"{claim.source} says {claim.value}" for claim in winners])
        return Ruling(None, winners[0].source, f"Rows disagree: {rows}. Correct or delete one.")
    return Ruling(winners[0].value, winners[0].source)


def _last_word(history: Sequence[Claim]) -> list[Claim]:
    """What one sheet says now, dated from when it began to say so. `history` is oldest first."""
    last = max(history, key=lambda claim: (claim.standing, claim.at))
    final = [c for c in history if c.at == last.at]
    if last.standing:
        final = [c for c in history if c.standing and c.file == last.file]
    values = {fold(claim.value) for claim in final if claim.value}
    if len(values) > 1:
        return [replace(claim, at=last.at) for claim in final]
    word = next((claim for claim in reversed(final) if claim.value), last)
    for claim in reversed(history):
        if fold(claim.value) != fold(word.value) and claim not in final:
            break
        word = replace(word, at=min(word.at, claim.at))
    return [word]


def class_folder(key: str, is_class: Callable[[str], bool], choice: str) -> Ruling:
    """The label that a photo's folders give."""
    folders = candidate_folders(key)
    if not folders:
        return Ruling(problem="It has no label. Put it in a class folder, or name it in a sheet.")
    if len(folders) == 1 or choice != "known":
        return Ruling(folders[0 if choice == "first" else -1], "folder")
    classes = [folder for folder in folders if is_class(folder)]
    if len(classes) == 1:
        return Ruling(classes[0], "folder")
    return Ruling(
        problem=f"Of its folders {listed(folders)}, {'several are' if classes else 'none is'} "
        'a known class. Move it, or set class_folder to "first" or "last".'
    )


def candidate_folders(key: str) -> list[str]:
    folders = dict.fromkeys(key.split("/")[1:-1])
    return [name for name in folders if name.strip() and name.lower() not in NO_CLASS]
