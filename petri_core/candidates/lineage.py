"""Whether training continues from a model's last version, or starts afresh."""

import json
import logging
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import select

from petri_core.candidates.lineup import described
from petri_core.candidates.orders import Order
from petri_core.errors import PetriError, UnavailableError
from petri_core.intake.classes import ClassNames
from petri_core.intake.snapshot import Snapshot, load_snapshot
from petri_core.intake.splits import TRAIN
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle
from petri_core.promotion.registry import descendants
from petri_core.promotion.store import load_whole_bundle
from petri_core.storage.tables import Model, now

log = logging.getLogger(__name__)


def find_parent(
    lab: Lab, order: Order, snapshot: Snapshot, finder: Bundle
) -> tuple[str, Bundle] | None:
    """The parent's version and bundle, with its classes under today's names."""
    with lab.db.reading() as session:
        models = session.scalars(select(Model).order_by(Model.number)).all()
        names = ClassNames(session)
    withdrawn = {v for model in models if model.withdrawn for v in (model.version, *model.sources)}
    barred = withdrawn | descendants(models, withdrawn)
    usable = [
        m
        for m in models
        if m.name == order.model and not (m.damaged or m.pruned) and m.version not in barred
    ]
    if order.from_scratch or not usable:
        return None
    parent = root = usable[-1]
    by_version = {model.version: model for model in models}
    while root.parent:
        root = by_version[root.parent]
    try:
        bundle = load_whole_bundle(lab, parent)
        # The first of the line counts too, or changes could add up unnoticed, a few each night.
        learnt = [
            e for m in (parent, root) for e in load_snapshot(lab, m.snapshot or "").part(TRAIN)
        ]
    except UnavailableError:
        raise
    except PetriError as error:
        log.warning(f"Starting afresh. {error}")
        return None
    name = names.name if order.task == "classify" else str
    taught = {e.sha256: (name(e.label), e.outline, e.colonies) for e in learnt}
    today = {e.sha256: (e.label, e.outline, e.colonies) for e in snapshot.examples}
    changed = sum(today.get(sha256) != lesson for sha256, lesson in taught.items())
    settings = json.loads(json.dumps(described(lab.settings, order.task, order.model)))
    reasons = {
        "its settings have changed": bundle.manifest.training["settings"] != settings,
        "the dish finder has changed": (
            order.task != "dish" and bundle.manifest.finder != finder.manifest.finder
        ),
        f"it has been continued for {lab.settings.fresh_start_days} days": (
            now() - root.trained_at >= timedelta(days=lab.settings.fresh_start_days)
        ),
        f"{changed} of its {len(taught)} labels have changed or left": (
            changed > lab.settings.fresh_start_share * len(taught)
        ),
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        log.info(f"Starting afresh, not from {parent.version}: {reason}.")
        return None
    log.info(f"Continuing from {parent.version}.")
    classes = [name(known) for known in bundle.manifest.classes]
    return parent.version, Bundle(replace(bundle.manifest, classes=classes), bundle.read)
