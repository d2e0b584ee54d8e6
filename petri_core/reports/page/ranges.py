"""Where a score would lie on many more plates like the held-out ones, about 9 times in 10."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from petri_core.promotion.metrics import plate_weights
from petri_core.promotion.permutation import by_plate
from petri_core.scoring.trust import DOUBT, interval


def macro_f1_range(
    score: float, labels: Sequence[str], plates: Sequence[str]
) -> tuple[float, float]:
    """Bounds as on a share, of as many plates as would be worth these.

    Every class counts alike, so the smallest ones set that number. A bootstrap would see no chance
    in a class of one plate, nor in six plates that are all right.
    """
    sizes = Counter(label for label, _ in set(zip(labels, plates, strict=True))).values()
    worth = len(sizes) ** 2 / sum(1 / size for size in sizes)
    return interval(score * worth, worth)


def mean_range(values: Sequence[float], plates: Sequence[str]) -> tuple[float, float] | None:
    """Student's bounds on the mean by plate. One plate gives none."""
    means = by_plate(plate_weights(plates) * np.asarray(values), plates)
    if len(means) < 2:
        return None
    reach = stdtrit(len(means) - 1, 1 - DOUBT) * means.std(ddof=1) / np.sqrt(len(means))
    return max(float(means.mean() - reach), 0), float(means.mean() + reach)
