"""What every kind of model is fitted from, and how a fitted classifier becomes a bundle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

from petri_core.intake.snapshot import Example
from petri_core.intake.splits import TRAIN, VALIDATION
from petri_core.models.bundle import (
    Bundle,
    Encoding,
    Manifest,
    Member,
    Recipe,
    Trust,
    file_name,
    with_files,
)
from petri_core.models.choices import Probe, Trained
from petri_core.models.profiles import fit_profiles
from petri_core.promotion.metrics import Floats, macro_f1, plate_weights
from petri_core.scoring.classifier import softmax
from petri_core.scoring.features import StoredPhotos
from petri_core.scoring.trust import measure_trust
from petri_core.settings import Settings

PROOF_PHOTOS = 8


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """A classifier before it is calibrated."""

    encoding: Encoding
    encoder_file: bytes
    head: Literal["linear", "network", "svm"]
    head_file: bytes
    reference: dict[str, NDArray[Any]]
    unseen: Sequence[Example]
    """Photos scored by a fit that did not learn from their plates; the validation ones at least."""
    unseen_scores: Floats
    proof_scores: Floats
    sure_lead: float | None = None


@dataclass(frozen=True, kw_only=True)
class Job:
    """It holds no held-out photo, so no fit can look at one."""

    settings: Settings
    photos: StoredPhotos
    finder: Bundle
    """The dish champion."""
    examples: Sequence[Example]
    sources: Mapping[str, Bundle] = field(default_factory=dict)
    """The models that it builds on, by version."""
    parent: Bundle | None = None
    resume: bytes | None = None
    on_checkpoint: Callable[[bytes], None] | None = None

    @cached_property
    def training(self) -> list[Example]:
        return [example for example in self.examples if example.split == TRAIN]

    @cached_property
    def validation(self) -> list[Example]:
        return [example for example in self.examples if example.split == VALIDATION]

    @cached_property
    def classes(self) -> list[str]:
        return sorted({example.label for example in self.examples})

    @property
    def proof(self) -> Sequence[Example]:
        """The photos on which a stored bundle must give what the fitted model gave."""
        return self.examples[:PROOF_PHOTOS]

    def labels(self, examples: Sequence[Example]) -> NDArray[np.int64]:
        index = {name: number for number, name in enumerate(self.classes)}
        return np.array([index[example.label] for example in examples], dtype=np.int64)

    def validation_f1(self, scores: Floats) -> float | None:
        if not self.validation:
            return None
        truth = self.labels(self.validation)
        return macro_f1(truth, scores.argmax(axis=1), weights_of(self.validation))

    def trust(self, examples: Sequence[Example], probabilities: Floats) -> Trust:
        return measure_trust(
            probabilities, self.labels(examples), weights_of(examples), self.classes
        )

    def temperature(self, examples: Sequence[Example], scores: Floats) -> float:
        from petri_core.training.calibration import fit_temperature  # SciPy is slow to import

        return fit_temperature(scores, self.labels(examples), weights_of(examples))

    def calibrated(self, fitted: Fitted) -> tuple[float, Floats]:
        """The temperature, and the probabilities that it gives the unseen photos."""
        temperature = self.temperature(fitted.unseen, fitted.unseen_scores)
        return temperature, softmax(fitted.unseen_scores / temperature)

    def bundle(self, fitted: Fitted, **training: Any) -> Bundle:
        temperature, unseen = self.calibrated(fitted)
        reference = save(
            fitted.reference | fit_profiles(fitted.unseen_scores, self.labels(fitted.unseen))
        )
        member = Member(
            encoding=fitted.encoding,
            head=fitted.head,
            head_weights=file_name("head", fitted.head_file),
            temperature=temperature,
            reference=file_name("reference", reference),
            sure_lead=fitted.sure_lead,
        )
        validation = unseen[[example.split == VALIDATION for example in fitted.unseen]]
        manifest = Manifest(
            task="classify",
            finder=self.finder.manifest.finder,
            classes=self.classes,
            members=[member],
            proof=by_photo(self.proof, softmax(fitted.proof_scores / temperature)),
            validation=by_photo(self.validation, validation),
            trust=self.trust(fitted.unseen, unseen),
            training={"validation_score": self.validation_f1(validation), **training},
        )
        files = {
            fitted.encoding.weights: fitted.encoder_file,
            member.head_weights: fitted.head_file,
            member.reference: reference,
        }
        return Bundle(manifest, with_files(files, self.finder.read))


def recipe_of(spec: Probe | Trained, finder: Bundle) -> Recipe:
    """The paper's corrections are set for 320 px, so that recipe is never made smaller."""
    size = spec.blueprint.size
    size = max(size, 320) if spec.recipe == "paper" else size
    return Recipe(name=spec.recipe, size=size, finder=finder.manifest.finder)


def hashes_of(examples: Sequence[Example]) -> list[str]:
    return [example.sha256 for example in examples]


def plates_of(examples: Sequence[Example]) -> list[str]:
    return [example.plate for example in examples]


def weights_of(examples: Sequence[Example]) -> Floats:
    return plate_weights(plates_of(examples))


def by_photo(examples: Sequence[Example], rows: Floats) -> dict[str, list[float]]:
    return dict(zip(hashes_of(examples), rows.round(6).tolist(), strict=True))
