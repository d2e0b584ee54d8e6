"""Patches that stand out from the agar, and which of them have the shape of growth."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.counting.segment_agar import Field, Mask

_SMALLEST = 9  # px²
_ROUND = 0.68
_MARGIN = 2  # px of agar kept around a cluster, so that its edge can be seen
_PAD = _MARGIN + 1


@dataclass(frozen=True, eq=False)
class Patch:
    """A connected piece of the close-up. Lengths are in its pixels."""

    outline: NDArray[np.int32]
    area: float
    circle: tuple[float, float, float]
    """Around it: x, y and radius."""
    box: tuple[slice, slice]

    @property
    def radius(self) -> float:
        return self.circle[2]

    @property
    def roundness(self) -> float:
        return self.area / (math.pi * self.radius**2)

    @property
    def is_round(self) -> bool:
        return self.roundness > _ROUND

    @cached_property
    def body(self) -> Mask:
        """Within the box, with any holes filled."""
        rows, columns = self.box
        body = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.uint8)
        corner = -columns.start, -rows.start
        cv2.drawContours(body, [self.outline], 0, (1,), cv2.FILLED, offset=corner)
        return body > 0

    @property
    def mask(self) -> Mask:
        return cv2.dilate(self.body.view(np.uint8), disc(_MARGIN)) > 0

    @cached_property
    def depth(self) -> Field:
        padded = np.pad(self.body.view(np.uint8), 1)
        return np.asarray(cv2.distanceTransform(padded, cv2.DIST_L2, 5), np.float32)

    @property
    def thickness(self) -> float:
        """The radius of the largest disc within it."""
        return float(self.depth.max())

    @cached_property
    def lobes(self) -> Field:
        """The radius of each bulge."""
        peaks = (self.depth >= cv2.dilate(self.depth, disc(3))) & (self.depth > self.thickness / 3)
        places, depths = np.argwhere(peaks), self.depth[peaks]
        radii = []
        while len(depths):  # the deepest takes in the peaks that lie well within it
            deepest = depths.argmax()
            radii.append(depths[deepest])
            apart = np.linalg.norm(places - places[deepest], axis=1) > 0.7 * depths[deepest]
            places, depths = places[apart], depths[apart]
        return np.array(radii, np.float32)

    @property
    def room(self) -> float:
        """How many colonies as large as its smaller bulges would cover it."""
        return self.area / (math.pi * float(np.quantile(self.lobes, 0.25)) ** 2)

    @property
    def is_stroke(self) -> bool:
        """Long, and evenly thick: a chain of colonies narrows between them, and a pen does not."""
        length = self.area / (2 * self.thickness)
        if self.roundness > 0.3 or length < 7 * self.thickness:
            return False
        _, _, cores, _ = cv2.connectedComponentsWithStats(
            (self.depth > 0.5 * self.thickness).view(np.uint8)
        )
        return bool(cores[1:, 2:4].max() > 6 * self.thickness)


def patches_of(mask: Mask) -> list[Patch]:
    """Those that lie in another's hole count too, since a ring of glare may surround them all."""
    height, width = mask.shape
    outlines, family = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    patches = []
    for number, outline in enumerate(outlines):
        area = cv2.contourArea(outline) + len(outline) / 2 + 1  # Pick's theorem
        if area < _SMALLEST or family[0, number, 3] >= 0:
            continue
        (x, y), radius = cv2.minEnclosingCircle(outline)
        left, top, across, down = cv2.boundingRect(outline)
        rows = slice(max(top - _PAD, 0), min(top + down + _PAD, height))
        columns = slice(max(left - _PAD, 0), min(left + across + _PAD, width))
        circle = x + 0.5, y + 0.5, radius + 0.5
        patches.append(Patch(np.asarray(outline, np.int32), area, circle, (rows, columns)))
    return patches


def round_share(patches: list[Patch]) -> float:
    return sum(p.radius for p in patches if p.is_round) / (1 + sum(p.radius for p in patches))


def disc(radius: int) -> NDArray[np.uint8]:
    side = 2 * radius + 1
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)), np.uint8)
