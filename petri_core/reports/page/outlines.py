"""A dish finder's worst outlines."""

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.intake.originals import original_of
from petri_core.prepare.dish import Dish
from petri_core.prepare.photo import Preparer
from petri_core.promotion.outlines import true_dish
from petri_core.reports.page.blocks import Card, Figure, Gallery
from petri_core.reports.page.facts import Night
from petri_core.reports.thumbnails import data_uri, to_jpeg
from petri_core.storage.tables import Model

WORST, HEIGHT = 6, 360
SKY, ORANGE, BLACK = (86, 180, 233), (230, 159, 0), (0, 0, 0)
DOT_SPACING = 14


def worst_outlines(night: Night, model: Model) -> Figure:
    bundle, overlaps = night.bundle(model), night.answers(model)
    preparer = Preparer(bundle.manifest.finder, bundle.read)
    cards = []
    for row in np.argsort(overlaps, kind="stable")[:WORST]:
        example = night.held_out[row]
        photo, found = preparer.locate(original_of(night.lab, example.sha256))
        true = true_dish(example)
        facts = [("Overlap", f"{overlaps[row]:.3f}")]
        facts += [] if found else [("Model", "found no dish")]
        facts += [] if true else [("Yours", "no dish")]
        picture = data_uri(to_jpeg(outlined(photo.rgb, true, found), HEIGHT))
        cards.append(Card(picture, "A photo with both outlines", facts, night.file(example)))
    return Figure(
        "The held-out photos where it is furthest from your outline. Yours is the solid blue line "
        "and the model's the orange dots; an overlap of 1 means that they are the same. If the "
        "dots look right, correct your outline.",
        [Gallery(cards, wide=True)],
    )


def outlined(rgb: NDArray[np.uint8], true: Dish | None, found: Dish | None) -> NDArray[np.uint8]:
    size = np.array([max(1, round(rgb.shape[1] * HEIGHT / rgb.shape[0])), HEIGHT])
    canvas = np.asarray(cv2.resize(rgb, size.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
    if true:
        corners = np.rint(true.outline * size).astype(np.int32)
        for colour, width in ((BLACK, 4), (SKY, 2)):
            cv2.polylines(canvas, [corners], True, colour, width, cv2.LINE_AA)
    if found:
        ring = np.vstack([found.outline, found.outline[:1]]) * size
        along = np.cumsum([0, *np.linalg.norm(np.diff(ring, axis=0), axis=1)])
        for step in np.arange(0, along[-1], DOT_SPACING):
            dot = [round(np.interp(step, along, axis)) for axis in ring.T]
            for colour, radius in ((BLACK, 4), (ORANGE, 3)):
                cv2.circle(canvas, dot, radius, colour, -1, cv2.LINE_AA)
    return canvas
