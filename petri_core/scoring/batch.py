"""Scores what is waiting under unlabelled/, new photos first."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial

from sqlalchemy import func, or_, select, update

from petri_core.intake.classes import ClassNames
from petri_core.intake.originals import MissingPhotoError
from petri_core.lab import Lab
from petri_core.progress import Progress
from petri_core.promotion.registry import reign
from petri_core.promotion.store import all_evidence, load_bundle
from petri_core.scoring.answers import Opinion, answer, made_unsure
from petri_core.scoring.log import amended, append
from petri_core.storage.database import chunks, note
from petri_core.storage.tables import IN_BUCKET, Champion, Model, Photo, Prediction, Upload, now

log = logging.getLogger(__name__)

BATCH = 64
SCORABLE = (Upload.area == "unlabelled", Upload.kind == "photo", Upload.unreadable.is_(None))
WAITING = Upload.prediction_id.is_(None) & IN_BUCKET
TO_REVIEW = Prediction.review_reason.is_not(None) & Prediction.confirmed_label.is_(None)
NEW_FIRST = (Upload.prediction_id.is_not(None), Upload.id)


@dataclass
class Scoring:
    version: str | None = None
    scored: int = 0
    rescored: int = 0
    need_review: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    waiting: int = 0
    all_reviewed: bool = False
    """No confidence of the champion's is shown to be enough."""
    stranded: list[str] = field(default_factory=list)
    """Plates that keep a withdrawn model's answer, since their photos are gone."""
    drift: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Scored:
    opinion: Opinion
    flaws: list[str]
    threshold: float | None


def queue_all(lab: Lab) -> None:
    with lab.db.writing() as session:
        present = update(Upload).where(*SCORABLE, IN_BUCKET)
        session.execute(present.where(Upload.prediction_id.is_not(None)).values(rescore=True))


def score_due(lab: Lab) -> Scoring:
    """Starts over whenever the champion changes, so that no answer comes from a former one."""
    scoring = Scoring()
    while (model := reign(lab, "classify").model) and not _score_with(lab, model, scoring):
        log.info("The champion has changed; going on with the new one.")
    if scoring.labels:
        from petri_core.review.drift import check_drift

        scoring.drift = check_drift(lab)
    with lab.db.writing() as session:
        scoring.waiting = session.scalar(select(func.count()).where(*SCORABLE, WAITING)) or 0
        if model:
            note(session, "scoring")
    return scoring


def _score_with(lab: Lab, model: Model, scoring: Scoring) -> bool:
    """Returns whether `model` stayed the champion to the end."""
    scoring.version = model.version
    due = select(Upload.id, Upload.sha256).where(*SCORABLE, or_(WAITING, Upload.rescore))
    with lab.db.reading() as session:
        queue = session.execute(due.order_by(*NEW_FIRST)).all()
    if not queue:
        return True
    scorer = _Scorer(lab, model)
    scoring.all_reviewed = scorer.threshold is None
    progress = Progress(log, "Scored", len(queue), "photo")
    for batch in chunks(queue, BATCH):
        results = scorer.score(sorted({sha256 for _, sha256 in batch if sha256}))
        if not _record(lab, model, [upload_id for upload_id, _ in batch], results, scoring):
            return False
        progress.advance(len(batch))
    return True


class _Scorer:
    def __init__(self, lab: Lab, model: Model) -> None:
        from petri_core.scoring.classifier import Classifier
        from petri_core.scoring.features import StoredPhotos
        from petri_core.scoring.trust import threshold

        bundle = load_bundle(lab, model)
        self._classifier, self._photos = (
            Classifier(bundle),
            StoredPhotos(lab, bundle.read, cache_trained=False),
        )
        self.threshold = threshold(all_evidence(model, bundle), lab.settings.unreviewed_accuracy)

    def score(self, hashes: Sequence[str]) -> dict[str, _Scored]:
        """Leaves out photos that left the bucket before they were prepared."""
        flaws: dict[str, list[str]] = {}
        for recipe in self._classifier.recipes:
            flaws = self._photos.prepared(recipe).fill(hashes)
            hashes = [sha256 for sha256 in hashes if sha256 in flaws]
        if not hashes:
            return {}
        try:
            opinions = self._classifier.opinions(partial(self._photos.features, hashes))
        except MissingPhotoError as lost:  # its prepared image has gone too
            return self.score([sha256 for sha256 in hashes if sha256 != lost.sha256])
        return {
            sha256: _Scored(opinion, flaws[sha256], self.threshold)
            for sha256, opinion in zip(hashes, opinions, strict=True)
        }


def _record(
    lab: Lab, model: Model, upload_ids: Sequence[int], results: dict[str, _Scored], scoring: Scoring
) -> bool:
    with lab.db.writing() as session:
        if session.get_one(Champion, "classify").version != model.version:
            return False
        names = ClassNames(session)
        still_due = (
            select(Upload, Photo, Prediction)
            .join(Photo, Photo.sha256 == Upload.sha256)
            .outerjoin(Prediction, Prediction.id == Upload.prediction_id)
            .where(Upload.id.in_(upload_ids), or_(WAITING, Upload.rescore))
            .order_by(*NEW_FIRST)
        )
        entries, stranded = [], []
        for upload, photo, last in session.execute(still_due).all():
            upload.rescore = False
            if result := results.get(photo.sha256):
                given = answer(result.opinion, names, result.flaws, result.threshold)
                prediction = Prediction(
                    event="rescored" if upload.prediction_id else "scored",
                    previous_label=last.label if last else None,
                    confirmed_label=photo.label,
                    version=model.version,
                    scored_at=now(),
                    **asdict(given),
                )
                entries.append((upload, prediction))
            elif last and session.get_one(Model, last.version).withdrawn:
                reasons = made_unsure(last.review_reason)
                stranded.append((upload, amended(last, "rescored", review_reason=reasons)))
        append(session, entries + stranded)
    scoring.stranded += [upload.plate_id or upload.key for upload, _ in stranded]
    for _, prediction in entries:
        scoring.scored += prediction.event == "scored"
        scoring.rescored += prediction.event == "rescored"
        scoring.need_review += prediction.review_reason is not None
        scoring.labels[prediction.label] += 1
    return True
