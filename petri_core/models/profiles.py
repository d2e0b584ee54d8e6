"""Whether a photo's scores look like those of any one class.

Confidence hides a mixed plate: scores of 0.6 and 0.4 can come out as 99% sure, because no pure
plate was ever near that line. The scores themselves lie far from every class's usual ones.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from petri_core.models.heads import Scores, Tensors

USUAL = 0.95
FEWEST_PHOTOS = 30
FOLDS = 10
# How far the covariance is drawn toward a sphere. With many classes, few photos cannot fill it.
SHRINKAGE = 0.2


def fit_profiles(scores: Scores, labels: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    """From plates that the model did not fit. With too few, it is empty and objects to nothing."""
    if len(labels) < FEWEST_PHOTOS:
        return {}
    fold = np.arange(len(labels)) % FOLDS
    own = [
        _distances(_profiles(scores[fold != n], labels[fold != n]), scores[fold == n])
        for n in range(FOLDS)
    ]
    limit = np.quantile(np.concatenate(own), USUAL)
    return _profiles(scores, labels) | {"profile_limit": np.array([limit])}


def fits_no_class(profiles: Tensors, scores: Scores) -> NDArray[np.bool_]:
    if "profile_limit" not in profiles:
        return np.zeros(len(scores), bool)
    return np.asarray(_distances(profiles, scores) > profiles["profile_limit"])


def _profiles(scores: Scores, labels: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    present, index = np.unique(labels, return_inverse=True)
    means = np.array([scores[labels == label].mean(axis=0) for label in present])
    covariance = np.cov((scores - means[index]).T)
    sphere = np.eye(len(covariance)) * (np.trace(covariance) / len(covariance) + 1e-12)
    precision = np.linalg.inv((1 - SHRINKAGE) * covariance + SHRINKAGE * sphere)
    return {"profiles": means, "whitening": np.ascontiguousarray(np.linalg.cholesky(precision))}


def _distances(profiles: Tensors, scores: Scores) -> Scores:
    """Mahalanobis's, to the nearest class."""
    x, means = scores @ profiles["whitening"], profiles["profiles"] @ profiles["whitening"]
    return np.asarray(np.min([np.linalg.norm(x - mean, axis=1) for mean in means], axis=0))
