"""A plate's picture with what was counted marked on it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.counting.counts import Count
from petri_core.counting.shot import Shot

ACROSS = 1400
# From Okabe and Ito's palette. A dark edge keeps them visible on any agar.
ONE, SEVERAL, EDGE = (86, 180, 233), (240, 228, 66), (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def overlay(shot: Shot, count: Count, across: int = ACROSS) -> NDArray[np.uint8]:
    """Each colony gets a ring, and each cluster its number too. The total stands above the dish."""
    close = shot.close_up(across)
    canvas, unit = close.rgb.copy(), across / ACROSS
    line = max(1, round(2.2 * unit))
    circles = close.to_pixels(count.marks[:, :3])
    rings = [
        ((round(x - 0.5), round(y - 0.5)), round(max(radius, 2 * unit) + 3 * unit), round(number))
        for (x, y, radius), number in zip(circles.tolist(), count.marks[:, 3].tolist(), strict=True)
        if round(number)
    ]
    for centre, radius, _ in rings:
        cv2.circle(canvas, centre, radius, EDGE, line + 1, cv2.LINE_AA)
    for centre, radius, number in rings:
        cv2.circle(canvas, centre, radius, ONE if number == 1 else SEVERAL, line, cv2.LINE_AA)
        if number > 1:
            place = centre[0] + round(0.75 * radius), centre[1] - round(0.75 * radius)
            for colour, width in ((EDGE, line + 3), (SEVERAL, line)):
                size = max(0.6 * unit, 0.35)
                cv2.putText(canvas, str(number), place, _FONT, size, colour, width, cv2.LINE_AA)
    return np.concatenate([_caption(count, canvas.shape[1], unit), canvas])


def _caption(count: Count, width: int, unit: float) -> NDArray[np.uint8]:
    number = count.colonies
    words = (
        "Too many to count" if number is None else f"{number} colon{'ies' if number != 1 else 'y'}"
    )
    words += ", please check" * count.unsure
    height = max(round(56 * unit), 22)
    strip = np.full((height, width, 3), 255, np.uint8)
    place = height // 4, round(0.72 * height)
    cv2.putText(strip, words, place, _FONT, height / 50, EDGE, max(1, height // 28), cv2.LINE_AA)
    return strip
