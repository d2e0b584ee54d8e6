"""How sure an answer must be to go unreviewed, from plates that the model did not fit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from petri_core.models.bundle import Trust
from petri_core.promotion.metrics import Floats

DOUBT = 0.05
"""The chance that the true accuracy lies below its lower bound."""
# Few, since each look is another chance for luck to pass a threshold.
STEPS = 20
# A good model could meet the target on average with every answer, even those that are likely wrong.
LEAST_CONFIDENCE = 0.5
MOST_EVIDENCE = 5000


def measure_trust(
    probabilities: Floats, labels: NDArray[np.int64], weights: Floats, classes: list[str]
) -> Trust:
    said = probabilities.argmax(axis=1)
    answers = np.bincount(said, weights, len(classes)).tolist()
    evidence = np.column_stack([probabilities.max(axis=1), said == labels, weights])
    return Trust(
        evidence=evidence[:MOST_EVIDENCE].round(6).tolist(),
        answers=dict(zip(classes, answers, strict=True)),
    )


def threshold(evidence: Sequence[Sequence[float]], accuracy: float) -> float | None:
    """The lowest confidence at which answers are shown to be that accurate, if there is one."""
    if accuracy == 0 or not evidence:
        return None if accuracy else 0
    confidence, right, weights = np.array(evidence).T
    steps = np.quantile(confidence, np.linspace(0, 1, STEPS, endpoint=False), method="lower")
    for step in np.unique(np.maximum(steps, LEAST_CONFIDENCE)):
        sure = weights * (confidence >= step)
        if interval(sure @ right, sure.sum())[0] >= accuracy:
            return float(step)
    return None


def interval(right: float, plates: float) -> tuple[float, float]:
    """Clopper and Pearson's bounds on a share. Each is wrong one time in twenty."""
    from scipy.special import betaincinv

    wrong = max(plates - right, 0)
    low = betaincinv(right, wrong + 1, DOUBT) if right else 0
    high = betaincinv(right + 1, wrong, 1 - DOUBT) if wrong else 1
    return float(low), float(high)


def plates_to_show(accuracy: float) -> int:
    """The fewest plates, all right, whose lower bound reaches `accuracy`."""
    return int(np.ceil(np.log(DOUBT) / np.log(accuracy)))
