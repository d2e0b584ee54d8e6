"""How well peaks agree with a lab's marks, and where that lab draws its lines."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from petri_core.counting.counts import UNCOUNTABLE, Marked
from petri_core.counting.density_network import DensityNetwork
from petri_core.counting.density_survey import Survey, survey
from petri_core.training.course import Marks

_THRESHOLDS = np.linspace(0.2, 0.7, 26)
# The errors, in all, that a threshold must save for each 0.1 that it moves.
_INERTIA = 1.0


def found(plate: Marked, peaks: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Which peaks, taken from the highest, lie on a marked colony that no other has taken."""
    hits, free = np.zeros(len(peaks), bool), np.ones(len(plate.colonies), bool)
    if not len(peaks) or not free.any():
        return hits
    pixels = np.array([plate.shot.width, plate.shot.height, plate.shot.width])
    marked, seen = plate.colonies * pixels, peaks[:, :3] * pixels
    distances, nearest = cKDTree(marked[:, :2]).query(
        seen[:, :2], k=range(1, min(4, len(free)) + 1)
    )
    for peak, (aways, colonies) in enumerate(zip(distances, nearest, strict=True)):
        for away, colony in zip(aways, colonies, strict=True):
            if free[colony] and away <= max(marked[colony, 2] or seen[peak, 2], 3):
                hits[peak], free[colony] = True, False
                break
    return hits


def agreement(plates: Sequence[Marked], surveys: Sequence[Survey], threshold: float) -> Marks:
    """F1 by colony, and the Brier score of the heights.

    On a few plates a count's error is mostly luck, since a miss and a false mark cancel.
    """
    right = answers = truths = 0
    squares = 0.0
    for plate, seen in zip(plates, surveys, strict=True):
        hits, heights = found(plate, seen.peaks), seen.peaks[:, 3]
        right += int(hits[heights >= threshold].sum())
        answers += int((heights >= threshold).sum())
        truths += len(plate.colonies)
        squares += float(((hits - heights) ** 2).sum() + len(plate.colonies) - hits.sum())
    return Marks(
        squares / max(truths, 1), 2 * right / (answers + truths) if answers + truths else 1
    )


def fit_limits(network: DensityNetwork, plates: Sequence[Marked]) -> None:
    """Set the network's threshold and limits to what these plates show."""
    heights = [survey(network, plate.shot).peaks[:, 3] for plate in plates]
    counts = np.array([(height[:, None] >= _THRESHOLDS).sum(axis=0) for height in heights])
    truths = np.array([len(plate.colonies) for plate in plates])
    countable = np.array([not plate.too_many for plate in plates])
    # Chance alone moves a count by its root, so crowded plates do not decide alone.
    errors = (np.abs(counts - truths[:, None]) / np.sqrt(truths[:, None] + 4))[countable]
    errors = np.convolve(np.pad(errors.sum(axis=0), 2, "edge"), np.ones(5) / 5, "valid")
    moved = np.abs(_THRESHOLDS - float(network.threshold)) / 0.1
    best = int(np.argmin(errors + _INERTIA * moved**2))
    network.threshold.fill_(_THRESHOLDS[best])

    # A lab that gives up on plates whose colonies are still distinct has a limit of its own.
    counted = max(UNCOUNTABLE, int(truths.max()))
    given_up = counts[~countable & (counts[:, best] > counted), best]
    most = float(np.sqrt(counted * given_up.min())) if len(given_up) else float(network.most)
    network.most.fill_(max(most, 1.1 * counted))
    network.most_touching.clamp_(min=1.5 * counted)
