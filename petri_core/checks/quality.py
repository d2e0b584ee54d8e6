"""Photos that are too blurred, dark or overexposed to trust."""

from functools import cache
from typing import Literal

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish, fill_polygon

Flaw = Literal["blurred", "dark", "blown_out"]
Image = NDArray[np.uint8]

_SIDE = 256  # px across the dish: blur matters in proportion to the dish, not to the photo
_AGAR = 0.88  # of the dish's width; the rest is wall and lid
_DARK_AGAR = 45  # levels are of 255
_DARK_HIGHLIGHTS = 70
_WHITE = 248
_MOST_WHITE = 0.4
_MOST_CLIPPED = 0.85
_LEAST_SHARPNESS = 1.5


def flaws(rgb: Image, dish: Dish | None) -> list[Flaw]:
    """What is wrong with a photo. Only the dish is judged, or with none the whole frame."""
    view, agar = _close_up(rgb, dish)
    red, green, blue = cv2.split(view)
    brightest = cv2.max(cv2.max(red, green), blue)  # by lightness, blood agar would be dark
    # A bright colony, rim or bench shows that the agar is dark, and not the photo.
    if (
        _level(brightest, agar, 0.5) < _DARK_AGAR
        and _level(brightest, None, 0.999) < _DARK_HIGHLIGHTS
    ):
        return ["dark"]  # what edges it has are noise, so its focus cannot be told
    grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)
    found: list[Flaw] = []
    if _sharpness(grey.astype(np.float32)) < _LEAST_SHARPNESS:
        found.append("blurred")
    # Coloured agar burns out in two channels long before it turns white.
    second = cv2.max(cv2.min(red, green), cv2.min(cv2.max(red, green), blue))
    if max(_level(grey, agar, 1 - _MOST_WHITE), _level(second, agar, 1 - _MOST_CLIPPED)) >= _WHITE:
        found.append("blown_out")
    return found


def _close_up(rgb: Image, dish: Dish | None) -> tuple[Image, Image]:
    """The dish with its rim, at most `_SIDE` px across, and a mask of its agar."""
    height, width = rgb.shape[:2]
    x0, y0, x1, y1 = dish.box(width, height) if dish else (0, 0, width, height)
    part = rgb[y0:y1, x0:x1]
    size = min(_SIDE, x1 - x0), min(_SIDE, y1 - y0)
    # Halving is several times quicker than INTER_AREA at any other ratio.
    double = cv2.resize(part, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    view = np.asarray(cv2.resize(double, size, interpolation=cv2.INTER_AREA), np.uint8)
    if dish:
        outline = (dish.outline * (width, height) - (x0, y0)) / (x1 - x0, y1 - y0)
        agar = fill_polygon(((outline - 0.5) * _AGAR + 0.5) * size, *size)
        if agar.any():
            return view, agar
    return view, np.full(view.shape[:2], 255, np.uint8)


def _level(channel: MatLike, mask: Image | None, share: float) -> int:
    """The level below which this share of the masked pixels lies."""
    counts = cv2.calcHist([channel], [0], mask, [256], [0, 256]).cumsum()
    return int(np.searchsorted(counts, share * counts[-1]))


def _sharpness(grey: NDArray[np.float32]) -> float:
    """How much steeper the strongest edges are than they would be after a further blur.

    Near 1 when they are soft already, whatever their contrast. A blank plate still has its rim.
    The softest direction counts, since a shaken camera leaves edges along its path sharp.
    """
    slopes = [
        [cv2.Scharr(image, cv2.CV_32F, dx, 1 - dx).ravel() for dx in (1, 0)]
        for image in (grey, cv2.GaussianBlur(grey, (11, 11), 2))
    ]
    strongest = max(1, grey.size // 300)

    def steepness(slope: list[MatLike], turn: float) -> float:
        along = np.abs(cv2.addWeighted(slope[0], np.cos(turn), slope[1], np.sin(turn), 0)).ravel()
        return float(np.partition(along, -strongest)[-strongest:].mean()) + 1e-3

    @cache
    def ratio(turn: float) -> float:
        return steepness(slopes[0], turn) / steepness(slopes[1], turn)

    softest = min((step * np.pi / 8 for step in range(8)), key=ratio)
    # A few degrees off the path of a shake, its sharp sides already show.
    for nudge in (np.pi / 16, np.pi / 32):
        softest = min(softest - nudge, softest, softest + nudge, key=ratio)
    return ratio(softest)


def agar_colour(rgb: Image, dish: Dish | None) -> list[float]:
    """The median colour inside the rim, as CIE L*a*b*."""
    view, agar = _close_up(rgb, dish)
    median = np.array([[[_level(channel, agar, 0.5) for channel in cv2.split(view)]]], np.float32)
    return [
        round(value, 1) for value in cv2.cvtColor(median / 255, cv2.COLOR_RGB2Lab)[0, 0].tolist()
    ]
