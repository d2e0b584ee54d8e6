"""Everything that the network sees on a plate, at as much detail as its colonies need."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petri_core.counting.density_maps import distinct, read_maps
from petri_core.counting.density_network import STRIDE, DensityNetwork
from petri_core.counting.shot import Shot

# Pixels across the dish.
_SMALL, _FIRST, _FINEST = 320, 1024, 4096
_MOST_ENLARGED = 3
# Radii in pixels. Under the first, touching colonies blur into one; over the second, a closer
# look adds nothing, and soon no longer takes in the whole colony.
_TINY, _LARGE = 3.5, 12
_PINPOINT = 0.003  # a radius over the dish's width: about 0.5 mm across on a 90 mm dish
_SURE = 0.8
_HINT = 0.3  # the height of a peak that is worth a closer look


@dataclass(frozen=True)
class Survey:
    peaks: NDArray[np.float32]
    """(N, 4): x, y and radius as in `Marked`, and the peak's height."""
    confluent: float
    """The share of the dish under growth that is past counting."""
    scales: tuple[int, ...]
    """The pixels across the dish at each look."""


def survey(network: DensityNetwork, shot: Shot) -> Survey:
    scales = [first_scale(shot)]
    close = shot.close_up(scales[0])
    maps = read_maps(network, close.rgb)
    confluence = maps.confluence[close.inside[::STRIDE, ::STRIDE]]
    confluent = float((confluence > 0.5).mean()) if confluence.size else 0.0
    peaks = maps.peaks(close.inside)
    while confluent < 0.5:
        hints = _doubting_dust(peaks, scales[-1], fewest=0)
        if not (across := closer_scale(shot, scales[-1], hints[hints[:, 3] > _HINT])):
            break
        large, last = peaks[peaks[:, 2] > _LARGE], close
        close = shot.close_up(across)
        large[:, :3] = close.to_pixels(last.to_fractions(large[:, :3]))
        small = read_maps(network, close.rgb).peaks(close.inside)
        # The two overlap in size, so that no colony falls between them.
        both = np.vstack([large, small[small[:, 2] < 1.4 * _LARGE * across / scales[-1]]])
        peaks = distinct(both[np.argsort(-both[:, 3], kind="stable")])
        scales.append(across)
    peaks = _doubting_dust(peaks, scales[-1], fewest=3)
    peaks[:, :3] = close.to_fractions(peaks[:, :3])
    return Survey(peaks, confluent, tuple(scales))


def _doubting_dust(peaks: NDArray[np.float32], across: int, fewest: int) -> NDArray[np.float32]:
    """Lower the pinpoints, unless the plate's sure colonies include their like.

    The network sees a part of the plate at a time, and there a speck may pass for a colony.
    """
    pinpoint, sure = peaks[:, 2] < _PINPOINT * across, peaks[:, 3] > _SURE
    if np.count_nonzero(pinpoint & sure) >= max(fewest, 0.15 * np.count_nonzero(sure)):
        return peaks
    lowered = peaks.copy()
    lowered[pinpoint, 3] **= 3
    return lowered[np.argsort(-lowered[:, 3], kind="stable")]


def first_scale(shot: Shot) -> int:
    return min(_FIRST, max(2 * shot.across, min(_SMALL, _MOST_ENLARGED * shot.across)))


def closer_scale(shot: Shot, across: int, colonies: NDArray[np.float32]) -> int | None:
    """The scale that these colonies need, seen at `across`. None where that one will do."""
    radii = colonies[:, 2]
    tiny = radii[radii < _TINY]
    if len(tiny) < max(3, 0.12 * len(radii)):
        return None
    wanted = across * float(np.clip(1.5 * _TINY / np.median(tiny), 1.5, 2))
    # Enlarging adds no detail, so it is worth its cost only while the picture is small.
    most = min(_FINEST, _MOST_ENLARGED * shot.across, max(shot.across, 1.5 * _FIRST))
    closer = round(min(wanted, most))
    return closer if closer >= 1.25 * across else None
