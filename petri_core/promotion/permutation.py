"""Permutation tests by plate: how often luck alone would give a gain this large."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from petri_core.promotion.metrics import Floats, macro_f1, plate_weights

DRAWS = 4096
SHUFFLES = 999
# Scores that differ by less are equal: sums in another order differ in their last bits.
ROUNDING = 1e-9


def by_plate(parts: Floats, plates: Sequence[str]) -> Floats:
    """Sum the photos' parts into one for each plate."""
    names, index = np.unique(np.asarray(plates), return_inverse=True)
    summed = np.zeros((len(names), *parts.shape[1:]))
    np.add.at(summed, index, parts)
    return summed


def paired_test(ours: Floats, theirs: Floats, score: Callable[[Floats], Floats]) -> float:
    """One-sided p that `ours` scores higher, when each plate's two answers may swap owners.

    Both arrays hold one additive part for each plate. `score` takes sums of those parts, with any
    leading dimensions. The test is exact while few plates differ, and seeded otherwise.
    """
    difference = theirs - ours
    difference = difference[np.abs(difference).reshape(len(ours), -1).max(axis=1) > 0]
    moved = np.tensordot(_swaps(len(difference)), difference, axes=1)
    gains = score(ours.sum(axis=0) + moved) - score(theirs.sum(axis=0) - moved)
    return float(np.mean(gains >= gains[0] - ROUNDING))


def _swaps(plates: int) -> NDArray[np.int64]:
    """Rows that say which plates swap. The first swaps none: it is the result as observed."""
    if 2**plates <= DRAWS:
        return np.arange(2**plates)[:, None] >> np.arange(plates) & 1
    swaps = np.random.default_rng(0).integers(0, 2, (DRAWS, plates))
    swaps[0] = 0
    return swaps


def shuffled_test(truth: Sequence[str], predicted: Sequence[str], plates: Sequence[str]) -> float:
    """One-sided p that the answers follow the labels, against labels shuffled among plates."""
    _, codes = np.unique([*truth, *predicted], return_inverse=True)
    true, said = np.split(codes, 2)
    _, plate, photos = np.unique(np.asarray(plates), return_inverse=True, return_counts=True)
    true, said = (column[np.argsort(plate, kind="stable")] for column in (true, said))
    plate = np.sort(plate)
    first = np.cumsum(photos) - photos
    position = (np.arange(len(plate)) - first[plate]) / photos[plate]
    weights = plate_weights(plate.tolist())
    observed = macro_f1(true, said, weights)
    random = np.random.default_rng(0)
    as_good = 0
    for _ in range(SHUFFLES):
        # A plate takes another plate's answers whole, stretched over however many photos it has.
        donor = random.permutation(len(photos))[plate]
        answers = said[first[donor] + (position * photos[donor] + ROUNDING).astype(int)]
        as_good += macro_f1(true, answers, weights) >= observed - ROUNDING
    return (1 + as_good) / (1 + SHUFFLES)
