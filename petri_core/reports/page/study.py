"""A stored classifier on the held-out plates, from the features that its evaluation cached."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from petri_core.candidates.job import hashes_of, weights_of
from petri_core.models.bundle import Member
from petri_core.models.heads import Features
from petri_core.reports.page.blocks import Figure
from petri_core.reports.page.facts import Night, labels_of
from petri_core.reports.page.layers import Layer, layer_maps, sample_rows
from petri_core.reports.page.mistakes import Trial, calibration, mistakes
from petri_core.scoring.answers import Opinion, renamed
from petri_core.scoring.classifier import Classifier, Extractor
from petri_core.scoring.features import StoredPhotos
from petri_core.storage.tables import Model

BEFORE_LAST = {
    "linear": "the features of its frozen backbone",
    "svm": "the features of the backbone that it is built on",
    "network": "the hidden layer of its head",
}


class Study:
    def __init__(self, night: Night, model: Model) -> None:
        self.night, self.model = night, model
        truth, weights = labels_of(night.held_out), weights_of(night.held_out)
        self.trial = Trial("plate", night.classes, truth, night.answers(model), weights)

    def features(self, hashes: Sequence[str], member: Member) -> Features:
        read = self.night.bundle(self.model).read
        return StoredPhotos(self.night.lab, read).features(hashes, Extractor(member.encoding, read))

    @cached_property
    def _opinions(self) -> list[Opinion]:
        bundle = self.night.bundle(self.model)
        photos = StoredPhotos(self.night.lab, bundle.read)
        return Classifier(bundle).opinions(partial(photos.features, hashes_of(self.night.held_out)))

    @cached_property
    def chances(self) -> list[dict[str, float]]:
        return [renamed(opinion.probabilities, self.night.names.name) for opinion in self._opinions]

    def mistakes(self) -> Figure:
        night = self.night
        return mistakes(
            self.trial, self.chances, lambda row, facts: night.card(night.held_out[row], facts)
        )

    def calibration(self) -> Figure:
        return calibration(self.trial, self.chances)

    def maps(self) -> Figure:
        rows = sample_rows(self.trial.truth, len(self.night.models))
        chances = [list(self._opinions[row].probabilities.values()) for row in rows]
        layers = {"Last layer": scores_behind(chances)}
        member, *others = self.night.bundle(self.model).manifest.members
        if others:
            remark = "An ensemble only averages its members' answers, so it has no layer before."
        else:
            hashes = hashes_of([self.night.held_out[row] for row in rows])
            layers["Layer before"] = self._before_last(member, self.features(hashes, member))
            remark = (
                "The last layer holds its score for each class. The layer before is "
                f"{BEFORE_LAST[member.head]}."
            )
        return layer_maps(self.trial, rows, layers, remark)

    def _before_last(self, member: Member, features: Features) -> Layer:
        if member.head != "network":
            flat = features.mean(axis=1, dtype=np.float32)
            standard: Layer = (flat - flat.mean(axis=0)) / (flat.std(axis=0) + 1e-6)
            return standard
        from petri_core.models.heads import network_scores
        from petri_core.models.weights import load_head

        bundle = self.night.bundle(self.model)
        data = bundle.read(member.head_weights)
        head = load_head(member.encoding, len(bundle.manifest.classes), data)
        return network_scores(head[:-1], features)  # type: ignore[index]


def scores_behind(probabilities: Sequence[Sequence[float]], floor: float = 1e-30) -> Layer:
    """Undoes the softmax, up to a constant for each photo."""
    logs = np.log(np.array(probabilities) + floor)
    centred: Layer = logs - logs.mean(axis=1, keepdims=True)
    return centred
