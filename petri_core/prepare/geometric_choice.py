"""Decides which of the fitted outlines, if any, belong to the main dish.

In doubt it takes the outer outline: spare bench costs little, and a lost colony cannot be put back.
"""

import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.geometric_fit import Fit
from petri_core.prepare.geometric_guesses import FLATTEST

SMALL = 0.12
"""The share of the frame below which a round thing is as likely a colony as a dish."""

_RIM_WIDTH = 0.2  # of the radius: from the agar's edge to the outside of a tilted lid


def choose_dish(fits: list[Fit]) -> list[Fit]:
    """The rims of the main dish (its agar's edge, wall and lid), best first; none with no dish."""
    credible = [fit for fit in fits if _is_credible(fit)]
    convincing = [fit for fit in credible if _is_convincing(fit)]
    if not convincing:
        return []
    main = max(convincing, key=prominence)
    main = max((fit for fit in credible if _surrounds(fit, main)), key=prominence, default=main)
    if main.wall < 0.5 and main.frame_share < SMALL and _has_peers(main, credible):
        return []
    # Size says which thing is the dish; among the fits to that thing, the edges decide.
    close = [fit for fit in credible if _is_close(fit, main)]
    close.sort(key=lambda fit: -(fit.support**3) * fit.radius * fit.visible**0.5)
    rims = close[:1]
    for fit in close[1:]:
        if _is_another_rim(fit, rims):
            rims.append(fit)
    return rims


def prominence(fit: Fit) -> float:
    """How much an outline looks like the photo's subject: clear, large, whole and central."""
    # Any square can be drawn out to the frame on one side, so a cut one counts for less.
    size = fit.frame_share**0.75 * fit.visible ** (2 if fit.square else 0.8)
    return float(fit.support**2.5 * size * (1 - fit.off_centre / 2))


def _is_credible(fit: Fit) -> bool:
    """Whether the outline could be a dish, given other reasons to think that there is one."""
    if fit.off_centre > 1 or fit.roundness < FLATTEST or fit.gap > 0.6:
        return False
    if fit.square and not _is_square_dish(fit):
        return False
    if fit.roundness < 0.65 and (fit.visible < 0.75 or fit.frame_share < SMALL / 2):
        return False
    # A dish that is mostly out of the frame is the subject only if it fills the frame.
    needed_share = np.interp(fit.visible, (0.3, 0.45), (0.75, 0.25))
    if fit.visible < 0.5 and (fit.frame_share < needed_share or fit.roundness < 0.75):
        return False
    return fit.support > 0.42 and fit.support * fit.visible > 0.1


def _is_square_dish(fit: Fit) -> bool:
    """Paper, tiles and grain make four sides too; a dish has round corners or a wall."""
    if fit.corners >= 2:
        return fit.support > 0.6
    walled = fit.wall > 0.5 and fit.support > 0.75 and fit.clutter < 0.25 and fit.runs_on < 0.3
    return walled and fit.roundness > 0.75 and (fit.corners == 1 or fit.visible > 0.9)


def _is_convincing(fit: Fit) -> bool:
    """Whether the outline is, by itself, reason to think that there is a dish."""
    # The flatter an outline, and the less of it shows, the more easily it fits by chance.
    needed = 0.5 + 0.45 * (1 - fit.roundness) + 0.25 * (1 - fit.visible)
    if fit.frame_share > 2 * SMALL and fit.wall > 0.6 * fit.support:
        needed -= 0.1
    return fit.support > needed and fit.support - fit.clutter > 0.42


def _surrounds(fit: Fit, inner: Fit) -> bool:
    """Whether `fit` is the dish, and `inner` a colony, a swarm ring or a zone in it."""
    if fit.radius < 1.15 * inner.radius or _overhang(inner, fit).max() > 3:
        return False
    if (_overhang(fit, inner)[fit.on_edge] > 3).mean() < 0.7:  # it borrows the inner one's edge
        return False
    if inner.wall * inner.support < 0.5:
        return _stands_apart(fit, inner, 0.5)
    # The inner outline looks like a dish itself. If it nearly fills the frame, what shows in the
    # corners is its stand; otherwise it gives way, but only to a clear outline.
    if inner.frame_share > 0.5 and inner.support > 0.8 and fit.visible < 0.6:
        return False
    clear = _is_convincing(fit) and (not fit.square or fit.corners >= 2)
    return clear and _stands_apart(fit, inner, 0.65)


def _has_peers(main: Fit, fits: list[Fit]) -> bool:
    """Whether two more things like `main` lie beside it, as colonies and zones do."""
    group = [main]
    for fit in fits:
        alike = fit.support > 0.6 and 0.6 < fit.radius / main.radius < 1.6
        if alike and all(abs(fit.centre - other.centre) > 1.5 * other.radius for other in group):
            group.append(fit)
    return len(group) > 2


def _is_close(fit: Fit, main: Fit) -> bool:
    if fit.square != main.square or fit.visible < 0.6 * main.visible:
        return False
    return bool(np.abs(_overhang(fit, main)[fit.in_frame]).max() < _RIM_WIDTH * main.radius)


def _is_another_rim(fit: Fit, rims: list[Fit]) -> bool:
    """False for an outline that follows known rims part of the way, then bulges into nothing."""
    bulge = float(_overhang(fit, rims[0])[fit.in_frame].max()) / rims[0].radius
    # Fingers may hide just the stretch where two equally good outlines part.
    if bulge < 0.12 and fit.support > 0.92 * rims[0].support:
        return True
    own_edges = all(_stands_apart(fit, rim, 0.4) for rim in rims)
    return own_edges and _stands_apart(fit, rims[0], 0.3 + 2 * bulge)


def _stands_apart(fit: Fit, other: Fit, needed: float) -> bool:
    """Whether the share `needed` of `fit` lies on edges where it runs outside `other`."""
    shown = (_overhang(fit, other) > 2) & fit.in_frame
    return bool(shown.sum() >= 5 and fit.on_edge[shown].mean() > needed)


def _overhang(fit: Fit, other: Fit) -> NDArray[np.float64]:
    """How far each point of `fit` lies outside `other`, in pixels; negative inside."""
    own, theirs = fit.points - other.centre, other.points - other.centre
    reach = np.interp(np.angle(own), np.angle(theirs), np.abs(theirs), period=2 * np.pi)
    return np.asarray(np.abs(own) - reach, np.float64)
