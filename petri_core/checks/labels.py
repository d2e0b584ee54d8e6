"""Ranks labels by how firmly a model that never saw their plate disagrees."""

import numpy as np
from numpy.typing import NDArray

from petri_core.promotion.metrics import Floats

SHARE = 0.1


def suspects(probabilities: Floats, labels: NDArray[np.int64]) -> NDArray[np.intp]:
    """Rows, most suspect first: at most a tenth, and only those where another class is likelier."""
    lead = probabilities.max(axis=1) - probabilities[np.arange(len(labels)), labels]
    ranked = np.argsort(-lead, kind="stable")[: int(np.ceil(SHARE * len(labels)))]
    return np.extract(lead[ranked] > 0, ranked)
