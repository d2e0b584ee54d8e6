"""A class-balanced linear head on frozen features, tuned on plates left out one at a time.

Features come in groups, such as one depth's texture or the growth's layout. Which of them tell
a lab's classes apart is not known beforehand, so each group gets a ridge regression, and their
left-out scores decide how much each counts. Ridge gives those scores in closed form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from petri_core.models.familiarity import spread_of
from petri_core.promotion.metrics import Floats, plate_weights
from petri_core.training.calibration import soft_targets

# Relative to the features' total variance, which is scaled to 1.
PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
# In plates: how firmly the groups are held to count alike until the data says otherwise.
EVENNESS = 1.0


@dataclass(frozen=True)
class LinearHead:
    weight: NDArray[np.float32]  # (features, classes)
    bias: NDArray[np.float32]
    left_out: Floats
    """Each photo's scores, from a fit without its plate."""


@dataclass(frozen=True)
class _Ridge:
    weight: Floats  # (features, classes)
    bias: Floats
    left_out: Floats


def fit_linear(
    features: NDArray[np.floating],
    groups: Sequence[int],
    labels: NDArray[np.int64],
    plates: Sequence[str],
    classes: int,
) -> LinearHead:
    """`groups` are the widths of the consecutive groups of `features`' columns."""
    weights = plate_weights(plates)
    class_plates = np.bincount(labels, weights, classes)
    balanced = weights / class_plates[labels] / np.count_nonzero(class_plates)
    targets = np.eye(classes)[labels]
    # A class of one plate is never right when that plate is left out, so it says nothing.
    telling = balanced * (class_plates[labels] > 1.5)
    mixer = _Mixer(soft_targets(labels, classes, weights.sum()), telling, weights.sum())
    shared = _shared_plates(plates)
    columns = np.split(features, np.cumsum(groups)[:-1], axis=1)
    paths = [_ridge_path(group, targets, balanced, shared) for group in columns]
    with threadpool_limits(1):  # NumPy's threads and SciPy's would only wait for each other
        fits = [min(path, key=lambda ridge: mixer.fit(ridge.left_out[None])[1]) for path in paths]
        shares, _ = mixer.fit(np.stack([fit.left_out for fit in fits]))
    return LinearHead(
        np.concatenate([s * fit.weight for s, fit in zip(shares, fits, strict=True)], dtype="f4"),
        (shares @ np.stack([fit.bias for fit in fits])).astype(np.float32),
        np.tensordot(shares, np.stack([fit.left_out for fit in fits]), axes=1),
    )


def _shared_plates(plates: Sequence[str]) -> list[NDArray[np.intp]]:
    """The rows of each plate that has several photos."""
    _, index, photos = np.unique(np.asarray(plates), return_inverse=True, return_counts=True)
    rows = np.split(np.argsort(index, kind="stable"), np.cumsum(photos)[:-1])
    return [plate for plate in rows if len(plate) > 1]


def _ridge_path(
    features: NDArray[np.floating], targets: Floats, weights: Floats, shared: list[NDArray[np.intp]]
) -> list[_Ridge]:
    """One fit for each penalty, all from one decomposition. `weights` sum to 1."""
    # With few photos each leverage is all but 1, and what it lacks of that needs every digit.
    few = len(features) < 1.5 * features.shape[1]
    x: NDArray[np.floating] = features.astype(np.float64 if few else np.float32)
    mean, prior = weights.astype(x.dtype) @ x, weights @ targets
    scale = 1 / spread_of(x) / np.sqrt(x.shape[1])
    root = np.sqrt(weights)[:, None]
    x -= mean
    x *= scale.astype(x.dtype)
    x *= root.astype(x.dtype)
    variances, axes = _principal_axes(x)
    x = x @ axes
    centred = ((targets - prior) * root).astype(x.dtype)
    pull = x.T @ centred
    shrinks = (1 / (variances[:, None] + PENALTIES)).astype(x.dtype)
    leverages = np.square(x) @ shrinks + weights[:, None]
    path = []
    for shrink, leverage in zip(shrinks.T, leverages.T, strict=True):
        coefficients = pull * shrink[:, None]
        residuals = centred - x @ coefficients
        misses = residuals / np.maximum(1 - leverage, 1e-12)[:, None]
        for rows in shared:
            hat = (x[rows] * shrink) @ x[rows].T + root[rows] @ root[rows].T
            misses[rows] = np.linalg.lstsq(np.eye(len(rows)) - hat, residuals[rows])[0]
        weight = axes @ coefficients * scale[:, None]
        path.append(_Ridge(weight, prior - mean @ weight, targets - misses / root))
    return path


def _principal_axes(x: NDArray[np.floating]) -> tuple[Floats, Floats]:
    """The variance along each, and the axes as columns. From the smaller of the two products."""
    if len(x) >= x.shape[1]:
        variances, axes = eigh(x.T @ x, driver="evd")
        return np.maximum(variances, 0), axes
    variances, mixtures = eigh(x @ x.T, driver="evd")
    variances = np.maximum(variances, 1e-12)
    return variances, x.T @ (mixtures / np.sqrt(variances))


@dataclass(frozen=True)
class _Mixer:
    targets: Floats
    weights: Floats
    plates: float

    def fit(self, scores: Floats) -> tuple[Floats, float]:
        """The shares, none negative, under which (groups, photos, classes) has the least loss."""
        pull = EVENNESS / self.plates

        def loss(shares: Floats) -> tuple[float, Floats]:
            logs = log_softmax(np.tensordot(shares, scores, axes=1), axis=1)
            slope = (np.exp(logs) - self.targets) * self.weights[:, None]
            uneven = shares - shares.mean()
            value = -self.weights @ (self.targets * logs).sum(axis=1) + pull * uneven @ uneven / 2
            return float(value), np.tensordot(scores, slope, axes=2) + pull * uneven

        start = np.full(len(scores), 4 / len(scores))
        best = minimize(loss, start, jac=True, bounds=[(1e-3, None)] * len(scores))
        return best.x, float(best.fun)
