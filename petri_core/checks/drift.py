"""Whether recent photos, or their classes, have moved away from the training data.

Each test asks for a shift that is both beyond chance and large. With enough photos any day differs
from any other, and an alarm that rings every day is soon ignored.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from petri_core.models.familiarity import MARGIN

FEWEST_PLATES = 20
CHANCE = 0.01
UNFAMILIAR_SHARE = 0.25
# A little beyond where 95% of the training plates lie.
FAR_OUT = 1.05 / MARGIN
MIX_SHIFT = 0.25
# In CIE L*a*b*, where 2 is just visible. Lightness counts half: it varies with every pour.
COLOUR_SHIFT = 8
COLOUR_WEIGHTS = (0.5, 1, 1)
STANDARD_ERRORS = 3

Coloured = tuple[str, Sequence[float]]
"""A plate's class and its agar's colour."""


def photos_have_moved(novelties: Sequence[float]) -> bool:
    """One novelty for each recent plate. Some plates far out, or most of them somewhat."""
    if len(novelties) < FEWEST_PLATES:
        return False
    return bool(
        np.mean(np.array(novelties) > 1) >= UNFAMILIAR_SHARE or np.median(novelties) > FAR_OUT
    )


def colour_has_moved(recent: Sequence[Coloured], learnt: Sequence[Coloured]) -> bool:
    """Whether the agar's colour has shifted, class by class, since each may have its own medium.

    Features that were learnt on varied media hardly notice one more, though a person would.
    """
    usual = defaultdict(list)
    for label, colour in learnt:
        usual[label].append(colour)
    means = {label: np.mean(colours, axis=0) for label, colours in usual.items()}
    known = [(label, colour) for label, colour in recent if label in means]
    if len(known) < FEWEST_PLATES:
        return False
    shifts = np.array([colour - means[label] for label, colour in known]) * COLOUR_WEIGHTS
    # The classes' own means are uncertain too.
    answers = Counter(label for label, _ in known)
    share = 1 / len(known) + sum((n / len(known)) ** 2 / len(usual[c]) for c, n in answers.items())
    error = np.sqrt(shifts.var(axis=0).sum() * share)
    return bool(np.linalg.norm(shifts.mean(axis=0)) > max(COLOUR_SHIFT, STANDARD_ERRORS * error))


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
