"""The photo that someone asks about."""

import re
from dataclasses import dataclass
from pathlib import Path

from petri_core.errors import PetriError, UnavailableError, UnreadableError
from petri_core.intake.catalogue import take_in
from petri_core.intake.corrections import find_photo
from petri_core.intake.originals import original_of
from petri_core.lab import Lab
from petri_core.reports.file_names import file_of
from petri_core.scoring.files import read_photo


@dataclass(frozen=True)
class Subject:
    name: str
    data: bytes

    @property
    def stem(self) -> str:
        """Safe in a file's name, whatever the key holds."""
        return re.sub(r"[^\w.+-]+", "-", Path(self.name).stem).lstrip(".-")[:60] or "photo"


def local_or_stored(lab: Lab, text: str) -> Subject:
    """A file on this machine goes before a photo of that name in the bucket."""
    path = Path(text)
    if path.is_dir():
        raise PetriError(f"{path} is a folder. Give one photo.")
    if path.exists():
        try:
            return Subject(text, read_photo(path))
        except UnreadableError as error:
            raise PetriError(f"{text}: {error}") from None
    try:
        return stored(lab, text)
    except UnavailableError:
        raise
    except PetriError as error:
        raise PetriError(f"There is no such file here, so the bucket was tried. {error}") from None


def stored(lab: Lab, text: str) -> Subject:
    """By its name, its path in the bucket or its hash."""
    take_in(lab)  # it may have arrived a moment ago, or taken the name of another
    with lab.db.reading() as session:
        sha256 = find_photo(session, text).sha256
    return Subject(file_of(lab, sha256), original_of(lab, sha256))
