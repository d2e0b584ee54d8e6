"""Knows a night on which nothing can happen, without looking at any photo's record."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version as package_version

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from petri_core.errors import DamagedBundleError
from petri_core.fingerprint import fingerprint
from petri_core.intake.catalogue import Intake
from petri_core.lab import Lab
from petri_core.promotion.comparison import Comparison
from petri_core.promotion.store import load_bundle
from petri_core.reports.account import Account
from petri_core.reports.night import headline, models_table
from petri_core.reports.page.publish import keep_last_report
from petri_core.storage.database import note, noted
from petri_core.storage.tables import Champion, Fact, Model, Photo


def givens(lab: Lab, task: str, chosen: Sequence[str], intake: Intake) -> str:
    """Stands for what a night starts from, apart from its task's models. Read before freezing."""
    with lab.db.reading() as session:
        catalogue = session.get_one(Fact, "catalogue").noted_at.isoformat()
        finder = session.get_one(Champion, "dish").version if task != "dish" else None
        copied = session.scalar(select(func.count()).where(Photo.copied))  # after the catalogue
    settings = lab.settings.model_dump(mode="json")
    parts = catalogue, copied, finder, settings, list(chosen), asdict(intake.problems)
    return fingerprint(package_version("petri"), *parts)


def remember(lab: Lab, given: str, tonight: Account, comparison: Comparison | None) -> None:
    """Stores the account of a next night that finds everything as this one leaves it."""
    if comparison is None or any(candidate.failure for candidate in comparison.candidates):
        return
    before, decision = comparison.before, comparison.decision
    if before.model is not comparison.champion:  # it was damaged
        return
    if decision and decision.action == "promoted":
        before = replace(before, model=comparison.challenger, revision=before.revision + 1)
    candidates = [replace(candidate, trained_now=False) for candidate in comparison.candidates]
    again = replace(comparison, before=before, candidates=candidates, decision=None)
    settled = models_table(again)
    tables = [settled if table.title == settled.title else table for table in tonight.tables]
    account = replace(tonight, headline=headline(lab, again), tables=tables)
    models = [before.model, *(candidate.model for candidate in candidates)]
    with lab.db.writing() as session:
        note(
            session,
            f"quiet {before.task}",
            given=given,
            revision=before.revision,
            newest=_newest_model(session, before.task),
            models={model.version: model.withdrawn for model in models if model},
            account=asdict(account),
        )


def recall(lab: Lab, task: str, chosen: Sequence[str], intake: Intake) -> Account | None:
    """The account of a night with nothing to do, if this is one."""
    given = givens(lab, task, chosen, intake)
    with lab.db.reading() as session:
        last = noted(session, f"quiet {task}")
        today = {"given": given, "revision": session.get_one(Champion, task).revision}
        if not (today | {"newest": _newest_model(session, task)}).items() <= last.items():
            return None
        models = [session.get_one(Model, version) for version in last["models"]]
    if any(m.damaged or m.pruned or m.withdrawn != last["models"][m.version] for m in models):
        return None
    try:
        for model in models:
            load_bundle(lab, model)
    except DamagedBundleError:
        return None
    account = Account.from_dict(last["account"])
    return account if not lab.settings.report or keep_last_report(lab, account, task) else None


def _newest_model(session: Session, task: str) -> int | None:
    return session.scalar(select(func.max(Model.number)).where(Model.task == task))
