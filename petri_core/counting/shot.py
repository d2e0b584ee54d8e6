"""A plate's photo as counters see it: its dish, at whatever detail they ask for."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish, fill_polygon


@dataclass(frozen=True)
class CloseUp:
    """The box around the dish. Pixel (0, 0) spans 0..1 on both axes."""

    rgb: NDArray[np.uint8]
    inside: NDArray[np.bool_]
    """True within the dish's outline, which runs just outside its wall."""
    scale: NDArray[np.float32]
    """The pixels that the whole photo would have: width, height, width."""
    origin: NDArray[np.float32]
    """Its corner among those pixels: x, y, 0."""

    def to_pixels(self, circles: NDArray[np.float32]) -> NDArray[np.float32]:
        """Rows of x, y and radius, from fractions of the photo to this picture's pixels."""
        return circles * self.scale - self.origin

    def to_fractions(self, circles: NDArray[np.float32]) -> NDArray[np.float32]:
        return (circles + self.origin) / self.scale


@dataclass(frozen=True)
class Shot:
    width: int
    """Of the upright photo at full size, as is `height`."""
    height: int
    dish: Dish | None
    """With none, the whole photo is taken for agar."""
    pixels: Callable[[int], NDArray[np.uint8]]
    """The whole photo in RGB, its shorter side at least so long where it has that much."""

    @classmethod
    def of(cls, rgb: NDArray[np.uint8], dish: Dish | None) -> "Shot":
        return cls(rgb.shape[1], rgb.shape[0], dish, lambda _: rgb)

    @property
    def across(self) -> int:
        """The dish's longer side at full size, in pixels."""
        x0, y0, x1, y1 = self._box(self.width, self.height)
        return max(x1 - x0, y1 - y0)

    def close_up(self, across: int) -> CloseUp:
        """The dish, reduced or enlarged to `across` pixels."""
        rgb = self.pixels(math.ceil(min(self.width, self.height) * across / self.across))
        height, width = rgb.shape[:2]
        x0, y0, x1, y1 = self._box(width, height)
        factor = across / max(x1 - x0, y1 - y0)
        size = max(round((x1 - x0) * factor), 1), max(round((y1 - y0) * factor), 1)
        how = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        crop = np.asarray(cv2.resize(rgb[y0:y1, x0:x1], size, interpolation=how), np.uint8)
        stretch = np.array([size[0] / (x1 - x0), size[1] / (y1 - y0)], np.float32)[[0, 1, 0]]
        scale = stretch * np.array([width, height, width], np.float32)
        origin = stretch * np.array([x0, y0, 0], np.float32)
        if self.dish is None:
            return CloseUp(crop, np.ones(crop.shape[:2], bool), scale, origin)
        outline = self.dish.outline * scale[:2] - origin[:2]
        return CloseUp(crop, fill_polygon(outline, *size) > 0, scale, origin)

    def _box(self, width: int, height: int) -> tuple[int, int, int, int]:
        return self.dish.box(width, height) if self.dish else (0, 0, width, height)
