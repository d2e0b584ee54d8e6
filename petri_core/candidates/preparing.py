"""Prepares the labelled photos before any order goes out, so that a card never waits for that."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence

from sqlalchemy import select

from petri_core.candidates.job import recipe_of
from petri_core.candidates.lineup import specs, waves
from petri_core.lab import Lab
from petri_core.models.choices import Probe, Trained
from petri_core.prepare.cache import PreparedCache
from petri_core.progress import Progress
from petri_core.promotion.registry import dish_finder
from petri_core.review.joining import dishes
from petri_core.storage.sharing import work_off
from petri_core.storage.tables import Photo, Prepared

log = logging.getLogger(__name__)

SHARES = 64


def prepare(
    lab: Lab,
    models: Sequence[str],
    call_helpers: Callable[[int], None] | None = None,
    *,
    lead: bool = True,
) -> None:
    """For those classifiers and for the checks. `call_helpers` is told how many photos wait."""
    caches = _caches(lab, models)
    shares: dict[int, dict[PreparedCache, list[str]]] = defaultdict(lambda: defaultdict(list))
    labelled = select(Photo.sha256).where(Photo.label.is_not(None), Photo.copied)
    with lab.db.reading() as session:
        for cache in caches:
            done = select(Prepared).where(
                Prepared.recipe == cache.recipe.key, Prepared.sha256 == Photo.sha256
            )
            for sha256 in session.scalars(labelled.where(~done.exists())):
                shares[int(sha256[:4], 16) % SHARES][cache].append(sha256)
    sizes = {share: sum(map(len, own.values())) for share, own in shares.items()}
    waiting = sum(sizes.values())
    if call_helpers:
        call_helpers(waiting)
    if waiting < SHARES * 4:  # shares of one or two photos would leave cores idle
        for cache in caches:
            cache.fill([sha256 for own in shares.values() for sha256 in own[cache]])
        return
    progress = Progress(log, "Prepared", waiting, "photo")

    def work(share: int) -> bool:
        for cache, hashes in shares[share].items():
            cache.fill(hashes, backlog=waiting)
        progress.advance(sizes[share])
        return True

    work_off(lab.db, "prepare", sorted(shares), work, lead=lead)


def _caches(lab: Lab, models: Sequence[str]) -> list[PreparedCache]:
    known = specs(lab.settings, "classify")
    finder = dish_finder(lab)
    wanted = (known[name] for wave in waves(lab.settings, "classify", models) for name in wave)
    recipes = [recipe_of(spec, finder) for spec in wanted if isinstance(spec, Probe | Trained)]
    unique = dict.fromkeys([dishes(lab).recipe, *recipes])
    return [PreparedCache(lab, recipe, finder.read) for recipe in unique]
