"""Segments: a plate's clusters of colonies, each cut out, masked and brought to 128×128."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.counting.counts import Marked
from petri_core.counting.segment_finder import ACROSS, Growth, find_growth
from petri_core.counting.shot import CloseUp, Shot
from petri_core.errors import PetriError

SIDE = 128
MOST = 6
"""The last class, which also takes every larger cluster."""
BORDER = 10
"""Around a cluster's square, in pixels of a dish that is `ACROSS` wide."""
_REACH = 6  # px; a mark this near a cluster belongs to it, as does a box that reaches well into it

Images = NDArray[np.uint8]


@dataclass(frozen=True)
class Segments:
    images: Images
    """(N, 128, 128, 3)."""
    colonies: NDArray[np.integer]
    """(N,): 0 for an outlier. May exceed `MOST`."""
    plates: NDArray[np.integer] | None = None
    """(N,), where known: segments with the same number are from one plate."""

    def __post_init__(self) -> None:
        if self.images.shape != (len(self), SIDE, SIDE, 3) or self.images.dtype != np.uint8:
            raise ValueError(f"Segments need a uint8 image of {SIDE}×{SIDE}×3 for each count.")
        if len(self) and self.colonies.min() < 0:
            raise ValueError("A segment cannot hold fewer than 0 colonies.")

    def __len__(self) -> int:
        return len(self.colonies)

    def __getitem__(self, rows: NDArray[np.integer | np.bool_] | slice) -> "Segments":
        plates = None if self.plates is None else self.plates[rows]
        return Segments(self.images[rows], self.colonies[rows], plates)

    @property
    def classes(self) -> NDArray[np.int64]:
        return np.asarray(np.minimum(self.colonies, MOST), np.int64)

    @classmethod
    def of(cls, images: Sequence[Images], colonies: Sequence[int]) -> "Segments":
        return cls(_stacked(images), np.array(colonies, np.int64))

    @classmethod
    def of_plates(cls, plates: Sequence["Segments"]) -> "Segments":
        """All of them as one set, which remembers that each part is one plate."""
        parts = [cls.of([], []), *plates]
        return cls(
            np.concatenate([part.images for part in parts]),
            np.concatenate([part.colonies for part in parts]),
            np.repeat(np.arange(len(plates)), [len(plate) for plate in plates]),
        )


@dataclass(frozen=True)
class Found:
    """The segments of one plate."""

    images: Images
    """(N, 128, 128, 3)."""
    places: NDArray[np.float32]
    """(N, 3): the circle around each, as in `Marked`."""
    growth: Growth
    close_up: CloseUp

    def __len__(self) -> int:
        return len(self.images)


def find_segments(shot: Shot) -> Found:
    close_up = shot.close_up(ACROSS)
    growth = find_growth(close_up.rgb, close_up.inside, walled=shot.dish is not None)
    images, circles = [], np.zeros((len(growth.clusters), 3), np.float32)
    for row, cluster in enumerate(growth.clusters):
        images.append(as_segment(close_up.rgb[cluster.box], cluster.mask))
        circles[row] = cluster.circle
    return Found(_stacked(images), close_up.to_fractions(circles), growth, close_up)


def labelled_segments(marked: Marked) -> Segments:
    """Each segment with the number of marks on it. An uncountable plate teaches nothing."""
    if marked.too_many:
        return Segments.of([], [])
    found = find_segments(marked.shot)
    return Segments(found.images, marks_on(found, marked.colonies))


def marks_on(found: Found, colonies: NDArray[np.float32]) -> NDArray[np.int64]:
    """How many of the marked `colonies` lie on each segment, or just beside it."""
    owner = np.zeros(found.close_up.inside.shape, np.int32)
    for number, cluster in enumerate(found.growth.clusters, 1):
        owner[cluster.box][cluster.mask] = number
    counts = np.zeros(len(found) + 1, np.int64)
    for x, y, radius in found.close_up.to_pixels(colonies).astype(int):
        reach = max(_REACH, radius * 2 // 3)
        top, left = max(y - reach, 0), max(x - reach, 0)
        near = owner[top : max(y + reach + 1, 0), left : max(x + reach + 1, 0)]
        rows, columns = np.nonzero(near)
        if len(rows):
            nearest = np.hypot(rows + top - y, columns + left - x).argmin()
            counts[near[rows[nearest], columns[nearest]]] += 1
    return counts[1:]


def as_segment(rgb: Images, mask: NDArray[np.generic] | None = None) -> Images:
    """A crop as the network takes it: square by its longer side, and padded with black.

    With a mask, all else is blacked out, and the square is the mask's with a fixed border.
    """
    border = 0
    if mask is not None:
        if mask.shape[:2] != rgb.shape[:2]:
            raise PetriError("A segment and its mask differ in size. Export both at one size.")
        kept = np.asarray(np.atleast_3d(mask).any(axis=2))
        if not kept.any():
            raise PetriError("A segment's mask is all black. Mark the cluster in white.")
        x, y, width, height = cv2.boundingRect(kept.astype(np.uint8))
        rgb, border = (rgb * kept[..., None])[y : y + height, x : x + width], BORDER
    height, width = rgb.shape[:2]
    side = max(height, width) + 2 * border
    square = np.zeros((side, side, 3), np.uint8)
    top, left = (side - height) // 2, (side - width) // 2
    square[top : top + height, left : left + width] = rgb
    how = cv2.INTER_AREA if side > SIDE else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(square, (SIDE, SIDE), interpolation=how), np.uint8)


def _stacked(images: Sequence[Images]) -> Images:
    return np.stack(images) if len(images) else np.zeros((0, SIDE, SIDE, 3), np.uint8)
