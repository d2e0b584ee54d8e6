"""From features (photos, views, width) to each class's score. Only a network's head needs torch."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load

from petri_core.models.bundle import Member

VOTE_SOFTNESS = 0.25

Features = NDArray[np.floating]
Scores = NDArray[np.float64]
Tensors = Mapping[str, NDArray[Any]]


def load_scorer(member: Member, classes: int, data: bytes) -> Callable[[Features], Scores]:
    if member.head == "network":
        from petri_core.models.weights import load_head

        return partial(
            network_scores, load_head(member.encoding, classes, data), sure_lead=member.sure_lead
        )
    return partial(linear_scores if member.head == "linear" else svm_scores, load(data))


def linear_scores(tensors: Tensors, features: Features) -> Scores:
    scores = features.mean(axis=1, dtype=np.float32) @ tensors["weight"] + tensors["bias"]
    return np.asarray(scores, np.float64)


def network_scores(head: Any, features: Features, sure_lead: float | None = None) -> Scores:
    """The mean of the views' logits, as in the paper; or the first view's, where that is sure."""
    import torch

    with torch.inference_mode():
        logits = head(torch.tensor(features, dtype=torch.float32).flatten(0, 1))
    views = np.asarray(logits.unflatten(0, features.shape[:2]), dtype=np.float64)
    return np.where(is_sure(views[:, 0], sure_lead)[:, None], views[:, 0], views.mean(axis=1))


def is_sure(scores: Scores, sure_lead: float | None) -> NDArray[np.bool_]:
    if sure_lead is None:
        return np.zeros(len(scores), bool)
    second, best = np.sort(scores, axis=1)[:, -2:].T
    return np.asarray(best - second >= sure_lead)


def svm_scores(tensors: Tensors, features: Features) -> Scores:
    """Each class's wins in the one-against-one duels, with their margins to settle ties."""
    x = (features.mean(axis=1, dtype=np.float64) - tensors["mean"]) / tensors["scale"]
    vectors, dual = tensors["vectors"].astype(np.float64), tensors["dual"]
    distances = np.square(x).sum(1)[:, None] - 2 * x @ vectors.T + np.square(vectors).sum(1)
    kernel = np.exp(-tensors["gamma"] * distances)
    own = np.split(np.arange(len(vectors)), np.cumsum(tensors["vectors_a_class"])[:-1])
    wins, margins = np.zeros((2, len(x), len(own)))
    for intercept, (a, b) in zip(
        tensors["intercept"], combinations(range(len(own)), 2), strict=True
    ):
        # libsvm's layout: a vector has one coefficient for each other class, in their order.
        margin = kernel[:, own[a]] @ dual[b - 1, own[a]] + kernel[:, own[b]] @ dual[a, own[b]]
        margin += intercept
        # Nearly a step. A true one would make confidence jump with the processor's rounding.
        win = (1 + np.tanh(margin / VOTE_SOFTNESS)) / 2
        wins[:, a] += win
        wins[:, b] += 1 - win
        margins[:, a] += margin
        margins[:, b] -= margin
    scores: Scores = wins + margins / (3 * (np.abs(margins) + 1))
    return scores
