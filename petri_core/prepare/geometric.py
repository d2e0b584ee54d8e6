"""Finds the dish by its shape alone, with no training."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish
from petri_core.prepare.geometric_choice import choose_dish
from petri_core.prepare.geometric_edges import Edges, Points, trace_edges
from petri_core.prepare.geometric_fit import Fit, best_fits
from petri_core.prepare.geometric_guesses import guess_ellipses, guess_squares

VERSION = "geometric-1"

_WORKING_SIDE = 288  # px: the side of a square with the area that the search works on
_SMALLEST_RADIUS = 16  # px at that size
_MARGIN = 0.012  # of the radius: colonies grow right up to the wall
_WIDER = np.geomspace(1.03, 3, 60, dtype=np.float32)[:, None]


def find_dish(rgb: NDArray[np.uint8]) -> Dish | None:
    """The main dish of an RGB photo, or None when it shows none."""
    small = _reduce(rgb)
    height, width = small.shape[:2]
    if min(height, width) < 2 * _SMALLEST_RADIUS:
        return None
    edges = trace_edges(small)
    rims = choose_dish(_fit_outlines(edges), width, height)
    if not rims:
        return None
    return _enclose(rims, width, height)


def _reduce(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = rgb.shape[:2]
    scale = _WORKING_SIDE / max(height * width, 1) ** 0.5
    if scale >= 1:
        return rgb
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    # Exact halving is several times faster than averaging by any other factor.
    while width >= 2 * size[0] and height >= 2 * size[1]:
        width, height = width // 2, height // 2
        halved = cv2.resize(rgb[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        rgb = cast(NDArray[np.uint8], halved)
    return cast(NDArray[np.uint8], cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))


def _fit_outlines(edges: Edges) -> list[Fit]:
    fits = best_fits(edges, guess_ellipses(edges, _SMALLEST_RADIUS), square=False, most=14)
    fits += best_fits(edges, guess_squares(edges, _SMALLEST_RADIUS), square=True, most=6)
    if not fits:
        return fits
    # A clear wall may be too broken to suggest itself, but it surrounds what was found.
    best = max(fits, key=lambda fit: fit.support**3 * fit.radius * fit.visible)
    around: Points = best.centre + (best.points - best.centre) * _WIDER
    return fits + best_fits(edges, around, square=best.square, most=6)


def _enclose(rims: list[Fit], width: int, height: int) -> Dish:
    """The hull of the rims with a margin, cut to the frame."""
    points = np.concatenate([rim.centre + (rim.points - rim.centre) * (1 + _MARGIN) for rim in rims])
    hull = cv2.convexHull(np.column_stack([points.real, points.imag]) + np.float32(0.5))
    return Dish(np.clip(hull.reshape(-1, 2) / (width, height), 0, 1).astype(np.float32))
