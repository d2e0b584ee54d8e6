"""Holds the champion's recent answers against its training data."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import select

from petri_core.checks.drift import colour_has_moved, grown_class, photos_have_moved
from petri_core.intake.classes import ClassNames
from petri_core.lab import Lab
from petri_core.promotion.registry import champion_model
from petri_core.promotion.store import load_bundle
from petri_core.scoring.answers import renamed
from petri_core.storage.database import note
from petri_core.storage.tables import Model, Photo, Prediction, Prepared, Upload, now

RECENT = timedelta(days=7)
# Few enough that a change shows within a day or two.
RECENT_PLATES = 100
LEARNT_PHOTOS = 5000
MOVED = (
    "Recent photos look unlike those that the champion learnt from. Has the camera, the light or "
    "the medium changed? If that is to stay, label some of the new plates."
)


class Seen(NamedTuple):
    """A plate as the champion saw it."""

    label: str
    colour: list[float]
    novelty: float


def check_drift(lab: Lab) -> list[str]:
    """Returns the warnings that hold now, and keeps them for `petri status`."""
    model = champion_model(lab, "classify")
    watch = DriftWatch(lab, model)
    recent = (
        select(Photo.plate, Prediction.label, Prepared.colour, Prediction.novelty)
        .join(Upload, Upload.prediction_id == Prediction.id)
        .join(Photo, Photo.sha256 == Upload.sha256)
        .join(Prepared, (Prepared.sha256 == Photo.sha256) & (Prepared.recipe == watch.recipe))
        .where(Prediction.version == model.version, Upload.first_seen_at >= now() - RECENT)
        # Uploads that arrive together are in the order of their names, which may follow the class.
        .order_by(Upload.first_seen_at.desc(), Upload.sha256)
        .limit(10 * RECENT_PLATES)
    )
    with lab.db.reading() as session:
        plates = {row.plate: Seen._make(row[1:]) for row in session.execute(recent)}
    warnings = watch.warnings(list(plates.values())[:RECENT_PLATES])
    with lab.db.writing() as session:
        note(session, "drift", warnings=warnings)
    return warnings


class DriftWatch:
    def __init__(self, lab: Lab, model: Model) -> None:
        manifest = load_bundle(lab, model).manifest
        self.recipe = manifest.members[0].encoding.recipe.key
        learnt = (
            select(Photo.label, Prepared.colour)
            .join(Prepared, Prepared.sha256 == Photo.sha256)
            .where(Prepared.recipe == self.recipe, Photo.label.is_not(None))
            .where(Photo.first_seen_at <= model.trained_at)
            .order_by(Photo.sha256)
            .limit(LEARNT_PHOTOS)
        )
        with lab.db.reading() as session:
            self._colours = [(label or "", colour) for label, colour in session.execute(learnt)]
            self._mix = renamed(manifest.trust.answers, ClassNames(session).name)

    def warnings(self, plates: Sequence[Seen]) -> list[str]:
        coloured = [(plate.label, plate.colour) for plate in plates]
        if photos_have_moved([p.novelty for p in plates]) or colour_has_moved(
            coloured, self._colours
        ):
            return [MOVED]
        if grown := grown_class([plate.label for plate in plates], self._mix):
            return [
                f"Recent answers are {grown} far more often than the labelled plates were. "
                "Check some of them, and label more if the lab's mix has changed."
            ]
        return []
