"""The account of a retrain: what was decided, why, and what needs a person."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict

from sqlalchemy import select

from petri_core.candidates.orders import Candidate
from petri_core.errors import UnavailableError, explained
from petri_core.intake.catalogue import Intake
from petri_core.intake.classes import ClassNames
from petri_core.intake.colonies import SEGMENT
from petri_core.intake.snapshot import Snapshot
from petri_core.intake.splits import HELD_OUT, TRAIN, VALIDATION, plates_until
from petri_core.lab import Lab
from petri_core.promotion.comparison import Comparison, last_verdict, refused_too_often
from petri_core.promotion.registry import reign
from petri_core.reports.account import Account, Table, figure
from petri_core.reports.checks import add_checks
from petri_core.reports.runs import with_problems
from petri_core.reports.trust import add_trust
from petri_core.review.audit import audit_sentence
from petri_core.storage.database import note
from petri_core.storage.tables import Photo
from petri_core.tasks import METRICS
from petri_core.text import counted, listed

SCALES = {
    1: "Scores run from 0 to 1, and 1 is perfect.",
    -1: "The error is in colonies a plate, and 0 is perfect.",
}
LEGEND = (
    "The champion is the model in use. Validation plates pick its challenger; held-out plates, "
    "which no model learns from, decide between the two. "
    "p is the chance that luck alone would give such a result."
)


def night_account(
    lab: Lab, intake: Intake, snapshot: Snapshot, comparison: Comparison | None
) -> Account:
    if comparison is None:
        account = Account("Nothing was trained.", to_do=[snapshot.shortfall() or ""])
    else:
        account = Account(headline(lab, comparison), tables=[models_table(comparison)])
        failed = [candidate for candidate in comparison.candidates if candidate.failure]
        for candidate in failed:
            account.alert(f"{candidate.name} failed. {candidate.failure}")
        if failed and len(failed) == len(comparison.candidates):
            account.failed = True
            account.headline = " ".join(["No model could be trained.", *account.to_do])
            account.to_do, account.to_tell = [], []
        if comparison.before.model and comparison.champion is not comparison.before.model:
            account.alert(
                f"The stored files of {comparison.before.version} were damaged. Check the disk."
            )
        if refused_too_often(lab, snapshot.task):
            account.alert("Three challengers running were refused. Read champion_history.")
    current = reign(lab, snapshot.task)
    if current.pinned:
        account.to_do.append(f"{current.version} is pinned. Unpin it to let nights promote again.")
    if comparison and not current.model and not account.failed:
        account.to_do.append("There is no champion yet. Label more plates.")
    if snapshot.task == "count":
        _add_counted(account, snapshot)
    elif snapshot.examples:
        _add_plates(account, snapshot, lab.settings.gate.class_plates)
    if snapshot.task == "classify":
        if comparison and current.model and current.version in comparison.scores:
            add_trust(lab, account, current.model, snapshot, comparison)
        account.notes += filter(None, [audit_sentence(lab)])
        account.to_do += _unknown_merges(lab)
        candidates = comparison.candidates if comparison else []
        add_checks(lab, account, snapshot, [c.model for c in candidates if c.model])
    return with_problems(account, intake.problems)


def record_night(lab: Lab, task: str, account: Account) -> None:
    with lab.db.writing() as session:
        note(session, f"night {task}", **asdict(account))
        if task == "classify" and not account.failed:
            note(session, "retrain")


@contextmanager
def recording_failure(lab: Lab, task: str) -> Iterator[None]:
    """So that `petri status` does not show the last good night as the last one."""
    try:
        yield
    except Exception as error:
        with suppress(UnavailableError):
            record_night(lab, task, Account(explained(error), failed=True))
        raise


def headline(lab: Lab, comparison: Comparison) -> str:
    if comparison.decision:
        return comparison.decision.reason
    before = comparison.before
    trained_now = any(candidate.trained_now for candidate in comparison.candidates)
    opening = "" if trained_now else "Nothing new to learn from, so nothing was trained. "
    if not comparison.candidates and comparison.champion:
        score = comparison.scores[comparison.champion.version]
        return (
            f"{score.version} has a {METRICS[before.task].name} of {figure(score.value)} on "
            f"{counted(score.held_out_plates, 'held-out plate')}. Nothing was trained: it "
            "takes boxes or points to teach density, and those or segments to teach microbianet."
        )
    if comparison.challenger is None:
        stays = f", so {before.version} stays" if before.version else ""
        return f"{opening}No candidate can compete tonight{stays}."
    if comparison.challenger.version == before.version:
        return f"{opening}{before.version} is still the best candidate, and stays the champion."
    last = last_verdict(lab, before.task)
    return f"{opening}The last decision stands: {last.reason if last else ''}"


def models_table(comparison: Comparison) -> Table:
    metric = METRICS[comparison.before.task]
    before, rows = comparison.before, []
    candidates = list(comparison.candidates)
    if before.model and before.version not in [c.model.version for c in candidates if c.model]:
        candidates.append(Candidate(before.model.name, before.model))
    for candidate in candidates:
        if (model := candidate.model) is None:
            rows.append([candidate.name, "", "", "failed"])
            continue
        roles = {
            f"trained in {model.seconds:.0f} s": candidate.trained_now,
            "champion before this run": model.version == before.version,
            "challenger": model is comparison.challenger and model.version != before.version,
            "withdrawn by a rollback": model.withdrawn,
        }
        score = comparison.scores.get(model.version)
        rows.append(
            [
                model.version,
                figure(model.validation_score),
                figure(score.value if score else None),
                ", ".join(role for role, holds in roles.items() if holds),
            ]
        )
    header = ["Model", f"Validation {metric.name}", f"Held-out {metric.name}", "Note"]
    return Table("Models", header, rows, f"{SCALES[metric.sign]} {LEGEND}")


def _add_plates(account: Account, snapshot: Snapshot, enough_held_out: int) -> None:
    plates = defaultdict(set)
    for example in snapshot.examples:
        plates[example.label, example.split].add(example.plate)
    classes = sorted({label for label, _ in plates})
    splits = (TRAIN, VALIDATION, HELD_OUT)
    rows = []
    for label in classes:
        held = {split: len(plates[label, split]) for split in splits}
        needed = plates_until(held, enough_held_out)
        rows.append([label, *(f"{count:,}" for count in held.values()), f"{needed or ''}"])
    header = ["Class", "Train", "Validation", "Held out", "More needed to measure it well"]
    account.tables.append(Table(_title(snapshot), header, rows))
    unmeasured = [label for label in classes if not plates[label, HELD_OUT]]
    if unmeasured and not snapshot.shortfall():
        account.notes.append(f"Not yet measurable, with no plate held out: {listed(unmeasured)}.")


def _add_counted(account: Account, snapshot: Snapshot) -> None:
    plates = defaultdict(set)
    for example in snapshot.examples:
        kind = "Counts alone" if example.only_counted else "Boxes or points"
        plates["Segments" if example.label == SEGMENT else kind, example.split].add(example.plate)
    rows = [
        [kind, *(f"{len(plates[kind, split]):,}" for split in (TRAIN, VALIDATION, HELD_OUT))]
        for kind in sorted({kind for kind, _ in plates})
    ]
    if rows:
        header = ["Labels", "Train", "Validation", "Held out"]
        account.tables.append(Table(_title(snapshot), header, rows))


def _title(snapshot: Snapshot) -> str:
    return f"Plates ({counted(len(snapshot.examples), 'photo')}, snapshot {snapshot.name})"


def _unknown_merges(lab: Lab) -> list[str]:
    with lab.db.reading() as session:
        names, labels = ClassNames(session), set(session.scalars(select(Photo.label).distinct()))
    parts = [part for parts in lab.settings.merge_classes.values() for part in parts]
    unknown = [part for part in parts if names.spelt(part) not in labels]
    return [f"merge_classes names {listed(unknown)}, which labels no photo."] if unknown else []
