"""Marks on a picture, placed to a fraction of a pixel."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float64]

_SHIFT = 4  # OpenCV draws at sixteenths of a pixel with this


@dataclass(frozen=True)
class Canvas:
    """A square picture of one dish from above, on which x and y run from -1 to 1.

    With four channels it is premultiplied RGBA, so soft edges blend and warp correctly.
    """

    pixels: Pixels

    @property
    def side(self) -> int:
        return len(self.pixels)

    def stencil(self) -> "Canvas":
        """An empty one-channel canvas of the same size, for `wash`."""
        return Canvas(np.zeros((self.side, self.side), np.uint8))

    def disc(self, centre: ArrayLike, radius: float, ink: ArrayLike) -> None:
        # Smoothing spreads a filled shape by about half a pixel.
        reach = max(1, round((radius * self.side / 2 - 0.5) * 2**_SHIFT))
        at = self._fixed(centre).tolist()
        cv2.circle(self.pixels, at, reach, _scalar(ink), cv2.FILLED, cv2.LINE_AA, _SHIFT)

    def fill(self, points: Floats, ink: ArrayLike) -> None:
        cv2.fillPoly(self.pixels, [self._fixed(points)], _scalar(ink), cv2.LINE_AA, _SHIFT)

    def line(self, points: Floats, width: float, ink: ArrayLike, *, closed: bool = False) -> None:
        thickness = max(1, round(width * self.side / 2))
        path = [self._fixed(points)]
        cv2.polylines(self.pixels, path, closed, _scalar(ink), thickness, cv2.LINE_AA, _SHIFT)

    def wash(self, stencil: "Canvas", ink: ArrayLike, *, blur: float = 0.0) -> None:
        """Lay ink on in proportion to the stencil, softened by `blur` dish radii."""
        reach = 2 * round(blur * self.side / 2) + 1
        amount = cv2.blur(cv2.blur(stencil.pixels, (reach, reach)), (reach, reach))
        x, y, width, height = cv2.boundingRect(amount)
        if width:
            part = self.pixels[y : y + height, x : x + width]
            share = cv2.merge([amount[y : y + height, x : x + width]] * 4)
            paint = cv2.merge([np.full((height, width), level, np.uint8) for level in _scalar(ink)])
            kept = cv2.multiply(part, cv2.bitwise_not(share), scale=1 / 255)
            part[:] = cv2.add(kept, cv2.multiply(paint, share, scale=1 / 255))

    def _fixed(self, points: ArrayLike) -> NDArray[np.int32]:
        at = (np.asarray(points) + 1) * (self.side / 2) - 0.5
        return np.asarray(np.rint(at * 2**_SHIFT), np.int32)


def ink(colour: ArrayLike, opacity: float = 1.0) -> Floats:
    """A colour as premultiplied RGBA."""
    opaque: Floats = np.append(np.clip(colour, 0, 255), 255.0)
    return opaque * opacity


def ring(count: int) -> Floats:
    """Points evenly round the unit circle, (count, 2)."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def rotation(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def stretched(small: NDArray[np.floating], width: int, height: int) -> Pixels:
    """A coarse grid of levels from 0 to 255, smoothly enlarged."""
    levels = np.clip(small, 0, 255).astype(np.uint8)
    return np.asarray(cv2.resize(levels, (width, height)), np.uint8)


def _scalar(ink: ArrayLike) -> list[int]:
    return [min(255, max(0, round(level))) for level in np.atleast_1d(ink).tolist()]
