"""Holds the champion's recent answers against its training data."""

from datetime import timedelta

from sqlalchemy import select

from petri_core.checks.drift import grown_class, photos_have_moved
from petri_core.intake.classes import ClassNames
from petri_core.lab import Lab
from petri_core.promotion.registry import champion_model
from petri_core.promotion.store import load_bundle
from petri_core.scoring.answers import renamed
from petri_core.storage.database import note
from petri_core.storage.tables import Photo, Prediction, Upload, now

RECENT = timedelta(days=7)
# Few enough that a change shows within a day or two.
RECENT_PLATES = 100
MOVED = (
    "Recent photos look unlike those that the champion learnt from. Has the camera, the light or "
    "the medium changed? If that is to stay, label some of the new plates."
)


def check_drift(lab: Lab) -> list[str]:
    """Returns the warnings that hold now, and keeps them for `petri status`."""
    model = champion_model(lab, "classify")
    trust = load_bundle(lab, model).manifest.trust
    recent = (
        select(Photo.plate, Prediction.label, Prediction.novelty)
        .join(Upload, Upload.prediction_id == Prediction.id)
        .join(Photo, Photo.sha256 == Upload.sha256)
        .where(Prediction.version == model.version, Upload.first_seen_at >= now() - RECENT)
        # Uploads that arrive together are in the order of their names, which may follow the class.
        .order_by(Upload.first_seen_at.desc(), Upload.sha256)
        .limit(10 * RECENT_PLATES)
    )
    with lab.db.writing() as session:
        plates: dict[str, tuple[str, float]] = {}
        for plate, label, novelty in session.execute(recent):
            plates.setdefault(plate, (label, novelty))
        rows = list(plates.values())[:RECENT_PLATES]
        warnings = []
        if photos_have_moved([novelty for _, novelty in rows]):
            warnings.append(MOVED)
        elif grown := grown_class(
            [row[0] for row in rows], renamed(trust.answers, ClassNames(session))
        ):
            warnings.append(
                f"Recent answers are {grown} far more often than the labelled plates were. "
                "Check some of them, and label more if the lab's mix has changed."
            )
        note(session, "drift", warnings=warnings)
    return warnings
