"""Decides which of the fitted outlines, if any, belong to the main dish."""

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.geometric_fit import Fit
from petri_core.prepare.geometric_guesses import FLATTEST


def choose_dish(fits: list[Fit], width: int, height: int) -> list[Fit]:
    """The rims of the main dish: its agar's edge, its wall, its lid. Empty with no dish."""
    credible = [fit for fit in fits if _is_credible(fit, width, height)]
    convincing = [fit for fit in credible if _is_convincing(fit)]
    if not convincing:
        return []
    main = max(convincing, key=lambda fit: _prominence(fit, width, height))
    around = [fit for fit in credible if _surrounds(fit, main, width, height)]
    if around:
        main = max(around, key=lambda fit: _prominence(fit, width, height))
    rims = [main]
    for fit in sorted(credible, key=lambda fit: -fit.support):
        if _is_rim_of(fit, main) and all(_stands_apart(fit, rim) for rim in rims):
            rims.append(fit)
    return rims


def _is_credible(fit: Fit, width: int, height: int) -> bool:
    if not (0 < fit.centre.real < width and 0 < fit.centre.imag < height):
        return False
    if fit.roundness < FLATTEST or fit.gap > 0.55:
        return False
    if fit.square and (fit.corners < 2 or fit.support < 0.6):
        return False
    if fit.visible < 0.5 and (_frame_share(fit, width, height) < 0.6 or fit.roundness < 0.8):
        return False
    return fit.support > 0.5 and fit.support * fit.visible > 0.1


def _is_convincing(fit: Fit) -> bool:
    # The flatter an outline may be, and the less of it shows, the more easily it fits by chance.
    needed = 0.5 + 0.45 * (1 - fit.roundness) + 0.25 * (1 - fit.visible)
    return fit.support > needed and fit.support - fit.clutter > 0.45


def _prominence(fit: Fit, width: int, height: int) -> float:
    off_centre = abs(fit.centre - complex(width, height) / 2) / abs(complex(width, height) / 2)
    return float(
        fit.support**3
        * (fit.visible * _frame_share(fit, width, height)) ** 0.5
        * (1 - off_centre / 2)
    )


def _frame_share(fit: Fit, width: int, height: int) -> float:
    x, y = np.clip(fit.points.real, 0, width), np.clip(fit.points.imag, 0, height)
    return cv2.contourArea(np.column_stack([x, y])) / (width * height)


def _overhang(fit: Fit, other: Fit) -> NDArray[np.float64]:
    """How far each point of `fit` lies outside `other`, in pixels; negative inside."""
    own, theirs = fit.points - other.centre, other.points - other.centre
    reach = np.interp(np.angle(own), np.angle(theirs), np.abs(theirs), period=2 * np.pi)
    return np.asarray(np.abs(own) - reach, np.float64)


def _stands_apart(fit: Fit, other: Fit, needed: float = 0.55) -> bool:
    """Whether `fit` has edges of its own where it leaves `other`, and does not just share some."""
    beyond = _overhang(fit, other) > 2
    shown = beyond & fit.in_frame
    return bool(shown.sum() >= 8 and fit.on_edge[shown].mean() > needed)


def _surrounds(fit: Fit, inner: Fit, width: int, height: int) -> bool:
    """Whether `fit` is the dish, and `inner` a colony, a swarm ring or a zone in it."""
    if fit.radius < 1.15 * inner.radius or _overhang(inner, fit).max() > 3:
        return False
    # A walled dish that nearly fills the frame is the subject; the corners show its stand.
    if inner.wall > 0.6 and inner.radius > 0.42 * min(width, height) and fit.visible < 0.6:
        return False
    return _stands_apart(fit, inner, 0.75 if inner.wall > 0.6 else 0.55)


def _is_rim_of(fit: Fit, main: Fit) -> bool:
    if fit.square != main.square or fit.visible < 0.6 * main.visible:
        return False
    overhang = _overhang(fit, main) / main.radius
    return bool(np.abs(overhang).max() < 0.2 and _stands_apart(fit, main))
