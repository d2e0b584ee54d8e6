"""Plates of no class: nothing grew, or two things did."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from petri_core.synthetic.looks import LOOKS
from petri_core.synthetic.plates import draw_look


def draw_blank(seed: int, agar_of: int, width: int = 640, height: int = 480) -> NDArray[np.uint8]:
    """An empty plate, on the medium of the class `agar_of`."""
    return draw_look(
        seed, replace(LOOKS[agar_of], pattern="spread", count=(0, 0)), width, height
    ).rgb


def draw_mixed(
    seed: int, first: int, second: int, width: int = 640, height: int = 480
) -> NDArray[np.uint8]:
    """Two classes' growth on the medium of the first. One seed gives both the same scene."""
    looks = LOOKS[first], replace(LOOKS[second], agars=LOOKS[first].agars)
    one, other = (draw_look(seed, look, width, height).rgb for look in looks)
    blank = draw_blank(seed, first, width, height).astype(np.int16)
    stronger = np.abs(other - blank).sum(axis=2) > np.abs(one - blank).sum(axis=2)
    return np.where(stronger[..., None], other, one)
