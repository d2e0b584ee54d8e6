"""Joins labelled photos of one dish into one plate, before any of them is given a split."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from petri_core.intake.catalogue import take_in
from petri_core.intake.colonies import PLATE
from petri_core.intake.scan import BATCH
from petri_core.intake.uploads import mark_changed
from petri_core.lab import Lab
from petri_core.models.bundle import Recipe
from petri_core.prepare.cache import PreparedCache
from petri_core.progress import in_threads
from petri_core.promotion.registry import champion_model
from petri_core.promotion.store import load_bundle
from petri_core.storage.database import chunks
from petri_core.storage.tables import Join, Photo, Signature, Split, Tally, Upload
from petri_core.text import counted

log = logging.getLogger(__name__)

# The search's own size. It is the default model's too, so they share one prepared image.
SIZE = 224


def dishes(lab: Lab) -> PreparedCache:
    """The dishes that the checks look at, and that people are shown."""
    finder = load_bundle(lab, champion_model(lab, "dish"))
    recipe = Recipe(name="natural", size=SIZE, finder=finder.manifest.finder)
    return PreparedCache(lab, recipe, finder.read)


def join_same_dishes(lab: Lab) -> None:
    """Only photos that have not been looked at are matched, against all that have."""
    # Another task's night must not take them for looked at before their joins have taken effect.
    with lab.db.lock("joining"):
        _join_new(lab)


def _join_new(lab: Lab) -> None:
    plates = select(Tally.sha256).where(Tally.kind == PLATE)
    is_labelled = Photo.label.is_not(None) | Photo.sha256.in_(plates)
    labelled = select(Photo.sha256).where(is_labelled, Photo.copied)
    had_split = select(Split.sha256).where(Split.task == "classify")
    named = select(Upload.id).where(Upload.sha256 == Photo.sha256, Upload.plate_id.is_not(None))
    with lab.db.reading() as session:
        # A photo that has left since it trained must be known again too.
        ever = select(Photo.sha256).where(is_labelled | Photo.sha256.in_(had_split))
        unseen = Photo.sha256.not_in(select(Signature.sha256))
        new = session.scalars(ever.where(Photo.copied, unseen)).all()
        all_named = session.scalar(labelled.where(~named.exists()).limit(1)) is None
    if not new or all_named or not lab.settings.join_same_dishes:
        return
    from petri_core.checks import same_dish

    cache = dishes(lab)
    new = sorted(cache.fill(new))
    log.info(f"Looking for the same dish among {counted(len(new), 'new photo')}.")
    fresh = [
        s
        for some in chunks(new, BATCH)
        for s in in_threads(same_dish.signature, cache.images(some))
    ]
    with lab.db.reading() as session:
        stored = session.execute(select(Signature.sha256, Signature.values)).all()
    hashes = [*new, *(sha256 for sha256, _ in stored)]
    signatures = np.array([*fresh, *(np.frombuffer(values, np.float16) for _, values in stored)])

    def images(rows: Sequence[int]) -> NDArray[np.uint8]:
        return cache.images([hashes[row] for row in rows])

    matches = same_dish.find_matches(signatures, range(len(new)), images)
    with lab.db.writing() as session:
        for sha256, signature in zip(new, fresh, strict=True):
            session.merge(Signature(sha256=sha256, values=signature.tobytes()))
        for one, other, strength in matches:
            session.merge(Join(one=hashes[one], other=hashes[other], strength=strength))
        if matches:
            mark_changed(session)
    if matches:
        take_in(lab)
