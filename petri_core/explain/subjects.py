"""The photo and the model that someone asks about."""

import re
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from petri_core.errors import PetriError, UnavailableError, UnreadableError
from petri_core.intake.catalogue import take_in
from petri_core.intake.corrections import find_photo
from petri_core.intake.originals import original_of
from petri_core.lab import Lab
from petri_core.promotion.registry import champion_model, find_model
from petri_core.scoring.files import read_photo
from petri_core.storage.tables import IN_BUCKET, Model, Upload

_KINDS = {"classify": "a classifier", "count": "a counter", "dish": "a dish finder"}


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
    return Subject(key_of(lab, sha256), original_of(lab, sha256))


def key_of(lab: Lab, sha256: str) -> str:
    """Where staff find a photo, or its hash once they have cleared it away."""
    keys = select(Upload.key).where(Upload.sha256 == sha256, IN_BUCKET).order_by(Upload.key)
    with lab.db.reading() as session:
        return session.scalar(keys.limit(1)) or sha256[:12]


def model_of(lab: Lab, task: str, version: str) -> Model:
    """The task's champion, unless `version` names another stored model."""
    model = find_model(lab, version) if version.strip() else champion_model(lab, task)
    if model.task != task:
        remedy = "`petri crop` shows what it finds" if model.task == "dish" else None
        raise PetriError(
            f"{model.version} is {_KINDS[model.task]}, not {_KINDS[task]}. "
            f"{remedy or f'Set the task to {model.task}'}."
        )
    if model.pruned:
        raise PetriError(f"{model.version} was deleted as an old candidate. See `petri models`.")
    return model
