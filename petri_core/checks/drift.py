"""Whether recent photos, or their classes, have moved away from the training data.

Each test asks for a shift that is both beyond chance and large. With enough photos any day differs
from any other, and an alarm that rings every day is soon ignored.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from petri_core.models.familiarity import MARGIN

FEWEST_PLATES = 20
CHANCE = 0.01
UNFAMILIAR_SHARE = 0.25
# A little beyond where 95% of the training plates lie.
FAR_OUT = 1.05 / MARGIN
MIX_SHIFT = 0.25


def photos_have_moved(novelties: Sequence[float]) -> bool:
    """One novelty for each recent plate. Some plates far out, or most of them somewhat."""
    if len(novelties) < FEWEST_PLATES:
        return False
    return bool(
        np.mean(np.array(novelties) > 1) >= UNFAMILIAR_SHARE or np.median(novelties) > FAR_OUT
    )


def grown_class(answers: Sequence[str], usual: Mapping[str, float]) -> str | None:
    """If the mix of answers differs from that on the labelled plates, the class that grew most."""
    from scipy.stats import chi2_contingency

    recent = Counter(answers)
    classes = [name for name in sorted({*recent, *usual}) if recent[name] or usual.get(name)]
    counts = np.array(
        [[recent[name] for name in classes], [usual.get(name, 0) for name in classes]]
    )
    if counts.sum(axis=1).min() < FEWEST_PLATES or len(classes) < 2:
        return None
    growth = counts[0] / counts[0].sum() - counts[1] / counts[1].sum()
    # The power divergence of 2/3 holds its chance better than chi-squared with rare classes.
    chance = chi2_contingency(counts, correction=False, lambda_="cressie-read").pvalue
    moved = np.abs(growth).sum() / 2 > MIX_SHIFT and chance < CHANCE
    return classes[int(growth.argmax())] if moved else None
