"""Macro F1, as early stopping, tuning, cross-validation and the gate all compute it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def plate_weights(plates: Sequence[Hashable]) -> Floats:
    """A weight for each photo, such that every plate weighs 1 however often it was photographed."""
    photos = Counter(plates)
    return np.array([1 / photos[plate] for plate in plates], dtype=np.float64)


def tally(truth: ArrayLike, predicted: ArrayLike, weights: ArrayLike, classes: ArrayLike) -> Floats:
    """What each photo adds to each class's hits, answers and true cases: (photos, 3, classes)."""
    true = np.asarray(truth)[:, None] == np.asarray(classes)
    said = np.asarray(predicted)[:, None] == np.asarray(classes)
    counts: Floats = np.stack([true & said, said, true], axis=1).astype(np.float64)
    return counts * np.asarray(weights, dtype=np.float64)[:, None, None]


def f1_of_tally(summed: Floats) -> Floats:
    """(..., 3, classes) to each class's F1, (..., classes)."""
    hits, answers, cases = np.moveaxis(summed, -2, 0)
    f1: Floats = 2 * hits / (answers + cases)
    return f1


def class_f1(truth: ArrayLike, predicted: ArrayLike, weights: ArrayLike) -> dict[Any, float]:
    """F1 of each class that is present in `truth`."""
    classes = np.unique(truth)
    f1 = f1_of_tally(tally(truth, predicted, weights, classes).sum(axis=0))
    return dict(zip(classes.tolist(), f1.tolist(), strict=True))


def macro_f1(truth: ArrayLike, predicted: ArrayLike, weights: ArrayLike) -> float:
    """The mean F1 of the classes that are present in `truth`."""
    return float(np.mean(list(class_f1(truth, predicted, weights).values())))
