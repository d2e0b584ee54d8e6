"""The `density` counter: a peak for each colony, and a verdict on the plate."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from petri_core.counting.counts import UNCOUNTABLE, Count
from petri_core.counting.density_network import DensityNetwork
from petri_core.counting.density_survey import Survey, survey
from petri_core.counting.shot import Shot
from petri_core.models.hardware import best_device

# Shares of the dish under confluent growth.
_LAWN, _PATCH = 0.2, 0.04
_DOUBT = 0.15  # a peak this near the threshold could have gone either way


class DensityCounter:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._network = DensityNetwork.of(weights).eval()
        self._network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._threshold, self._most = float(self._network.threshold), float(self._network.most)

    def count(self, shot: Shot) -> Count:
        return judge(survey(self._network, shot), self._threshold, self._most)


def judge(seen: Survey, threshold: float, most: float) -> Count:
    heights = seen.peaks[:, 3]
    marks = seen.peaks[heights >= threshold]
    marks[:, 3] = 1
    doubtful = np.count_nonzero(np.abs(heights - threshold) < _DOUBT)
    return Count(
        marks,
        too_many=seen.confluent > _LAWN or len(marks) > most,
        unsure=bool(
            seen.confluent > _PATCH or len(marks) > UNCOUNTABLE or doubtful > 2 + 0.1 * len(marks)
        ),
    )
