"""Fills one order: trains the model, stores its bundle, and registers it."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version as package_version

from sqlalchemy import func, select

from petri_core.candidates.fit import fit
from petri_core.candidates.job import Job
from petri_core.candidates.lineage import find_parent
from petri_core.candidates.lineup import described, specs
from petri_core.candidates.orders import Order, trained, training_key
from petri_core.errors import PetriError
from petri_core.intake.snapshot import load_snapshot
from petri_core.intake.splits import TRAIN, VALIDATION
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle
from petri_core.models.choices import Ensemble, Probe, Svm
from petri_core.promotion.registry import find_model
from petri_core.promotion.store import load_bundle, store_bundle
from petri_core.scoring.features import StoredPhotos
from petri_core.storage.bucket import MissingObjectError
from petri_core.storage.tables import Model

log = logging.getLogger(__name__)

PACKAGES = "petri torch torchvision timm scikit-learn numpy opencv-python-headless pillow"


def train_candidate(lab: Lab, order: Order) -> Model:
    """Needs the order's lock. Run again after a kill, it goes on from the last checkpoint."""
    if model := trained(lab, order):
        return model
    started = time.monotonic()
    snapshot = load_snapshot(lab, order.snapshot)
    spec = specs(lab.settings, order.task).get(order.model)
    if spec is None or order.key != training_key(
        lab.settings, snapshot, order.model, order.finder, order.sources
    ):
        raise PetriError(
            f"This worker's settings for {order.model} differ from those of the night that asked "
            "for it. Give every worker the same petri.toml and version, and run `retrain` again."
        )
    finder = load_bundle(lab, find_model(lab, order.finder))
    continues = not isinstance(spec, Probe | Svm | Ensemble)
    parent, parent_bundle = (continues and find_parent(lab, order, snapshot, finder)) or (
        None,
        None,
    )
    checkpoints = f"system/checkpoints/{order.model}"
    checkpoint = f"{checkpoints}/{order.key}-{parent or 'afresh'}.safetensors"
    for outdated in {entry.key for entry in lab.bucket.entries(checkpoints)} - {checkpoint}:
        lab.bucket.delete(outdated)
    resume = None
    with suppress(MissingObjectError):
        resume = lab.bucket.read(checkpoint)
    job = Job(
        settings=lab.settings,
        photos=StoredPhotos(lab, finder.read),
        finder=finder,
        examples=snapshot.part(TRAIN, VALIDATION),
        sources={version: load_bundle(lab, find_model(lab, version)) for version in order.sources},
        parent=parent_bundle,
        resume=resume,
        on_checkpoint=partial(lab.bucket.write, checkpoint),
    )
    bundle = fit(job, spec)
    model = _register(lab, order, bundle, parent, time.monotonic() - started)
    lab.bucket.delete(checkpoint)
    return model


def _register(lab: Lab, order: Order, bundle: Bundle, parent: str | None, seconds: float) -> Model:
    training = bundle.manifest.training | {
        "model": order.model,
        "snapshot": order.snapshot,
        "settings": described(lab.settings, order.task, order.model),
        "seed": lab.settings.seed,
        "parent": parent,
        "packages": {name: package_version(name) for name in PACKAGES.split()},
    }
    with lab.db.reading() as session:
        tries = session.scalar(select(func.count()).where(Model.training_key == order.key))
    # A try that was killed before it registered has the same folder, so it leaves nothing behind.
    folder = f"system/models/{order.model}-{order.key}-{tries}"
    complete = Bundle(replace(bundle.manifest, training=training), bundle.read)
    manifest_sha256 = store_bundle(lab, folder, complete)
    with lab.db.writing() as session:
        number = (session.scalar(select(func.max(Model.number))) or 0) + 1
        model = Model(
            version=f"{order.model}-v{number}",
            number=number,
            task=order.task,
            name=order.model,
            training_key=order.key,
            snapshot=order.snapshot,
            parent=parent,
            sources=training.get("used", []),
            folder=folder,
            manifest_sha256=manifest_sha256,
            classes=bundle.manifest.classes,
            validation_score=training["validation_score"],
            seconds=seconds,
        )
        session.add(model)
    return model
