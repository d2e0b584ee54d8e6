"""How unlike its training plates a photo is: the distance to the nearest, in features.

Novelty is that distance over a limit, so a photo above 1 is unfamiliar. The limit comes from how
far the lab's own plates lie from one another, so it needs no setting.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petri_core.models.heads import Features, Tensors

# A random projection keeps distances to within a few percent, and the bundle small.
DIMENSIONS = 512
MOST_POINTS = 4000
USUAL = 0.95
# Another day's plates lie somewhat further out than 95% of one day's, and are still familiar.
MARGIN = 1.2
FEWEST_UNSEEN = 10
BATCH = 1024


def fit_reference(
    features: Features, labels: NDArray[np.int64], plates: Sequence[str], unseen: Features | None
) -> dict[str, NDArray[Any]]:
    """`unseen` are photos that the encoder did not train on, where it trained on the others."""
    random = np.random.default_rng(0)
    order = random.permutation(len(features))
    # The first of every class, then the second of every class, so that rare ones are all kept.
    turn = np.empty(len(order), int)
    for label in np.unique(labels):
        turn[labels[order] == label] = np.arange(np.count_nonzero(labels == label))
    kept = order[np.argsort(turn, kind="stable")[:MOST_POINTS]]
    sample = features[kept, 0].astype(np.float32)
    reference = {
        "mean": sample.mean(axis=0),
        "scale": spread_of(sample),
        "projection": random.choice(np.array([-1, 1], np.int8), (sample.shape[1], DIMENSIONS)),
    }
    points = _project(reference, sample[:, None])
    reference["points"] = points.astype(np.float16)
    _, plate = np.unique(np.asarray(plates), return_inverse=True)
    # The limit comes from a fair sample, which the points are only if they are all the photos.
    asked, projected = kept, points
    if len(features) > MOST_POINTS:
        asked = order[:MOST_POINTS]
        projected = _project(reference, features[asked])
    distances = _distances(reference, projected)
    distances[plate[asked, None] == plate[kept]] = np.inf  # a plate is no neighbour of itself
    own = distances.min(axis=1)
    usual = np.quantile(own[np.isfinite(own)], USUAL) if np.isfinite(own).any() else 0
    if unseen is not None and len(unseen) >= FEWEST_UNSEEN:
        usual = max(usual, np.quantile(_nearest(reference, unseen), USUAL))
    return reference | {"limit": np.array([max(MARGIN * usual, 1e-6)], np.float32)}


def spread_of(rows: NDArray[np.floating]) -> NDArray[np.floating]:
    """Each feature's deviation, with a floor, so that dividing by it blows up no still one."""
    spread = rows.std(axis=0)
    return np.asarray(spread + 1e-3 * spread.mean() + 1e-12)


def novelty(reference: Tensors, features: Features) -> NDArray[np.float64]:
    return _nearest(reference, features) / float(reference["limit"][0])


def _nearest(reference: Tensors, features: Features) -> NDArray[np.float64]:
    batches = np.split(features, range(BATCH, len(features), BATCH))
    nearest = [_distances(reference, _project(reference, batch)).min(axis=1) for batch in batches]
    return np.concatenate(nearest, dtype=np.float64)


def _project(reference: Tensors, features: Features) -> NDArray[np.float32]:
    """Uses the first view, and as many leading features as the reference was fitted on."""
    width = len(reference["mean"])
    x = (features[:, 0, :width].astype(np.float32) - reference["mean"]) / reference["scale"]
    projection = reference["projection"].astype(np.float32)
    return np.asarray(x @ projection / math.sqrt(projection.size), np.float32)


def _distances(reference: Tensors, x: NDArray[np.float32]) -> NDArray[np.float32]:
    points = reference["points"].astype(np.float32)
    squares = np.square(x).sum(axis=1)[:, None] - 2 * x @ points.T + np.square(points).sum(axis=1)
    distances: NDArray[np.float32] = np.sqrt(np.maximum(squares, 0))
    return distances
