"""Takes a network through the trainer, afresh or from its last version."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors.torch import load

from petri_core.candidates.job import Fitted, Job, hashes_of, plates_of, recipe_of, weights_of
from petri_core.intake.snapshot import Example
from petri_core.models.architectures import build_network
from petri_core.models.bundle import Bundle, Encoding, file_name
from petri_core.models.choices import Trained
from petri_core.models.familiarity import fit_reference
from petri_core.models.heads import Features, network_scores
from petri_core.models.network import Network
from petri_core.models.pretrained import Pretrained
from petri_core.models.weights import to_bytes
from petri_core.scoring.classifier import Extractor
from petri_core.training.examples import Examples
from petri_core.training.inheritance import inherit
from petri_core.training.loop import train
from petri_core.training.plan import topped_up

# Of the best class over the second, from the first view. The others seldom overturn such a lead.
SURE_ODDS = 9


def fit_network(job: Job, spec: Trained) -> Bundle:
    recipe = recipe_of(spec, job.finder)
    prepared = job.photos.prepared(recipe)

    def loaded(examples: Sequence[Example]) -> Examples:
        images = prepared.images(hashes_of(examples))
        return Examples(images, job.labels(examples), weights_of(examples))

    network = _starting_network(job, spec)
    training, validation = loaded(job.training), loaded(job.validation)
    lineage = job.parent.manifest.training if job.parent else {}
    fresh_steps = lineage.get("fresh_steps") or lineage.get("steps", 0)
    outcome = train(
        network,
        topped_up(spec.plan, fresh_steps, len(job.classes)) if job.parent else spec.plan,
        spec.blueprint.size,
        training,
        validation,
        resume=job.resume,
        on_checkpoint=job.on_checkpoint,
    )
    encoder, head = to_bytes(network.encoder.state_dict()), to_bytes(network.head.state_dict())
    encoding = Encoding(
        recipe=recipe,
        blueprint=spec.blueprint,
        frozen=False,
        views=spec.views,
        weights=file_name("encoder", encoder),
    )
    extractor = Extractor(encoding, job.finder.read, network.encoder)
    unseen = extractor(validation.images)
    first_view = network_scores(network.head.cpu(), unseen[:, :1])
    lead = job.temperature(job.validation, first_view) * math.log(SURE_ODDS)
    sure_lead = lead if spec.views > 1 and job.validation else None
    fitted = Fitted(
        encoding=encoding,
        encoder_file=encoder,
        head="network",
        head_file=head,
        reference=_reference(job, extractor, training, unseen),
        unseen=job.validation,
        unseen_scores=network_scores(network.head, unseen, sure_lead),
        proof_scores=network_scores(
            network.head, job.photos.compute(hashes_of(job.proof), extractor), sure_lead
        ),
        sure_lead=sure_lead,
    )
    return job.bundle(fitted, fresh_steps=fresh_steps or outcome.steps, **asdict(outcome))


def _reference(
    job: Job, extractor: Extractor, training: Examples, unseen: Features
) -> dict[str, NDArray[Any]]:
    """From one view of each photo: the others would cost as much as several epochs."""
    features = extractor(training.images, views=1)
    return fit_reference(features, job.labels(job.training), plates_of(job.training), unseen)


def _starting_network(job: Job, spec: Trained) -> Network:
    torch.manual_seed(job.settings.seed)
    fetch = spec.pretrained and job.parent is None
    pretrained = Pretrained(job.settings.weights_folder) if fetch else None
    network = build_network(spec.blueprint, len(job.classes), pretrained)
    if job.parent:
        (member,) = job.parent.manifest.members
        files = {"encoder": member.encoding.weights, "head": member.head_weights}
        state = {
            f"{part}.{name}": tensor
            for part, file in files.items()
            for name, tensor in load(job.parent.read(file)).items()
        }
        inherit(network, state, job.parent.manifest.classes, job.classes)
    return network
