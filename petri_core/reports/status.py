"""How things stand, from the database alone."""

from datetime import datetime
from typing import Any

from sqlalchemy import func, select

from petri_core.intake.catalogue import problems
from petri_core.lab import Lab
from petri_core.promotion.registry import reign
from petri_core.reports.account import Account, Table, figure
from petri_core.reports.runs import with_problems
from petri_core.scoring.batch import SCORABLE, WAITING
from petri_core.storage.tables import Champion, Evaluation, Fact, Model, Photo, Upload
from petri_core.text import counted


def status(lab: Lab) -> Account:
    champion, finder = reign(lab, "classify"), reign(lab, "dish")
    account = Account("There is no champion yet.")
    if champion.model:
        row = next(row for row in model_rows(lab) if row["version"] == champion.version)
        measured = row["held_out"] is not None and (
            f", with macro F1 {figure(row['held_out'])} on "
            f"{counted(row['held_out_plates'], 'held-out plate')}"
        )
        account.headline = f"The champion is {champion.version}{measured or ''}."
    for current in (champion, finder):
        if current.pinned:
            account.to_do.append(f"{current.version} is pinned. Unpin it to let nights promote.")
        if current.model and current.model.damaged:
            account.to_do.append(f"{current.version} is damaged. Retrain, or roll back.")
    with lab.db.reading() as session:
        night, scoring = session.get(Fact, "night classify"), session.get(Fact, "scoring")
        waiting = session.scalar(select(func.count(Upload.id)).where(*SCORABLE, WAITING)) or 0
        labelled = select(Photo.label, func.count(Photo.plate.distinct()), func.count())
        classes = session.execute(labelled.where(Photo.label.is_not(None)).group_by(Photo.label))
        rows = sorted(
            [label or "", f"{plates:,}", f"{photos:,}"] for label, plates, photos in classes
        )
        troubles = problems(session)
    account.notes += [
        f"Last retrain: {_when(night.noted_at)}. {night.value['headline']}"
        if night
        else "No retrain has run yet.",
        f"Waiting to be scored: {counted(waiting, 'photo')}."
        + (f" Last scoring: {_when(scoring.noted_at)}." if scoring else ""),
        f"Dish finder: {finder.version}.",
        f"Bucket: {lab.bucket.address}",
        f"Database: {lab.db.address}",
    ]
    if rows:
        account.tables.append(Table("Labelled", ["Class", "Plates", "Photos"], rows))
    return with_problems(account, troubles)


def model_rows(lab: Lab) -> list[dict[str, Any]]:
    """Every model with its newest held-out score, newest first."""
    newest = select(func.max(Evaluation.id)).group_by(Evaluation.version)
    models = (
        select(Model, Evaluation.value, Evaluation.held_out_plates, Champion.pinned)
        .outerjoin(Evaluation, (Evaluation.version == Model.version) & Evaluation.id.in_(newest))
        .outerjoin(Champion, Champion.version == Model.version)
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
