"""Takes a network through the trainer, afresh or from its last version."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
from safetensors.torch import load

from petri_core.candidates.job import Job, hashes_of, recipe_of, weights_of
from petri_core.intake.snapshot import Example
from petri_core.models.architectures import build_network
from petri_core.models.bundle import Bundle, Encoding, Member, file_name
from petri_core.models.choices import Trained
from petri_core.models.heads import network_scores
from petri_core.models.network import Network
from petri_core.models.pretrained import Pretrained
from petri_core.models.weights import to_bytes
from petri_core.scoring.classifier import Extractor
from petri_core.training.calibration import fit_temperature
from petri_core.training.examples import Examples
from petri_core.training.inheritance import inherit
from petri_core.training.loop import train
from petri_core.training.plan import continued


def fit_network(job: Job, spec: Trained) -> Bundle:
    recipe = recipe_of(spec, job.finder)
    prepared = job.photos.prepared(recipe)

    def loaded(examples: Sequence[Example]) -> Examples:
        images = prepared.images(hashes_of(examples))
        return Examples(images, job.labels(examples), weights_of(examples))

    network = _starting_network(job, spec)
    validation = loaded(job.validation)
    outcome = train(
        network,
        continued(spec.plan) if job.parent else spec.plan,
        spec.blueprint.size,
        loaded(job.training),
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
    scores = network_scores(network.head.cpu(), extractor(validation.images))
    member = Member(
        encoding=encoding,
        head="network",
        head_weights=file_name("head", head),
        temperature=fit_temperature(scores, job.labels(job.validation), weights_of(job.validation)),
    )
    return job.bundle(
        member,
        {encoding.weights: encoder, member.head_weights: head},
        validation=scores,
        proof=network_scores(network.head, job.photos.compute(hashes_of(job.proof), extractor)),
        **asdict(outcome),
    )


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
