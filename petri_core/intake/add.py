"""Copies local files into the bucket, never over something that is already there."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from petri_core.errors import PetriError, UnreadableError
from petri_core.fingerprint import sha256
from petri_core.intake.catalogue import take_in
from petri_core.intake.claims import candidate_folders
from petri_core.intake.keys import comparable, is_litter, kind_of, original, twin
from petri_core.intake.limits import check_file
from petri_core.lab import Lab
from petri_core.progress import Progress, in_threads
from petri_core.storage.bucket import files_below
from petri_core.storage.tables import Companion
from petri_core.text import tidy

log = logging.getLogger(__name__)

Files = list[tuple[str, Path]]
"""Each with its name in the bucket."""


@dataclass
class Added:
    copied: int = 0
    already_there: int = 0
    renamed: list[str] = field(default_factory=list)
    """Keys given to files whose own key held other bytes."""
    old_sheets: list[str] = field(default_factory=list)
    """Sheets that were there already, beside other versions of them."""
    refused: list[tuple[str, str]] = field(default_factory=list)


def add_files(lab: Lab, area: str, paths: Sequence[Path], label: str = "") -> Added:
    """Files land directly in the area, or in the folder of `label`. Folders give their contents."""
    folder = _folder(area, label)
    for path in paths:
        if not path.exists():
            raise PetriError(f"There is no file or folder {path}.")
    groups = [group for group in _groups(paths, folder) if group]
    if area == "colonies":
        groups = _with_their_marks(groups, folder)
    if not groups:
        raise PetriError(f"There are no files in {', '.join(map(str, paths))}.")
    copier = _Copier(lab, area, sum(map(len, groups)))
    for run in _runs([[(f"{folder}/{name}", path) for name, path in group] for group in groups]):
        take_in(lab)  # earlier sheets find their photos before namesakes arrive
        with lab.db.lock("intake"):
            copier.look_at_bucket()
            for files in run:
                copier.add_together(files)
    return copier.added


def _with_their_marks(groups: Sequence[Files], folder: str) -> list[Files]:
    """Folders of photos alone and of labels alone belong together, as images/ and labels/ do."""
    are_photos = [{kind_of(f"{folder}/{name}") == "photo" for name, _ in g} for g in groups]
    if {False} not in are_photos:
        return list(groups)
    whole = [group for group, kinds in zip(groups, are_photos, strict=True) if len(kinds) == 2]
    return [*whole, [file for group in groups if group not in whole for file in group]]


def _runs(groups: Sequence[Files]) -> Iterator[Sequence[Files]]:
    """Groups that can be copied in one go: none of them but the last has more than photos."""
    start = 0
    for end, group in enumerate(groups, 1):
        if end == len(groups) or any(kind_of(key) != "photo" for key, _ in group):
            yield groups[start:end]
            start = end


def _folder(area: str, label: str) -> str:
    if not label:
        return area
    if area != "labelled":
        raise PetriError("--label goes with `petri add labelled`.")
    if "/" in label or is_litter(tidy(label)) or not candidate_folders(f"{area}/{tidy(label)}/x"):
        raise PetriError(f"{label} cannot be a class folder's name. Give this label in a sheet.")
    return f"{area}/{tidy(label)}"


def _groups(paths: Sequence[Path], folder: str) -> Iterator[Files]:
    """Files that belong together: each folder's contents, and loose files from one folder."""
    loose = defaultdict(list)
    for path in paths:
        if path.is_dir():
            named = ((file.relative_to(path).as_posix(), file) for file in files_below(path))
            yield [(name, file) for name, file in named if not is_litter(f"{folder}/{name}")]
        elif not is_litter(f"{folder}/{path.name}"):
            loose[path.parent].append((path.name, path))
    yield from loose.values()


class _Copier:
    def __init__(self, lab: Lab, area: str, total: int) -> None:
        self.lab = lab
        self.added = Added()
        self.progress = Progress(log, "Copied", total, "file")
        self.tally = threading.Lock()
        self.area = area
        self.namesakes: dict[str, list[str]] = defaultdict(list)

    def look_at_bucket(self) -> None:
        self.namesakes.clear()
        for entry in self.lab.bucket.entries(self.area):
            self.namesakes[_name(entry.key)].append(entry.key)

    def add_together(self, files: Sequence[tuple[str, Path]]) -> None:
        photos = self._add_photos([file for file in files if kind_of(file[0]) == "photo"])
        twins = sorted(key for key in photos if key and len(self.namesakes[_name(key)]) > 1)
        stems = {_stem(key) for key in photos if key}
        by_stem = defaultdict(list)
        for key in twins:
            by_stem[_stem(key)].append(key)
        for key, path in files:
            if kind_of(key) != "photo":
                own = (
                    by_stem[_stem(key)]
                    if _stem(key) in stems and kind_of(key) == "marks"
                    else twins
                )
                self._add(key, path, own)

    def _add_photos(self, files: Files) -> list[str | None]:
        """Side by side, except that namesakes keep their order: the first gets the name."""
        by_name = defaultdict(list)
        for key, path in files:
            by_name[_name(key)].append((key, path))
        keys = in_threads(lambda same: [self._add(*file, []) for file in same], by_name.values())
        self.added.renamed.sort()
        self.added.refused.sort()
        return [key for same in keys for key in same]

    def _add(self, key: str, path: Path, twins: Sequence[str]) -> str | None:
        """`twins` are photos that a sheet means although others have their names."""
        with self.tally:
            self.progress.advance(1)
        try:
            key.encode()
            check_file(key, path.stat().st_size)
            data = path.read_bytes()
        except (UnreadableError, OSError, UnicodeEncodeError) as error:
            self.added.refused.append((str(path), str(error)))
            return None
        namesakes = self.namesakes[_name(key)]
        if namesakes or twins:
            marked = twin(key, sha256(data + "\n".join(twins).encode()))
            same = (
                []
                if twins
                else [other for other in namesakes if comparable(other) == comparable(key)]
            )
            for other in [*same, *({marked} & set(namesakes))]:
                if self.lab.bucket.read(other) == data:
                    with self.tally:
                        self.added.already_there += 1
                    versions = kind_of(key) == "sheet" or (kind_of(key) == "marks" and not twins)
                    if versions and len(namesakes) > 1:
                        self.added.old_sheets.append(other)
                    return other
            if any(comparable(other) == comparable(key) for other in namesakes):
                key = marked
                self.added.renamed.append(key)
        if twins:
            with self.lab.db.writing() as session:
                for photo in twins:
                    session.merge(Companion(sheet=key, photo=photo))
        self.lab.bucket.write(key, data)
        namesakes.append(key)
        with self.tally:
            self.added.copied += 1
        return key


def _name(key: str) -> str:
    return comparable(original(key))


def _stem(key: str) -> str:
    return PurePosixPath(_name(key)).stem
