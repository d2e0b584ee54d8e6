"""The one predicting path: prepared images to features, and features to probabilities."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load

from petri_core.models.bundle import Bundle, Encoding, Files, Member
from petri_core.models.familiarity import novelty
from petri_core.models.heads import Features, Scores, Tensors, is_sure, load_scorer
from petri_core.models.profiles import fits_no_class
from petri_core.scoring.answers import Opinion

# Stored probabilities are rounded, and the logarithm of 0 is of no use.
FLOOR = 1e-5


class Extractor:
    """Computes one encoding. Its weights, and torch, are loaded only when an image needs them."""

    def __init__(self, encoding: Encoding, files: Files, encoder: Any = None) -> None:
        """`encoder` is the module itself, where it is already in memory."""
        self.encoding, self._files, self._given = encoding, files, encoder
        self.dtype = np.float16 if encoding.frozen else np.float32
        self.is_sure: Callable[[Features], NDArray[np.bool_]] | None = None
        """Of a first view's features: whether the head will look at no other."""

    @cached_property
    def _encoder(self) -> Any:
        from petri_core.models.weights import load_encoder

        return self._given or load_encoder(self.encoding, self._files(self.encoding.weights))

    def __call__(self, images: NDArray[np.uint8], views: int | None = None) -> Features:
        from petri_core.models.hardware import best_device
        from petri_core.models.views import encode

        size, views = self.encoding.blueprint.size, views or self.encoding.views
        features = encode(self._encoder, images, size, views, best_device())
        if self.encoding.frozen:
            features = features.mean(axis=1, keepdims=True)
        return features.astype(self.dtype)

    def sparingly(self, images: NDArray[np.uint8]) -> Features:
        """For one answer, not for a cache: the first view stands in for those that go unused."""
        if self.is_sure is None or not len(images):
            return self(images)
        first = self(images, views=1)
        features = first.repeat(self.encoding.views, axis=1)
        if (unsure := ~self.is_sure(first)).any():
            features[unsure] = self(images[unsure])
        return features


class Classifier:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.classes = bundle.manifest.classes
        members = bundle.manifest.members
        self.recipes = list(dict.fromkeys(member.encoding.recipe for member in members))
        self._extractors = {m.encoding: Extractor(m.encoding, bundle.read) for m in members}
        self._loaded: dict[Member, tuple[Callable[[Features], Scores], Tensors]] = {}
        for member in members:
            if member.sure_lead is not None:
                self._extractors[member.encoding].is_sure = partial(self._is_sure, member)

    def opinions(self, features_from: Callable[[Extractor], Features]) -> list[Opinion]:
        """One for each photo. `features_from` runs an extractor on the photos, or asks a cache."""
        manifest = self.bundle.manifest
        features = {key: features_from(extractor) for key, extractor in self._extractors.items()}
        votes, novelties, misfits = [], [], []
        for member in manifest.members:
            scorer, reference = self._load(member)
            scores = scorer(features[member.encoding])
            votes.append(softmax(scores / member.temperature))
            misfits.append(fits_no_class(reference, scores))
            novelties.append(novelty(reference, features[member.encoding]))
        mean = np.mean(votes, axis=0)
        if len(votes) > 1:
            mean = softmax(np.log(mean + FLOOR) / manifest.temperature)
        doubts = zip(
            np.mean(novelties, axis=0).tolist(), np.mean(misfits, axis=0).tolist(), strict=True
        )
        return [
            Opinion(dict(zip(self.classes, row, strict=True)), strangeness, objectors >= 0.5)
            for row, (strangeness, objectors) in zip(mean.tolist(), doubts, strict=True)
        ]

    def _is_sure(self, member: Member, first: Features) -> NDArray[np.bool_]:
        return is_sure(self._load(member)[0](first), member.sure_lead)

    def _load(self, member: Member) -> tuple[Callable[[Features], Scores], Tensors]:
        if member not in self._loaded:
            scorer = load_scorer(member, len(self.classes), self.bundle.read(member.head_weights))
            self._loaded[member] = scorer, load(self.bundle.read(member.reference))
        return self._loaded[member]


def softmax(scores: Scores) -> Scores:
    odds: Scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
