"""Where the dish lies in a photo, whichever finder found it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

_SUBPIXEL_BITS = 8


@dataclass(frozen=True)
class Dish:
    """A dish's outline, which fits its photo at any resolution."""

    outline: NDArray[np.float32]
    """(N, 2) polygon: x and y as fractions of the photo's width and height, within 0..1."""

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The x0, y0, x1, y1 around the dish, as slice bounds; never empty."""
        x0, x1 = _span(self.outline[:, 0], width)
        y0, y1 = _span(self.outline[:, 1], height)
        return x0, y0, x1, y1

    def mask(self, width: int, height: int) -> NDArray[np.bool_]:
        """(height, width), true on the dish."""
        return fill_polygon(self.outline * (width, height), width, height) > 0


def mask_iou(found: Dish | None, true: Dish | None) -> float:
    """Overlap over union. Where there is no dish, finding none scores 1."""
    if found is None or true is None:
        return float(found is true)
    # Stretching a photo changes no ratio of areas, so one grid serves every shape of photo.
    first, second = found.mask(512, 512), true.mask(512, 512)
    return int((first & second).sum()) / max(1, int((first | second).sum()))


def fill_polygon(points: NDArray[np.floating], width: int, height: int) -> NDArray[np.uint8]:
    """255 inside the polygon and 0 outside; pixel (0, 0) spans 0..1 on both axes."""
    canvas = np.zeros((height, width), np.uint8)
    # OpenCV puts a pixel's centre, not its corner, on whole numbers.
    centred = np.clip(points - 0.5, -1, (width, height))
    fixed = np.rint(centred * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(canvas, [fixed], 255, shift=_SUBPIXEL_BITS)
    return canvas


def _span(fractions: NDArray[np.float32], length: int) -> tuple[int, int]:
    slack = 0.01  # px; float32 rounding must not add a row
    start = min(max(math.floor(float(fractions.min()) * length + slack), 0), length - 1)
    stop = max(min(math.ceil(float(fractions.max()) * length - slack), length), start + 1)
    return start, stop
