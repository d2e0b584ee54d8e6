"""How things stand, from the database alone."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from petri_core.candidates.usual import usual_models
from petri_core.intake.catalogue import problems
from petri_core.lab import Lab
from petri_core.promotion.registry import reign
from petri_core.reports.account import Account, Table, figure
from petri_core.reports.runs import with_problems
from petri_core.review.audit import audit_sentence
from petri_core.scoring.backlog import SCORABLE
from petri_core.scoring.batch import TO_REVIEW, WAITING
from petri_core.scoring.counts import TO_RECOUNT, UNCOUNTED
from petri_core.storage.database import noted
from petri_core.storage.tables import (
    IN_BUCKET,
    Champion,
    ColonyCount,
    Evaluation,
    Fact,
    Model,
    Photo,
    Prediction,
    Upload,
    now,
)
from petri_core.tasks import TASKS
from petri_core.text import counted, listed


def status(lab: Lab) -> Account:
    champion, finder, counter = (reign(lab, task) for task in TASKS)
    account = Account("There is no champion yet.")
    if champion.model:
        row = next(row for row in model_rows(lab) if row["version"] == champion.version)
        measured = row["held_out"] is not None and (
            f", with macro F1 {figure(row['held_out'])} on "
            f"{counted(row['held_out_plates'], 'held-out plate')}"
        )
        account.headline = f"The champion is {champion.version}{measured or ''}."
    for current in (champion, finder, counter):
        if current.pinned:
            account.to_do.append(f"{current.version} is pinned. Unpin it to let nights promote.")
        if current.model and current.model.damaged:
            account.to_do.append(f"{current.version} is damaged. Retrain, or roll back.")
    with lab.db.reading() as session:
        night, scoring = session.get(Fact, "night classify"), session.get(Fact, "scoring")
        drift = noted(session, "drift").get("warnings", [])
        backup = session.get(Fact, "backup")
        doubtful = select(func.count(Upload.id)).join(
            Prediction, Prediction.id == Upload.prediction_id
        )
        to_review = session.scalar(doubtful.where(IN_BUCKET, TO_REVIEW))
        waiting = session.scalar(select(func.count(Upload.id)).where(*SCORABLE, WAITING)) or 0
        labelled = select(Photo.label, func.count(Photo.plate.distinct()), func.count())
        classes = session.execute(labelled.where(Photo.label.is_not(None)).group_by(Photo.label))
        rows = sorted(
            [label or "", f"{plates:,}", f"{photos:,}"] for label, plates, photos in classes
        )
        troubles = problems(session)
        counts = _counts(session) if lab.settings.count_colonies else "."
        counting = noted(session, "night count")
    if night and night.value["failed"]:
        account.to_do.append("The last retrain failed. `petri doctor` looks for the cause.")
    elif night and now() - night.noted_at > timedelta(hours=lab.settings.silent_hours):
        account.to_do.append("Nights have stopped. `petri doctor` looks for the cause.")
    account.to_do += dict.fromkeys([*(night.value["to_tell"] if night else []), *drift])
    if counting.get("failed"):
        account.to_do.append(f"The counter's last retrain failed. {counting['headline']}")
    elif counting:
        counts += f" Its last retrain: {counting['headline']}"
    account.notes += filter(None, [audit_sentence(lab)])
    nightly = usual_models(lab, "classify") or lab.settings.models
    account.notes += [
        f"Last retrain: {_when(night.noted_at)}. {night.value['headline']}"
        if night
        else "No retrain of the classifier has run yet.",
        f"Waiting to be scored: {counted(waiting, 'photo')}. To review: {to_review:,}."
        + (f" Last scoring: {_when(scoring.noted_at)}." if scoring else ""),
        f"Nightly models: {listed(nightly) or 'the default ones'}.",
        f"Last backup: {_when(backup.noted_at) if backup else 'never'}.",
        f"Dish finder: {finder.version}.",
        f"Colony counter: {counter.version}{counts}",
        f"Bucket: {lab.bucket.address} (files put there directly show after the next run)",
        f"Database: {lab.db.address}",
    ]
    if rows:
        account.tables.append(Table("Labelled", ["Class", "Plates", "Photos"], rows))
    return with_problems(account, troubles)


def _counts(session: Session) -> str:
    doubtful = (
        select(func.count(Upload.id))
        .join(ColonyCount, ColonyCount.id == Upload.count_id)
        .where(TO_RECOUNT)
    )
    waiting = session.scalar(select(func.count(Upload.id)).where(*SCORABLE, UNCOUNTED)) or 0
    return f". Waiting: {counted(waiting, 'photo')}. To review: {session.scalar(doubtful):,}."


def model_rows(lab: Lab) -> list[dict[str, Any]]:
    """Every model with its newest held-out score, newest first."""
    newest = select(func.max(Evaluation.id)).group_by(Evaluation.version)
    models = (
        select(Model, Evaluation.value, Evaluation.held_out_plates, Champion.pinned)
        .outerjoin(Evaluation, (Evaluation.version == Model.version) & Evaluation.id.in_(newest))
        .outerjoin(Champion, Champion.version == Model.version)
        .where(~Model.pruned)
        .order_by(Model.number.desc())
    )
    with lab.db.reading() as session:
        return [
            {
                "version": model.version,
                "task": model.task,
                "model": model.name,
                "trained_at": _when(model.trained_at) if model.folder else None,
                "validation": model.validation_score,
                "held_out": value,
                "held_out_plates": plates,
                "is_champion": pinned is not None,
                "pinned": bool(pinned),
                "withdrawn": model.withdrawn,
                "damaged": model.damaged,
            }
            for model, value, plates, pinned in session.execute(models)
        ]


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
