"""The plates most worth labelling, and a random few that show how the unreviewed ones fare."""

import math
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from petri_core.fingerprint import fingerprint
from petri_core.intake.catalogue import copy_photos
from petri_core.lab import Lab
from petri_core.storage.tables import (
    DOUBTFUL,
    IN_BUCKET,
    PASSED,
    RANDOM,
    Photo,
    Pick,
    Prediction,
    Upload,
)
from petri_core.turns import in_turns

RANDOM_SHARE = 0.05


@dataclass(frozen=True)
class Item:
    key: str
    sha256: str
    plate_id: str | None
    answer: Prediction | None
    """None for a random plate: a suggestion would sway the label that measures it."""


def pick_for_review(lab: Lab, limit: int) -> list[Item]:
    """Up to `limit` doubtful plates, and every random one that is still unlabelled."""
    with lab.db.writing() as session:
        picks = {pick.sha256: pick for pick in session.scalars(select(Pick))}
        plates = _open_plates(session, picks)
        _draw(session, plates, picks)
        at_random = [row for row in plates if picks[row[0].sha256 or ""].kind == RANDOM]
        doubtful = _most_telling(
            [row for row in plates if picks[row[0].sha256 or ""].kind != RANDOM], limit
        )
        for upload, _ in doubtful:
            picks[upload.sha256 or ""].kind = DOUBTFUL
    items = [Item(u.key, u.sha256 or "", u.plate_id, None) for u, _ in at_random]
    items += [Item(u.key, u.sha256 or "", u.plate_id, answer) for u, answer in doubtful]
    # The sheet may come back after unlabelled/ has been cleared.
    kept = copy_photos(lab, [item.sha256 for item in items])
    return [item for item in items if item.sha256 in kept]


def _open_plates(session: Session, picks: dict[str, Pick]) -> list[tuple[Upload, Prediction]]:
    """One photo of each scored plate with no label: the one picked before, or the least sure."""
    rows = session.execute(
        select(Upload, Prediction, Photo.plate)
        .join(Prediction, Prediction.id == Upload.prediction_id)
        .join(Photo, Photo.sha256 == Upload.sha256)
        .where(~Photo.excluded, Photo.label.is_(None), Photo.copied | IN_BUCKET)
        .order_by(Prediction.confidence.desc())
    ).all()
    rows = sorted(rows, key=lambda row: row[0].sha256 in picks)
    return list({plate: (upload, answer) for upload, answer, plate in rows}.values())


def _draw(
    session: Session, plates: list[tuple[Upload, Prediction]], picks: dict[str, Pick]
) -> None:
    """Each plate is in one draw only, so old and new ones have the same chance."""
    fresh = {upload.sha256 or "": answer for upload, answer in plates if upload.sha256 not in picks}
    drawn = sum(pick.kind == RANDOM for pick in picks.values())
    wanted = math.ceil(RANDOM_SHARE * (len(picks) + len(fresh))) - drawn
    for place, sha256 in enumerate(sorted(fresh, key=fingerprint)):
        kind = RANDOM if place < wanted else PASSED
        picks[sha256] = Pick(sha256=sha256, kind=kind, prediction_id=fresh[sha256].id)
        session.add(picks[sha256])


def _most_telling(
    plates: list[tuple[Upload, Prediction]], limit: int
) -> list[tuple[Upload, Prediction]]:
    """Unfamiliar first, then the least sure, taking the suggested classes in turn."""
    ranked = sorted(plates, key=lambda row: (row[1].novelty <= 1, row[1].confidence))
    doubtful = [row for row in ranked if row[1].review_reason]
    return in_turns(doubtful, lambda row: row[1].label)[:limit]
