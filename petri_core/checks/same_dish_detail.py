"""What is left of a prepared dish once its light, its colour and its rim are taken away."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.recipes import GREY

Floats = NDArray[np.float32]

SIZE = 224
_RIM = 15  # px of wall and meniscus, whose glints belong to the lamp and not to the plate


@dataclass(frozen=True)
class Surface:
    lightness: Floats
    """(SIZE, SIZE), on a log scale, so that a change of light is a change of level."""
    inside: NDArray[np.uint8]
    """1 on the agar, clear of the rim."""

    @classmethod
    def of(cls, image: NDArray[np.uint8]) -> "Surface":
        if image.shape != (SIZE, SIZE, 3):
            raise ValueError(f"A prepared dish must be {SIZE}×{SIZE} RGB, not {image.shape}.")
        dish = np.zeros((SIZE, SIZE), np.uint8)
        filled = cv2.inRange(image, np.full(3, GREY - 2), np.full(3, GREY + 2))
        edges, _ = cv2.findContours(
            cv2.bitwise_not(filled), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        if edges:  # the hull takes in any agar that happens to be the grey of the fill
            cv2.fillConvexPoly(dish, cv2.convexHull(np.concatenate(edges)), 1)
        dish[[0, -1]] = dish[:, [0, -1]] = 0
        inside = (cv2.distanceTransform(dish, cv2.DIST_L2, 3) > _RIM).view(np.uint8)
        grey = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)
        return cls(np.log(grey + np.float32(24)), inside)

    def smooth(self, sigma: float) -> Floats:
        """The lightness of the agar alone, blurred."""
        weight = self.inside.astype(np.float32)
        return blur(self.lightness * weight, sigma) / (blur(weight, sigma) + np.float32(1e-12))

    def detail(self, fine: float, coarse: float) -> Floats:
        """Lightness between two scales, in px; 0 off the agar."""
        return (self.smooth(fine) - self.smooth(coarse)) * self.inside


def blur(values: Floats, sigma: float) -> Floats:
    side = 2 * round(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(values, (side, side), sigma), np.float32)


def sample(values: Floats, places: NDArray[np.complexfloating]) -> Floats:
    """Interpolate at a 2-D array of x + iy; 0 beyond the image."""
    x, y = places.real.astype(np.float32), places.imag.astype(np.float32)
    return np.asarray(cv2.remap(values, x, y, cv2.INTER_LINEAR), np.float32)


def peaks(values: Floats, floor: float, apart: int, most: int) -> NDArray[np.intp]:
    """(N, 2) x and y of the highest local maxima, highest first."""
    highest = cv2.dilate(values, np.ones((2 * apart + 1, 2 * apart + 1), np.uint8))
    found = np.flatnonzero((values == highest) & (values > floor))
    y, x = np.divmod(found[np.argsort(-values.ravel()[found])[:most]], values.shape[1])
    return np.column_stack([x, y])
