"""How well a dish finder's outlines match people's."""

from collections.abc import Sequence

import numpy as np

from petri_core.intake.snapshot import Example
from petri_core.models.bundle import Bundle
from petri_core.prepare.dish import Dish, mask_iou
from petri_core.prepare.photo import Preparer
from petri_core.progress import in_threads
from petri_core.scoring.features import StoredPhotos


def find_dishes(photos: StoredPhotos, finder: Bundle, hashes: Sequence[str]) -> list[Dish | None]:
    preparer = Preparer(finder.manifest.finder, finder.read)
    return in_threads(lambda sha256: preparer.locate(photos.original(sha256))[1], hashes)


def outline_scores(found: Sequence[Dish | None], examples: Sequence[Example]) -> list[float]:
    """Mask IoU for each photo."""
    return [mask_iou(dish, true_dish(e)) for dish, e in zip(found, examples, strict=True)]


def true_dish(example: Example) -> Dish | None:
    return Dish(np.array(example.outline, np.float32)) if example.outline else None


def corners(dish: Dish | None) -> list[float]:
    """Its box as fractions of the photo; all zeros for no dish."""
    if dish is None:
        return [0.0] * 4
    return [*dish.outline.min(axis=0).tolist(), *dish.outline.max(axis=0).tolist()]
