"""Lessons cut from a lab's marked plates, at the scales that they would be counted at."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from petri_core.counting.counts import Marked
from petri_core.counting.density_lessons import lesson
from petri_core.counting.density_maps import read_maps
from petri_core.counting.density_network import DensityNetwork
from petri_core.counting.density_survey import closer_scale, first_scale

_ZOOM = 0.15  # the deviation of a window's log scale
_ON_A_COLONY = 0.5  # the share of windows that are placed on one; the rest fall anywhere


class Windows:
    """It keeps each plate's marks, and no pixels. `network` sizes colonies marked by a point."""

    def __init__(self, plates: Sequence[Marked], network: DensityNetwork, side: int) -> None:
        self._plates, self._network, self._side = plates, network, side
        self._sized: dict[int, NDArray[np.float32]] = {}

    def __len__(self) -> int:
        return len(self._plates)

    def cut(self, index: int, count: int, rng: np.random.Generator) -> list[NDArray[np.uint8]]:
        shot, colonies = self._plates[index].shot, self._colonies(index)
        close = shot.close_up(across := first_scale(shot))
        circles = close.to_pixels(colonies)
        closer = closer_scale(shot, across, circles)
        if closer and rng.random() < 0.7:
            close = shot.close_up(closer)
            circles = close.to_pixels(colonies)
        return [self._window(close.rgb, circles, rng) for _ in range(count)]

    def _colonies(self, index: int) -> NDArray[np.float32]:
        plate = self._plates[index]
        if plate.colonies[:, 2].all():
            return plate.colonies
        if index not in self._sized:
            close = plate.shot.close_up(first_scale(plate.shot))
            circles = close.to_pixels(plate.colonies)
            seen = read_maps(self._network, close.rgb).radius_at(circles)
            # Where the network sees no colony its radius is a guess, which must not hide others.
            neighbour = cKDTree(circles[:, :2]).query(circles[:, :2], k=2)[0][:, 1]
            seen = np.minimum(seen, np.maximum(1.5 * neighbour, 1))
            circles[:, 2] = np.where(circles[:, 2] > 0, circles[:, 2], seen)
            self._sized[index] = close.to_fractions(circles)
        return self._sized[index]

    def _window(
        self, rgb: NDArray[np.uint8], circles: NDArray[np.float32], rng: np.random.Generator
    ) -> NDArray[np.uint8]:
        side, frame = self._side, np.array(rgb.shape[1::-1])
        middle = rng.uniform(0.05, 0.95, 2) * frame
        if len(circles) and rng.random() < _ON_A_COLONY:
            middle = rng.choice(circles)[:2] + rng.uniform(-0.4, 0.4, 2) * side
        zoom = float(np.exp(rng.normal(0, _ZOOM)))
        move = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)
        move[:, 2] = side / 2 - move[:, :2] @ middle
        moved = np.column_stack([circles[:, :2] @ move[:, :2].T + move[:, 2], circles[:, 2] * zoom])
        # OpenCV counts from the centres of pixels.
        move[:, 2] += move[:, :2] @ (0.5, 0.5) - 0.5
        window = cv2.warpAffine(
            rgb, move, (side, side), flags=cv2.INTER_CUBIC, borderValue=rgb[0, 0].tolist()
        )
        return lesson(np.asarray(window, np.uint8), moved.astype(np.float32), 0.0)
