"""How sure an answer must be to go unreviewed, from plates that the model did not fit."""

import numpy as np
from numpy.typing import NDArray

from petri_core.models.bundle import Step, Trust
from petri_core.promotion.metrics import Floats

DOUBT = 0.05
"""The chance that the true accuracy lies below its lower bound."""
STEPS = 20


def measure_trust(
    probabilities: Floats, labels: NDArray[np.int64], weights: Floats, classes: list[str]
) -> Trust:
    if not len(labels):
        return Trust(steps=[], answers={})
    confidence, said = probabilities.max(axis=1), probabilities.argmax(axis=1)
    thresholds = np.quantile(confidence, np.linspace(0, 1, STEPS, endpoint=False), method="lower")
    steps = []
    for threshold in np.unique(thresholds):
        sure = confidence >= threshold
        plates, right = weights[sure].sum(), weights[sure & (said == labels)].sum()
        steps.append(Step(float(threshold), float(plates), interval(right, plates)[0]))
    answers = np.bincount(said, weights, len(classes)).tolist()
    return Trust(steps=steps, answers=dict(zip(classes, answers, strict=True)))


def threshold(trust: Trust, accuracy: float) -> float | None:
    """The lowest confidence at which answers are shown to be that accurate, if there is one."""
    if accuracy == 0:
        return 0
    return next((step.confidence for step in trust.steps if step.accuracy >= accuracy), None)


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
