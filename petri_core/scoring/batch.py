"""Labels what is waiting under unlabelled/."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from petri_core.intake.classes import ClassNames
from petri_core.intake.originals import MissingPhotoError
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle
from petri_core.promotion.store import all_evidence, load_bundle
from petri_core.scoring.answers import Opinion, answer
from petri_core.scoring.backlog import SCORABLE, Backlog, Recorder
from petri_core.scoring.log import amended, append
from petri_core.scoring.reasons import made_unsure
from petri_core.storage.database import note
from petri_core.storage.tables import IN_BUCKET, Model, Photo, Prediction, Upload, now

WAITING = Upload.prediction_id.is_(None) & IN_BUCKET
TO_REVIEW = Prediction.review_reason.is_not(None) & Prediction.confirmed_label.is_(None)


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


def queue_all(lab: Lab) -> None:
    with lab.db.writing() as session:
        present = update(Upload).where(*SCORABLE, IN_BUCKET)
        session.execute(present.where(Upload.prediction_id.is_not(None)).values(rescore=True))


def score_due(lab: Lab, since: int) -> Scoring:
    """Sums up the log after the id `since`, which has the answers of other workers too."""
    model = LABELS.clear(lab)
    scoring = _summed_up(lab, since)
    if model:
        scoring.version = model.version
    if model and scoring.labels:
        from petri_core.review.drift import check_drift

        scoring.drift = check_drift(lab)
        scoring.all_reviewed = review_threshold(lab, model, load_bundle(lab, model)) is None
    with lab.db.writing() as session:
        scoring.waiting = session.scalar(select(func.count()).where(*SCORABLE, WAITING)) or 0
        if model:
            note(session, "scoring")
    return scoring


def _summed_up(lab: Lab, since: int) -> Scoring:
    scoring = Scoring()
    entries = (
        select(Prediction.event, Prediction.label, Prediction.review_reason, Model.withdrawn)
        .add_columns(func.coalesce(Upload.plate_id, Upload.key))
        .join(Model)
        .join(Upload, Upload.id == Prediction.upload_id)
        .where(Prediction.id > since, Prediction.event != "confirmed")
        .where(~Model.withdrawn | (Upload.prediction_id == Prediction.id))
    )
    with lab.db.reading() as session:
        for event, label, reason, withdrawn, plate in session.execute(entries):
            if withdrawn:
                scoring.stranded.append(plate)
                continue
            scoring.scored += event == "scored"
            scoring.rescored += event == "rescored"
            scoring.need_review += reason is not None
            scoring.labels[label] += 1
    return scoring


def review_threshold(lab: Lab, model: Model, bundle: Bundle) -> float | None:
    from petri_core.scoring.trust import threshold

    return threshold(all_evidence(model, bundle), lab.settings.unreviewed_accuracy)


Results = dict[str, tuple[Opinion, list[str]]]
"""Each photo's opinion and flaws."""


class _Scorer:
    def __init__(self, lab: Lab, model: Model) -> None:
        from petri_core.scoring.classifier import Classifier
        from petri_core.scoring.features import StoredPhotos

        bundle = load_bundle(lab, model)
        self._classifier = Classifier(bundle)
        self._photos = StoredPhotos(lab, bundle.read, cache_trained=False)
        self._version, self._threshold = model.version, review_threshold(lab, model, bundle)

    def __call__(self, uploads: Sequence[Upload]) -> Recorder:
        return partial(self._record, self._score(sorted({u.sha256 for u in uploads if u.sha256})))

    def _score(self, hashes: Sequence[str]) -> Results:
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
            return self._score([sha256 for sha256 in hashes if sha256 != lost.sha256])
        return {sha: (opinion, flaws[sha]) for sha, opinion in zip(hashes, opinions, strict=True)}

    def _record(self, results: Results, session: Session, uploads: Sequence[Upload]) -> None:
        names = ClassNames(session)
        labels = select(Photo.sha256, Photo.label).where(Photo.sha256.in_(results))
        confirmed = {sha256: label for sha256, label in session.execute(labels)}
        earlier = select(Prediction).where(Prediction.id.in_(u.prediction_id for u in uploads))
        lasts = {prediction.upload_id: prediction for prediction in session.scalars(earlier)}
        entries, stranded = [], []
        for upload in uploads:
            upload.rescore, last = False, lasts.get(upload.id)
            if upload.sha256 in results:
                opinion, flaws = results[upload.sha256]
                prediction = Prediction(
                    event="rescored" if last else "scored",
                    previous_label=last.label if last else None,
                    confirmed_label=confirmed[upload.sha256],
                    version=self._version,
                    scored_at=now(),
                    **asdict(answer(opinion, names, flaws, self._threshold)),
                )
                entries.append((upload, prediction))
            elif last and session.get_one(Model, last.version).withdrawn:
                reasons = made_unsure(last.review_reason)
                stranded.append((upload, amended(last, "rescored", review_reason=reasons)))
        append(session, entries + stranded)


LABELS = Backlog("classify", WAITING | Upload.rescore, Upload.prediction_id, _Scorer)
