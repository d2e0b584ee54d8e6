"""What every kind of model is fitted from, and how a fitted classifier becomes a bundle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petri_core.intake.snapshot import Example
from petri_core.intake.splits import TRAIN, VALIDATION
from petri_core.models.bundle import Bundle, Manifest, Member, Recipe, with_files
from petri_core.models.choices import Probe, Trained
from petri_core.promotion.metrics import Floats, macro_f1, plate_weights
from petri_core.scoring.classifier import softmax
from petri_core.scoring.features import StoredPhotos
from petri_core.settings import Settings

PROOF_PHOTOS = 8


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

    def bundle(
        self,
        member: Member,
        files: Mapping[str, bytes],
        *,
        validation: Floats,
        proof: Floats,
        **training: Any,
    ) -> Bundle:
        """`validation` and `proof` are the scores of those photos, before calibration."""
        manifest = Manifest(
            task="classify",
            finder=self.finder.manifest.finder,
            classes=self.classes,
            members=[member],
            proof=by_photo(self.proof, softmax(proof / member.temperature)),
            validation=by_photo(self.validation, softmax(validation / member.temperature)),
            training={"validation_score": self.validation_f1(validation), **training},
        )
        return Bundle(manifest, with_files(files, self.finder.read))


def recipe_of(spec: Probe | Trained, finder: Bundle) -> Recipe:
    """The paper's corrections are set for 320 px, so that recipe is never made smaller."""
    size = spec.blueprint.size
    size = max(size, 320) if spec.recipe == "paper" else size
    return Recipe(name=spec.recipe, size=size, finder=finder.manifest.finder)


def hashes_of(examples: Sequence[Example]) -> list[str]:
    return [example.sha256 for example in examples]


def weights_of(examples: Sequence[Example]) -> Floats:
    return plate_weights([example.plate for example in examples])


def by_photo(examples: Sequence[Example], rows: Floats) -> dict[str, list[float]]:
    return dict(zip(hashes_of(examples), rows.round(6).tolist(), strict=True))
