"""Says which answers go unreviewed, and how that rule does on the held-out plates."""

import numpy as np

from petri_core.candidates.job import weights_of
from petri_core.errors import DamagedBundleError
from petri_core.intake.snapshot import Snapshot
from petri_core.intake.splits import HELD_OUT
from petri_core.lab import Lab
from petri_core.promotion.store import load_bundle
from petri_core.scoring.trust import plates_to_show, threshold
from petri_core.storage.tables import Evaluation, Model


def trust_sentence(lab: Lab, model: Model, snapshot: Snapshot, evaluation: Evaluation) -> str:
    try:
        trust = load_bundle(lab, model).manifest.trust
    except DamagedBundleError as error:
        return str(error)
    wanted = lab.settings.unreviewed_accuracy
    enough = threshold(trust, wanted)
    if enough is None:
        plates, needed = round(sum(trust.answers.values())), plates_to_show(wanted)
        why = (
            f"That takes at least {needed} plates that it did not fit, and it has {plates}"
            if plates < needed
            else f"No confidence reaches that on the {plates:,} plates that it did not fit"
        )
        return (
            f"Every answer needs review: {model.version} is not yet shown to be right "
            f"{100 * wanted:g}% of the time. {why}. Label more, or lower unreviewed_accuracy."
        )
    examples = snapshot.part(HELD_OUT)
    confidences, weights = np.array(evaluation.confidences), weights_of(examples)
    passed = weights * ((confidences >= enough) & (confidences > 0))
    right = np.array(evaluation.answers) == [example.label for example in examples]
    result = f", and {passed @ right / passed.sum():.1%} of those are right" if passed.any() else ""
    return (
        f"Ordinary plates answered with confidence {enough:.3f} or more need no review. "
        f"That is {passed.sum() / weights.sum():.0%} of the held-out plates{result}."
    )
