"""Drawn photos for teaching a dish finder: more varied than any class of plate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish
from petri_core.synthetic.looks import LOOKS, Agar, Look
from petri_core.synthetic.plates import draw_empty_bench, draw_look

_FRAMES = ((640, 480), (480, 640), (512, 512), (512, 512), (660, 440), (704, 396), (480, 560))


def draw_outlined(total: int, seed: int) -> Iterator[tuple[NDArray[np.uint8], Dish | None]]:
    """Photos of several shapes, each with its dish. About one in 25 has none."""
    for rng in np.random.default_rng(seed).spawn(total):
        width, height = _FRAMES[rng.integers(len(_FRAMES))]
        photo_seed = int(rng.integers(2**62))
        if rng.random() < 0.04:
            yield draw_empty_bench(photo_seed, width=width, height=height), None
        else:
            plate = draw_look(photo_seed, _any_look(rng), width, height, held=rng.random() < 0.1)
            yield plate.rgb, plate.dish


def _any_look(rng: Generator) -> Look:
    """Leans to what misleads a finder: faint agar, no growth, and growth as round as a dish."""
    look = LOOKS[rng.integers(len(LOOKS))]
    kind = rng.random()
    if kind < 0.1:
        look = replace(look, pattern="spread", count=(0, 0))
    elif kind < 0.22:
        look = replace(look, pattern="swarming", count=(1, 1), radius=0.06)
    elif kind < 0.34:
        look = replace(look, pattern="central", count=(1, 1), radius=rng.uniform(0.25, 0.7))
        look = replace(look, halo=None, fuzzy=rng.random() < 0.7)
    elif kind < 0.42:  # clear zones, as round antibiotic discs
        look = replace(look, pattern="spread", count=(6, 20), radius=0.06, halo=(36, 36, 36))
    if rng.random() < 0.5:
        red, green, blue = rng.normal(rng.uniform(30, 250) * np.array([1, 0.96, 0.82]), 12)
        look = replace(look, agars=(Agar((red, green, blue), rng.uniform(0.15, 1)),))
    return look
