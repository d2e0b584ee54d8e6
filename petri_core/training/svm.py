"""A scaler and a balanced RBF-SVM, fitted by scikit-learn and kept without a pickle."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from petri_core.models.heads import Features
from petri_core.promotion.metrics import Floats


def svm_tensors(
    features: Features, labels: NDArray[np.int64], weights: Floats, cost: float, gamma: float | str
) -> dict[str, NDArray[Any]]:
    """A fitted SVM as plain arrays, which `svm_scores` reads."""
    x = features.mean(axis=1, dtype=np.float64)
    scaler = StandardScaler().fit(x)
    x = scaler.transform(x)
    width = gamma if isinstance(gamma, float) else 1 / (x.shape[1] * (x.var() or 1))
    # "balanced", counted in plates where scikit-learn counts photos
    class_plates = np.bincount(labels, weights)
    svm = SVC(C=cost, gamma=width)
    svm.fit(x, labels, sample_weight=weights * class_plates.mean() / class_plates[labels])
    sign = -1 if len(class_plates) == 2 else 1  # scikit-learn flips libsvm's sign for two classes
    return {
        "mean": scaler.mean_,
        "scale": scaler.scale_,
        "gamma": np.array([width]),
        "vectors": svm.support_vectors_.astype(np.float32),
        "vectors_a_class": svm.n_support_,
        "dual": np.ascontiguousarray(sign * svm.dual_coef_),
        "intercept": sign * svm.intercept_,
    }
