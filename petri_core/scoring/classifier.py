"""The one predicting path: prepared images to features, and features to probabilities."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petri_core.models.bundle import Bundle, Encoding, Files, Member
from petri_core.models.heads import Features, Scores, load_scorer


class Extractor:
    """Computes one encoding. Its weights, and torch, are loaded only when an image needs them."""

    def __init__(self, encoding: Encoding, files: Files, encoder: Any = None) -> None:
        """`encoder` is the module itself, where it is already in memory."""
        self.encoding, self._files, self._given = encoding, files, encoder
        self.dtype = np.float16 if encoding.frozen else np.float32

    @cached_property
    def _encoder(self) -> Any:
        from petri_core.models.weights import load_encoder

        return self._given or load_encoder(self.encoding, self._files(self.encoding.weights))

    def __call__(self, images: NDArray[np.uint8]) -> Features:
        from petri_core.models.hardware import best_device
        from petri_core.models.views import encode

        size, views = self.encoding.blueprint.size, self.encoding.views
        features = encode(self._encoder, images, size, views, best_device())
        if self.encoding.frozen:
            features = features.mean(axis=1, keepdims=True)
        return features.astype(self.dtype)


class Classifier:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.classes = bundle.manifest.classes
        members = bundle.manifest.members
        self.recipes = list(dict.fromkeys(member.encoding.recipe for member in members))
        self._extractors = {m.encoding: Extractor(m.encoding, bundle.read) for m in members}
        self._scorers: dict[Member, Callable[[Features], Scores]] = {}

    def probabilities(self, features_from: Callable[[Extractor], Features]) -> Scores:
        """(photos, classes). `features_from` runs an extractor on the photos, or asks a cache."""
        features = {key: features_from(extractor) for key, extractor in self._extractors.items()}
        votes = [
            softmax(self._scorer(member)(features[member.encoding]) / member.temperature)
            for member in self.bundle.manifest.members
        ]
        mean: Scores = np.mean(votes, axis=0)
        return mean

    def _scorer(self, member: Member) -> Callable[[Features], Scores]:
        if member not in self._scorers:
            weights = self.bundle.read(member.head_weights)
            self._scorers[member] = load_scorer(member, len(self.classes), weights)
        return self._scorers[member]


def softmax(scores: Scores) -> Scores:
    odds: Scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
