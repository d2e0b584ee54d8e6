"""Says which answers go unreviewed, and how that rule does on the held-out plates."""

from dataclasses import dataclass

import numpy as np

from petri_core.candidates.job import weights_of
from petri_core.errors import DamagedBundleError
from petri_core.intake.classes import ClassNames
from petri_core.intake.snapshot import Snapshot
from petri_core.intake.splits import HELD_OUT
from petri_core.lab import Lab
from petri_core.promotion.comparison import Comparison
from petri_core.promotion.store import all_evidence, load_bundle
from petri_core.reports.account import Account
from petri_core.scoring.batch import review_threshold
from petri_core.scoring.trust import plates_to_show
from petri_core.storage.tables import Evaluation, Model
from petri_core.text import listed

# How much more of the held-out plates a model must spare from review to be worth a mention.
WORTH_A_CHANGE = 0.25


@dataclass(frozen=True)
class _Reach:
    threshold: float | None
    plates: int
    """That it did not fit."""
    share: float = 0
    accuracy: float | None = None


def add_trust(
    lab: Lab, account: Account, champion: Model, snapshot: Snapshot, comparison: Comparison
) -> None:
    challenger, scores = comparison.challenger, comparison.scores
    own = scores[champion.version]
    try:
        reach = _reach(lab, champion, snapshot, own)
        account.notes.append(_sentence(champion, reach, lab.settings.unreviewed_accuracy))
        if not challenger or challenger.version == champion.version:
            return
        if scores[challenger.version].value < own.value:
            return
        rival = _reach(lab, challenger, snapshot, scores[challenger.version])
    except DamagedBundleError as error:
        account.alert(str(error))
        return
    # The gate goes by macro F1 alone, so these gains are for a person to take.
    advice = f"{challenger.version} scores no lower. To use it, run `promote`."
    if rival.share - reach.share >= WORTH_A_CHANGE:
        account.alert(
            f"{champion.version} sends {1 - reach.share:.0%} of plates to review, and "
            f"{challenger.version} would send {1 - rival.share:.0%}. {advice}"
        )
    with lab.db.reading() as session:
        names = ClassNames(session)
    if left := sorted(
        set(map(names.name, champion.classes)) - {e.label for e in snapshot.examples}
    ):
        account.alert(
            f"{champion.version} can still answer {listed(left)}, a class no more. {advice}"
        )


def _reach(lab: Lab, model: Model, snapshot: Snapshot, evaluation: Evaluation) -> _Reach:
    bundle = load_bundle(lab, model)
    enough = review_threshold(lab, model, bundle)
    plates = round(sum(weight for *_, weight in all_evidence(model, bundle)))
    if enough is None:
        return _Reach(None, plates)
    examples = snapshot.part(HELD_OUT)
    weights = weights_of(examples)
    passed = weights * (np.array(evaluation.confidences) >= enough)
    right = np.array(evaluation.answers) == [example.label for example in examples]
    accuracy = passed @ right / passed.sum() if passed.any() else None
    return _Reach(enough, plates, passed.sum() / weights.sum(), accuracy)


def _sentence(model: Model, reach: _Reach, wanted: float) -> str:
    if reach.threshold is None:
        needed = plates_to_show(wanted)
        why = (
            f"That takes at least {needed} plates that it did not fit, and it has {reach.plates}"
            if reach.plates < needed
            else f"No confidence reaches that on the {reach.plates:,} plates that it did not fit"
        )
        return (
            f"Every answer needs review: {model.version} is not yet shown to be right "
            f"{100 * wanted:g}% of the time. {why}. Label more, or lower unreviewed_accuracy."
        )
    result = "" if reach.accuracy is None else f", and {reach.accuracy:.1%} of those are right"
    return (
        f"Ordinary plates answered with confidence {reach.threshold:.3f} or more need no review. "
        f"That is {reach.share:.0%} of the held-out plates{result}."
    )
