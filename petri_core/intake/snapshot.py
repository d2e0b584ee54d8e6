"""Freezes tonight's photos, labels and splits under the name of their hash."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import cache
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from petri_core.errors import PetriError
from petri_core.fingerprint import fingerprint
from petri_core.intake.classes import ClassNames
from petri_core.intake.colonies import SEGMENT
from petri_core.intake.splits import HELD_OUT, TRAIN, assign_splits
from petri_core.lab import Lab
from petri_core.storage.bucket import MissingObjectError
from petri_core.storage.tables import DOUBTFUL, Photo, Pick, Split, Tally, Upload
from petri_core.tasks import Task
from petri_core.text import counted


@dataclass(frozen=True)
class Colonies:
    count: int | None
    """None is too many."""
    marks: str | None
    """The hash of our copy of a plate's marks, or of a segment's mask."""


@dataclass(frozen=True)
class Example:
    sha256: str
    label: str
    plate: str
    split: str
    outline: list[list[float]] | None = None
    """For the dish task: x and y as fractions of the photo. None when it shows no dish."""
    colonies: Colonies | None = None
    """For the count task, whose labels are `countable`, `too many` and `segment`."""

    @property
    def count(self) -> int | None:
        return self.colonies.count if self.colonies else None

    @property
    def only_counted(self) -> bool:
        """A plate with a number and no marks: it can test a model, but teach none."""
        return bool(self.colonies and not self.colonies.marks and self.label != SEGMENT)

    @property
    def is_marked(self) -> bool:
        """A whole plate with boxes or points."""
        return bool(self.colonies and self.colonies.marks and self.label != SEGMENT)

    def stored(self) -> list[Any]:
        row = [self.sha256, self.label, self.plate, self.split, self.outline]
        return [*row, astuple(self.colonies)] if self.colonies else row


@dataclass(frozen=True)
class Snapshot:
    name: str
    task: Task
    examples: Sequence[Example]
    """In the order of their hashes."""

    def part(self, *splits: str) -> list[Example]:
        return [example for example in self.examples if example.split in splits]

    def teaches(self, model: str) -> bool:
        """Counts alone teach no counter, and segments only MicrobiaNet."""
        useful = ("countable", SEGMENT) if model == "microbianet" else ("countable",)
        lessons = (e for e in self.part(TRAIN) if e.label in useful and not e.only_counted)
        return self.task != "count" or any(lessons)

    def shortfall(self) -> str | None:
        """Why nothing can be trained on it, if so."""
        if self.task == "dish":
            if self.part(HELD_OUT):
                return None
            return (
                "No outline can be held out yet. Add at least 2 plates under outlines/ whose "
                "outlines a person drew, changed or confirmed; about 15 can show a gain."
            )
        if self.task == "count":
            if self.part(HELD_OUT):
                return None
            return (
                "No counted plate can be held out yet. Add whole plates under colonies/, with "
                "boxes, points or counts; about 20 with boxes or points can show a gain."
            )
        classes = sorted({example.label for example in self.examples})
        advice = "About 8 plates a class are enough for a first champion."
        if len(classes) < 2:
            so_far = f"All labels are {classes[0]}" if classes else "There are no labelled photos"
            return f"{so_far}. Add at least 2 plates each of 2 classes. {advice}"
        if not self.part(HELD_OUT):
            more = counted(len(classes), "more plate")
            return f"No plate can be held out yet. Add {more}, one of each class. {advice}"
        return None


def digest(examples: Sequence[Example]) -> str:
    return fingerprint([example.stored() for example in examples])


def freeze(lab: Lab, task: Task) -> Snapshot:
    """New plates get their splits here, and not on arrival, so their ids have time to follow."""
    with lab.db.writing() as session:
        examples = current_examples(session, task)
        stored = (
            select(Split.sha256, Split.split, Photo.plate).join(Photo).where(Split.task == task)
        )
        rows = session.execute(stored).all()
        before = {sha256: split for sha256, split, _ in rows}
        # An unchecked outline must never be held out. A doubtful photo leaves its plate as it is.
        placed = {plate for _, _, plate in rows} if task == "classify" else set()
        training = {e.sha256: e.split for e in examples if e.split and e.plate not in placed}
        # Plates with counts alone are all held out. They get a split when they get marks.
        learnable = {plate for _, _, plate in rows} | {
            example.plate for example in examples if not example.only_counted
        }
        splits = assign_splits(
            {sha256: plate for sha256, _, plate in rows} | {e.sha256: e.plate for e in examples},
            {example.sha256: example.label for example in examples if example.plate in learnable},
            before | training,
        )
        for sha256, split in splits.items():
            if sha256 not in before:
                session.add(Split(task=task, sha256=sha256, split=split))
            elif split != before[sha256]:
                session.get_one(Split, (task, sha256)).split = split
    examples = [
        replace(example, split=splits.get(example.sha256, HELD_OUT)) for example in examples
    ]
    snapshot = Snapshot(digest(examples), task, examples)
    stored_form = {"format": 1, "task": task, "examples": [e.stored() for e in examples]}
    data = json.dumps(stored_form).encode()
    with suppress(MissingObjectError):
        if not examples or lab.bucket.read(_key(snapshot.name)) == data:
            return snapshot
    lab.bucket.write(_key(snapshot.name), data)
    return snapshot


def load_snapshot(lab: Lab, name: str) -> Snapshot:
    try:
        stored = json.loads(lab.bucket.read(_key(name)))
    except (MissingObjectError, ValueError):
        raise PetriError(
            f"The snapshot {name} is missing or damaged. Run `retrain`, which makes one."
        ) from None
    examples = [
        replace(Example(*row[:5]), colonies=Colonies(*row[5]) if row[5:] else None)
        for row in stored["examples"]
    ]
    return Snapshot(name, stored["task"], examples)


def current_examples(session: Session, task: Task) -> list[Example]:
    """The task's photos as they are now. Those that may only train say so; others have no split."""
    return {"classify": _labelled, "dish": _outlined, "count": _tallied}[task](session)


def _labelled(session: Session) -> list[Example]:
    labelled = select(Photo.sha256, Photo.label, Photo.plate).where(Photo.copied)
    rows = session.execute(labelled.where(Photo.label.is_not(None))).all()
    # Plates that were picked for being doubtful would make the held-out set unfairly hard.
    doubtful = set(session.scalars(select(Pick.sha256).where(Pick.kind == DOUBTFUL)))
    name = cache(ClassNames(session).name)
    return [
        Example(sha256, name(label or ""), plate, TRAIN if sha256 in doubtful else "")
        for sha256, label, plate in sorted(rows)
    ]


def _tallied(session: Session) -> list[Example]:
    """Segments only train: models are compared on whole plates."""
    examples = []
    for tally, plate in session.execute(select(Tally, Photo.plate).join(Photo).where(Photo.copied)):
        label = "too many" if tally.colonies is None else "countable"
        label, split = (SEGMENT, TRAIN) if tally.kind == SEGMENT else (label, "")
        colonies = Colonies(tally.colonies, tally.marks)
        examples.append(Example(tally.sha256, label, plate, split, colonies=colonies))
    return sorted(examples, key=lambda example: example.sha256)


def _outlined(session: Session) -> list[Example]:
    kept = select(Upload).where(Upload.area == "outlines", ~Upload.removed).order_by(Upload.id)
    outlines = [upload.outline for upload in session.scalars(kept) if upload.outline]
    photos = select(Photo.sha256, Photo.plate).where(
        ~Photo.excluded, Photo.sha256.in_(kept.with_only_columns(Upload.sha256).order_by(None))
    )
    # A person's outline beats the finder's, so uploading an old export again undoes no one's work.
    outlines.sort(key=lambda outline: outline["by_person"])
    newest = {outline.get("photo"): outline for outline in outlines}
    return [
        Example(sha256, "dish", plate, "" if outline["by_person"] else TRAIN, outline["dish"])
        for sha256, plate in sorted(session.execute(photos))
        if (outline := newest.get(sha256))
    ]


def _key(name: str) -> str:
    return f"system/snapshots/{name}/snapshot.json"
