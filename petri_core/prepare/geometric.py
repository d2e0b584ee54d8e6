"""Finds the dish by its shape alone, with no training."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish
from petri_core.prepare.geometric_choice import SMALL, choose_dish, prominence
from petri_core.prepare.geometric_edges import Edges, trace_edges
from petri_core.prepare.geometric_fit import Fit, best_fits
from petri_core.prepare.geometric_guesses import guess_ellipses, guess_squares

VERSION = "geometric-1"

_WORKING_SIDE = 288  # px: the side of a square with the area that the search works on
_SMALLEST_RADIUS = 16  # px at that size
_MARGIN = 0.012  # of the radius: colonies grow right up to the wall
_DOUBT = 0.15  # more margin, by the share of the rim that is hidden or too faint
_FEWEST_PIXELS = 48  # across a small dish; with fewer it cannot be told from a colony
_NOTHING = np.empty((0, 2), np.float32)
_WIDER = np.geomspace(1.03, 3, 60, dtype=np.float32)[:, None]


def find_dish(rgb: NDArray[np.uint8]) -> Dish | None:
    """The main dish of an RGB photo, or None when it shows none."""
    height, width = rgb.shape[:2]
    rims, outline = _search(rgb)
    if rims and rims[0].frame_share < SMALL:
        outline = _look_closer(rgb, rims, outline)
    if not len(outline):
        return None
    return Dish(_cut_to_frame(np.divide(outline, (width, height), dtype=np.float32)))


def _search(rgb: NDArray[np.uint8]) -> tuple[list[Fit], NDArray[np.float32]]:
    """The main dish's rims, and their hull with a margin, in the pixels of `rgb`."""
    small = _reduce(rgb)
    height, width = small.shape[:2]
    if min(height, width) < 2 * _SMALLEST_RADIUS:
        return [], _NOTHING
    rims = choose_dish(_fit_outlines(trace_edges(small)))
    if not rims:
        return [], _NOTHING
    grow = 1 + _MARGIN + _DOUBT * max(0.9 - rims[0].support, 0)
    points = np.concatenate([rim.centre + (rim.boundary() - rim.centre) * grow for rim in rims])
    hull = cv2.convexHull(np.column_stack([points.real, points.imag])).reshape(-1, 2)
    return rims, ((hull + 0.5) * (rgb.shape[1] / width, rgb.shape[0] / height)).astype(np.float32)


def _look_closer(
    rgb: NDArray[np.uint8], rims: list[Fit], outline: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Search again around something small, which may be a far dish or a near colony."""
    low, high = outline.min(axis=0), outline.max(axis=0)
    x0, y0 = np.maximum(low - 0.3 * (high - low), 0).astype(int)
    x1, y1 = (high + 0.3 * (high - low)).astype(int)
    if (high - low).max() < _FEWEST_PIXELS:
        return _NOTHING
    close_rims, close = _search(rgb[y0:y1, x0:x1])
    if close_rims and cv2.contourArea(close) > 0.75 * cv2.contourArea(outline):
        rims, outline = close_rims, close + np.array([x0, y0], np.float32)
    elif rims[0].support < 0.85:
        return _NOTHING
    walled = max(rim.wall for rim in rims) > 0.4
    return outline if rims[0].support > 0.7 and (walled or _has_growth(rgb, outline)) else _NOTHING


def _has_growth(rgb: NDArray[np.uint8], outline: NDArray[np.float32]) -> bool:
    """Whether the middle of the outline has spots or streaks; a colony's middle is smooth."""
    low, high = outline.min(axis=0), outline.max(axis=0)
    inset = (high - low) / 5
    (x0, y0), (x1, y1) = np.maximum([low + inset, high - inset], 0).astype(int)
    middle = rgb[y0:y1, x0:x1]
    if not middle.size:
        return False
    patch = cv2.resize(middle, (48, 48), interpolation=cv2.INTER_AREA)
    spots = cv2.absdiff(patch, cv2.medianBlur(patch, 7)).max(axis=2) > 8
    return bool(spots.mean() > 0.01)


def _cut_to_frame(outline: NDArray[np.float32]) -> NDArray[np.float32]:
    """The part of a convex outline within 0..1."""
    # Clamping the two ends of a long side would swing it across the dish, so clamp short steps.
    steps = np.linspace(outline, np.roll(outline, -1, axis=0), 32, endpoint=False, axis=1)
    hull = cv2.convexHull(np.clip(steps.reshape(-1, 2), 0, 1).astype(np.float32))
    return np.asarray(cv2.approxPolyDP(hull, 1e-4, True), np.float32).reshape(-1, 2)


def _reduce(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = rgb.shape[:2]
    scale = _WORKING_SIDE / max(height * width, 1) ** 0.5
    if scale >= 1:
        return rgb
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    # Exact halving is several times faster than averaging by any other factor.
    while width >= 2 * size[0] and height >= 2 * size[1]:
        width, height = width // 2, height // 2
        halved = cv2.resize(
            rgb[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
        )
        rgb = cast(NDArray[np.uint8], halved)
    return cast(NDArray[np.uint8], cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))


def _fit_outlines(edges: Edges) -> list[Fit]:
    fits = best_fits(edges, guess_ellipses(edges, _SMALLEST_RADIUS), square=False, most=18)
    fits += best_fits(edges, guess_squares(edges, _SMALLEST_RADIUS), square=True, most=8)
    if not fits:
        return fits
    # A clear wall may be too broken to suggest itself, but it surrounds what was found.
    best = max(
        fits, key=lambda fit: prominence(fit) * (0.3 if fit.square and fit.corners < 2 else 1)
    )
    around = np.asarray(best.centre + (best.points - best.centre) * _WIDER, np.complex64)
    return fits + best_fits(edges, around, square=best.square, most=6)
