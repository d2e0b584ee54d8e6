"""Fits a probe: a linear head on a frozen backbone's cached features."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save

from petri_core.candidates.job import Job, hashes_of, recipe_of, weights_of
from petri_core.intake.splits import VALIDATION
from petri_core.models.blueprint import Blueprint
from petri_core.models.bundle import Bundle, Encoding, Member, file_name
from petri_core.models.choices import Probe
from petri_core.models.frozen import frozen_encoder
from petri_core.models.heads import linear_scores
from petri_core.models.pretrained import Pretrained
from petri_core.models.weights import to_bytes
from petri_core.scoring.classifier import Extractor
from petri_core.training.calibration import fit_temperature
from petri_core.training.linear import fit_linear


def fit_probe(job: Job, spec: Probe) -> Bundle:
    """Validation plates train too: it is tuned and calibrated on plates left out in turn."""
    settings = job.settings
    encoder, name, weights = _backbone(
        spec.blueprint, spec.pretrained, settings.weights_folder, settings.seed
    )
    encoding = Encoding(
        recipe=recipe_of(spec, job.finder),
        blueprint=spec.blueprint,
        frozen=True,
        views=spec.views,
        weights=name,
    )
    extractor = Extractor(encoding, job.finder.read, encoder)
    features = job.photos.features(hashes_of(job.examples), extractor)
    labels, plates = job.labels(job.examples), [example.plate for example in job.examples]
    fitted = fit_linear(features[:, 0], encoder.trunk.widths, labels, plates, len(job.classes))
    tensors = {"weight": np.ascontiguousarray(fitted.weight), "bias": fitted.bias}
    head = save(tensors)
    member = Member(
        encoding=encoding,
        head="linear",
        head_weights=file_name("head", head),
        temperature=fit_temperature(fitted.left_out, labels, weights_of(job.examples)),
    )
    return job.bundle(
        member,
        {name: weights, member.head_weights: head},
        validation=fitted.left_out[[example.split == VALIDATION for example in job.examples]],
        proof=linear_scores(tensors, features[: len(job.proof)]),
    )


@lru_cache(maxsize=1)  # cross-validation asks for it once a fold
def _backbone(
    blueprint: Blueprint, pretrained: bool, folder: Path | None, seed: int
) -> tuple[Any, str, bytes]:
    torch.manual_seed(seed)
    encoder = frozen_encoder(blueprint, Pretrained(folder) if pretrained else None)
    encoder(torch.zeros(1, 3, blueprint.size, blueprint.size))  # shows the widths of its groups
    weights = to_bytes(encoder.state_dict())
    return encoder, file_name("encoder", weights), weights
