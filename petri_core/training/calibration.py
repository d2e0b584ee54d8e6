"""Scales a model's scores so that its confidence means what it says."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from petri_core.promotion.metrics import Floats


def soft_targets(labels: NDArray[np.int64], classes: int, plates: float) -> Floats:
    """Being right on all of a few plates is no proof of always being right (Laplace's rule)."""
    doubt = 1 / (plates + 2)
    true: Floats = np.eye(classes)[labels]
    return true * (1 - doubt) + (1 - true) * doubt / (classes - 1)


def fit_temperature(scores: Floats, labels: NDArray[np.int64], weights: Floats) -> float:
    """The divisor of `scores` with the least log loss. They come from plates not trained on."""
    if not len(labels):
        return 1.0
    targets = soft_targets(labels, scores.shape[1], weights.sum())

    def loss(log_temperature: float) -> float:
        logs = log_softmax(scores / np.exp(log_temperature), axis=1)
        return float(-weights @ (targets * logs).sum(axis=1))

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 4), method="bounded").x))
