"""Joins labelled photos of one dish into one plate, before any of them is given a split."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import exists, func, select

from petri_core.intake.catalogue import take_in
from petri_core.intake.colonies import PLATE
from petri_core.intake.scan import BATCH
from petri_core.intake.uploads import mark_changed
from petri_core.lab import Lab
from petri_core.models.bundle import Recipe
from petri_core.prepare.cache import PreparedCache
from petri_core.progress import in_threads
from petri_core.promotion.registry import dish_finder
from petri_core.storage.database import chunks
from petri_core.storage.tables import Join, Photo, Signature, Split, Tally, Upload
from petri_core.text import counted

log = logging.getLogger(__name__)

# The search's own size. It is the default model's too, so they share one prepared image.
SIZE = 224


def dishes(lab: Lab) -> PreparedCache:
    """The dishes that the checks look at, and that people are shown."""
    finder = dish_finder(lab)
    recipe = Recipe(name="natural", size=SIZE, finder=finder.manifest.finder)
    return PreparedCache(lab, recipe, finder.read)


def join_same_dishes(lab: Lab) -> None:
    """Only photos that have not been looked at are matched, against all that have."""
    # Another task's night must not take them for looked at before their joins have taken effect.
    with lab.db.lock("joining"):
        _join_new(lab)


def _join_new(lab: Lab) -> None:
    counted_plate = exists().where(Tally.sha256 == Photo.sha256, Tally.kind == PLATE)
    is_labelled = Photo.label.is_not(None) | counted_plate
    # A photo that has left since it trained must be known again too.
    had_split = exists().where(Split.task == "classify", Split.sha256 == Photo.sha256)
    named = exists().where(Upload.sha256 == Photo.sha256, Upload.plate_id.is_not(None))
    seen = exists().where(Signature.sha256 == Photo.sha256)
    kept = select(Photo.sha256).where(Photo.copied)
    with lab.db.reading() as session:
        new = session.scalars(kept.where(is_labelled | had_split, ~seen)).all()
        all_named = session.scalar(kept.where(is_labelled, ~named).limit(1)) is None
    if not new or all_named or not lab.settings.join_same_dishes:
        return
    from petri_core.checks import same_dish

    cache = dishes(lab)
    new = sorted(cache.fill(new))
    log.info(f"Looking for the same dish among {counted(len(new), 'new photo')}.")
    with lab.db.reading() as session:
        stored = session.scalar(select(func.count(Signature.sha256))) or 0
        hashes, signatures = list(new), np.empty((len(new) + stored, same_dish.LENGTH), np.float16)
        every = select(Signature.sha256, Signature.values).execution_options(yield_per=BATCH)
        for sha256, values in session.execute(every):
            signatures[len(hashes)] = np.frombuffer(values, np.float16)
            hashes.append(sha256)
    for rows in chunks(range(len(new)), BATCH):
        prepared = cache.images([new[row] for row in rows])
        signatures[rows[0] : rows[-1] + 1] = in_threads(same_dish.signature, prepared)

    def images(rows: Sequence[int]) -> NDArray[np.uint8]:
        return cache.images([hashes[row] for row in rows])

    matches = same_dish.find_matches(signatures, range(len(new)), images)
    with lab.db.writing() as session:
        for rows in chunks(range(len(new))):
            session.add_all(Signature(sha256=new[r], values=signatures[r].tobytes()) for r in rows)
            session.flush()
        for one, other, strength in matches:
            session.merge(Join(one=hashes[one], other=hashes[other], strength=strength))
        if matches:
            mark_changed(session)
    if matches:
        take_in(lab)
