"""What the random plates say about the answers that nobody reviews."""

from sqlalchemy import select

from petri_core.intake.classes import ClassNames
from petri_core.lab import Lab
from petri_core.storage.tables import RANDOM, Photo, Pick, Prediction
from petri_core.text import counted


def audit_sentence(lab: Lab) -> str | None:
    """How often answers that needed no review were right, by the random plates labelled so far."""
    checked = (
        select(Prediction.label, Photo.label)
        .join(Pick, Pick.prediction_id == Prediction.id)
        .join(Photo, Photo.sha256 == Pick.sha256)
        .where(Pick.kind == RANDOM, Prediction.review_reason.is_(None), Photo.label.is_not(None))
    )
    with lab.db.reading() as session:
        names = ClassNames(session)
        right = [
            names.name(said) == names.name(label or "") for said, label in session.execute(checked)
        ]
    if not right:
        return None
    from petri_core.scoring.trust import interval  # `petri status` is quick without numpy

    low, high = interval(sum(right), len(right))
    return (
        f"Unreviewed answers were right on {sum(right):,} of {counted(len(right), 'random plate')} "
        f"(90% interval {low:.0%} to {high:.0%})."
    )
