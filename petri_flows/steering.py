"""What staff decide by hand. Each docstring is the help that they read in the Prefect UI."""

from typing import Annotated

from prefect import flow
from prefect.runtime import flow_run
from pydantic import Field

from petri_core.intake import corrections
from petri_core.lab import open_lab
from petri_core.promotion import registry
from petri_core.reports.account import Account
from petri_core.reports.review import NONE_WAITING, review_items, review_sheet
from petri_core.storage.tables import now
from petri_core.tasks import Task
from petri_core.text import counted
from petri_flows.flows import then_score
from petri_flows.steps import accounted, step

# A change by hand is never tried again: if the first try got through, a second rollback would
# withdraw another model.


@flow(flow_run_name="promote {version}")
@accounted
def promote(version: str, pin: bool = False, reason: str = "") -> Account:
    """Makes a stored model the champion, without comparing it.

    Args:
        version: The model's version, such as dinov2-probe-v3. Each retrain lists them.
        pin: Also stop later nights from replacing it.
        reason: Why, for the history.
    """
    decision = registry.promote(step(open_lab)(), version, by=_who(), reason=reason, pin=pin)
    return then_score(Account(decision.reason))


@flow(flow_run_name="roll back {task}")
@accounted
def rollback(task: Task = "classify", reason: str = "") -> Account:
    """Withdraws the champion, restores and pins the one before, and corrects its answers.

    Args:
        task: `classify` labels plates, `dish` finds the dish, and `count` counts colonies.
        reason: Why, for the history.
    """
    decision = registry.rollback(step(open_lab)(), task, by=_who(), reason=reason)
    return then_score(Account(decision.reason, to_do=["Mend the cause, then run `unpin`."]))


@flow(flow_run_name="pin {task}")
@accounted
def pin(task: Task = "classify", reason: str = "") -> Account:
    """Keeps the champion as it is. Nights still train and compare, but promote nothing.

    Args:
        task: `classify` labels plates, `dish` finds the dish, and `count` counts colonies.
        reason: Why, for the history.
    """
    return Account(registry.set_pin(step(open_lab)(), task, True, by=_who(), reason=reason).reason)


@flow(flow_run_name="unpin {task}")
@accounted
def unpin(task: Task = "classify", reason: str = "") -> Account:
    """Lets nights replace the champion again.

    Args:
        task: `classify` labels plates, `dish` finds the dish, and `count` counts colonies.
        reason: Why, for the history.
    """
    return Account(registry.set_pin(step(open_lab)(), task, False, by=_who(), reason=reason).reason)


@flow(name="correct-label", flow_run_name="correct a label")
@accounted
def correct_label(photo: str, label: str, new_class: bool = False) -> Account:
    """Gives one photo its right label. This beats its folder and any sheet uploaded before.

    Args:
        photo: Its file name or its path in the bucket, such as labelled/ecoli/IMG_0042.jpg.
        label: The right class.
        new_class: Turn this on if the class does not exist yet.
    """
    return Account(
        corrections.correct_label(step(open_lab)(), photo, label, new_class=new_class, by=_who())
    )


@flow(name="rename-class", flow_run_name="rename a class")
@accounted
def rename_class(old: str, new: str, merge: bool = False) -> Account:
    """Renames a class in the labels and in the champion's answers.

    Args:
        old: Its name now.
        new: Its new name. Its own name confirms a class that was held as a likely typo.
        merge: Turn this on if the new name is another class, and the two are to be one for good.
    """
    return Account(corrections.rename_class(step(open_lab)(), old, new, merge=merge))


@flow(name="exclude-photo", flow_run_name="exclude a photo")
@accounted
def exclude_photo(photo: str, undo: bool = False) -> Account:
    """Leaves a photo out of all later training and comparing. The file stays where it is.

    Args:
        photo: Its file name or its path in the bucket, such as labelled/ecoli/IMG_0042.jpg.
        undo: Let an excluded photo back in.
    """
    return Account(corrections.set_excluded(step(open_lab)(), photo, not undo))


@flow(name="separate-photo", flow_run_name="separate a photo")
@accounted
def separate_photo(photo: str, undo: bool = False) -> Account:
    """Says that a photo does not show the same dish as those it was joined with.

    Args:
        photo: Its file name or its path in the bucket, as reports/checks.xlsx gives it.
        undo: Let it be joined again.
    """
    return Account(corrections.set_apart(step(open_lab)(), photo, not undo))


@flow(name="export-review", flow_run_name="export plates to review")
@accounted
def export_review(plates: Annotated[int, Field(ge=0, le=2000)] = 100) -> Account:
    """Writes the plates most worth labelling to a sheet under reports/review/.

    Args:
        plates: How many doubtful plates to include. A few random ones are added.
    """
    lab = step(open_lab)()
    if not (items := step(review_items)(lab, plates)):
        return Account(NONE_WAITING)
    key = f"reports/review/{now().astimezone(lab.settings.zone()):%Y-%m-%d-%H%M%S}.xlsx"
    lab.bucket.write(key, step(review_sheet)(lab, items))
    return Account(
        f"{counted(len(items), 'plate')} to label: {key}",
        to_do=["Download it, fill in the column `label`, and upload it to labelled/."],
    )


def _who() -> str:
    return f"Prefect run {flow_run.id}"
