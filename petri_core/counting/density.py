"""The `density` counter: a peak for each colony, and a verdict on the plate."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from torch import Tensor

from petri_core.counting.counts import UNCOUNTABLE, Count
from petri_core.counting.density_network import DensityNetwork
from petri_core.counting.density_survey import Survey, survey
from petri_core.counting.shot import Shot
from petri_core.models.hardware import best_device

# Shares of the dish under confluent growth. The more distinct colonies lie beside it, the more
# of it a count can bear.
_PATCH = 0.04
_LAWN_BY_COUNT = (0, 130), (0.07, 0.4)
# From so far under the threshold up to this height, a peak could have gone either way.
_DOUBT, _CLEAR = 0.15, 0.75


class DensityCounter:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._network = DensityNetwork.of(weights).eval()
        self._network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._threshold = float(self._network.threshold)
        self._most = float(self._network.most)
        self._most_touching = float(self._network.most_touching)

    def count(self, shot: Shot) -> Count:
        return self.judge(survey(self._network, shot), shot.height / shot.width)

    def judge(self, seen: Survey, aspect: float) -> Count:
        """`aspect` is the photo's height over its width."""
        heights = seen.peaks[:, 3]
        marks = seen.peaks[heights >= self._threshold]
        marks[:, 3] = 1
        count = len(marks)
        lawn = bool(seen.confluent > np.interp(count, *_LAWN_BY_COUNT))
        merged = count > self._most_touching and _touching(marks, aspect) > 0.5
        doubtful = np.count_nonzero((heights > self._threshold - _DOUBT) & (heights < _CLEAR))
        shaky = bool(doubtful > min(6 + 0.1 * count, max(count, 1)))
        return Count(
            marks,
            too_many=lawn or count > self._most or merged,
            unsure=seen.confluent > _PATCH or count > UNCOUNTABLE or shaky,
        )


def _touching(marks: NDArray[np.float32], aspect: float) -> float:
    """The share of colonies that touch their nearest neighbour."""
    centres = marks[:, :2] * (1, aspect)
    away, nearest = cKDTree(centres).query(centres, k=2)
    return float(np.mean(away[:, 1] < marks[:, 2] + marks[nearest[:, 1], 2]))
