"""What staff say directly: another label, another class name, or a photo to leave out."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from petri_core.errors import PetriError
from petri_core.intake.catalogue import take_in
from petri_core.intake.classes import ClassNames
from petri_core.intake.matching import PhotoIndex, may_mean
from petri_core.intake.sheets import MAX_NAME
from petri_core.intake.uploads import mark_changed
from petri_core.lab import Lab
from petri_core.scoring.answers import likeliest, renamed
from petri_core.scoring.log import amended, append
from petri_core.storage.database import chunks
from petri_core.storage.tables import IN_BUCKET, Correction, Photo, Prediction, Spelling, Upload
from petri_core.text import bare, counted, fold, listed, tidy

SHORTEST_HASH = 8


def correct_label(lab: Lab, photo: str, label: str, *, new_class: bool, by: str) -> str:
    with _amending(lab) as session:
        found = find_photo(session, photo)
        name = ClassNames(session).spelt(_checked(label))
        if not new_class and name not in (classes := _classes(session)):
            raise PetriError(
                f"There is no class {name}. Choose from {listed(classes, 40)}, "
                "or say that it is a new class."
            )
        session.add(Correction(sha256=found.sha256, label=name, stated_by=by))
    with lab.db.reading() as session:
        if session.get_one(Photo, found.sha256).label == name:
            return f"{photo} is now labelled {name}."
    return (
        f"{photo} is noted as {name}, but is not in use: it is excluded, was deleted from "
        "labelled/, or its class is held as a likely typo."
    )


def set_excluded(lab: Lab, photo: str, excluded: bool) -> str:
    with _amending(lab) as session:
        find_photo(session, photo).excluded = excluded
    return f"{photo} is {'left out of' if excluded else 'allowed back into'} later training."


def set_apart(lab: Lab, photo: str, apart: bool) -> str:
    """Undoes the photo's joins. It keeps its split, since a model may have trained on it."""
    with _amending(lab) as session:
        found = find_photo(session, photo)
        found.apart = apart
        named = select(Upload.plate_id).where(Upload.sha256 == found.sha256)
        plate_id = next(filter(None, session.scalars(named)), None)
    if plate_id and apart:
        return f"{photo} now shares a plate only with photos of its plate id, {plate_id}."
    return f"{photo} {'is no longer' if apart else 'may again be'} joined with photos like it."


def rename_class(lab: Lab, old: str, new: str, *, merge: bool = False) -> str:
    """Answers already given are renamed too."""
    with _amending(lab) as session:
        names = ClassNames(session)
        old, new = names.spelt(old), _checked(new)
        if old not in (classes := _classes(session)):
            raise PetriError(f"There is no class {old}. Choose from {listed(classes, 40)}.")
        other = names.spelt(new)
        merging = other != old and other in classes
        if merging and fold(other) != fold(new):
            raise PetriError(
                f"{new} is a former name of {other}, and photos filed under it still count as "
                f"{other}. Choose another name. To swap two classes, move their photos."
            )
        if merging and not merge and bare(old) != bare(new):
            raise PetriError(
                f"{other} is a class already. Merging {old} into it cannot be undone; "
                "if that is what you want, say so with `merge`."
            )
        names.rename(old, new)
        entries = []
        answered = select(Upload, Prediction).join(
            Prediction, Prediction.id == Upload.prediction_id
        )
        for upload, given in session.execute(
            answered.where(Upload.latest).order_by(Upload.id)
        ).all():
            probabilities = renamed(given.probabilities, names.spelt)
            if probabilities.keys() != given.probabilities.keys():
                label = likeliest(probabilities)
                changes = {"label": label, "confidence": probabilities[label]}
                entries.append(
                    (upload, amended(given, "rescored", probabilities=probabilities, **changes))
                )
        append(session, entries)
    if old == new:
        return f"{new} is confirmed as a class of its own."
    becomes = "is merged into" if merging else "is now"
    return f"{old} {becomes} {new}, in the labels and in {counted(len(entries), 'answer')}."


@contextmanager
def _amending(lab: Lab) -> Iterator[Session]:
    """Staff may speak of a photo that they uploaded just now, and expect to see the effect."""
    take_in(lab)
    with lab.db.writing() as session:
        yield session
        mark_changed(session)
    take_in(lab)


def _checked(name: str) -> str:
    if not tidy(name) or len(name) > MAX_NAME or not tidy(name).isprintable():
        raise PetriError(f"A class needs a name of 1 to {MAX_NAME} printable characters.")
    return tidy(name)


def _classes(session: Session) -> list[str]:
    return sorted(set(session.scalars(select(Spelling.name))))


def find_photo(session: Session, text: str) -> Photo:
    """By its key, the end of its key, or the start of its hash."""
    text = text.strip()
    if not text.isprintable():
        raise PetriError(
            "That is not the name of a photo. Give its path in the bucket, or its hash."
        )
    fits = may_mean(text)
    ids = [id_ for id_, key in session.execute(select(Upload.id, Upload.key)) if fits(key)]
    # As photo_status lists them: a photo elsewhere in the bucket is not meant by a key it has left.
    at_hand = exists().where(Upload.sha256 == Photo.sha256, IN_BUCKET).correlate(Photo)
    has_left = (Photo.label_source.is_not(None) | Photo.excluded) & ~at_hand
    uploads = select(Upload).join(Photo, Photo.sha256 == Upload.sha256)
    present, gone = (
        [u for some in chunks(ids) for u in session.scalars(which.where(Upload.id.in_(some)))]
        for which in (uploads.where(IN_BUCKET), uploads.where(has_left))
    )
    named = PhotoIndex(present).find("", text) or PhotoIndex(gone).find("", text)
    hashes = {upload.sha256 for upload in named}
    if not hashes and len(text) >= SHORTEST_HASH:
        start = Photo.sha256.startswith(text.lower(), autoescape=True)
        hashes = set(session.scalars(select(Photo.sha256).where(start)))
    if not hashes:
        raise PetriError(f"No photo is called {text}. Give its path in the bucket, or its hash.")
    if len(hashes) > 1:
        keys = listed([upload.key for upload in named] or ["several photos"])
        raise PetriError(f"{text} could mean {keys}. Give the whole path, or the hash.")
    return session.get_one(Photo, hashes.pop())
