import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from petri_core.prepare.geometric import find_dish
from tests.prepare.real_dishes import colonies_kept, read_photo, real_dishes

FOLDER = Path(os.environ.get("PETRI_REAL_PLATES", ""))

pytestmark = pytest.mark.skipif(
    not os.environ.get("PETRI_REAL_PLATES"), reason="PETRI_REAL_PLATES names no folder"
)


def test_the_whole_dish_is_found_on_95_percent_of_real_photos_and_90_percent_of_each_set():
    sets, missed = defaultdict(list), []
    for known in real_dishes(FOLDER):
        whole = known.is_whole_in(find_dish(known.rgb))
        sets[known.name.split("/")[0]].append(whole)
        if not whole:
            missed.append(known.name)
    assert np.concatenate(list(sets.values())).mean() >= 0.95, missed
    assert min(np.mean(results) for results in sets.values()) >= 0.9, missed


def test_published_colonies_lie_inside_the_outline():
    kept = colonies_kept(FOLDER / "agar-sample")
    assert len(kept) > 1000
    assert all(kept)


def test_tiles_cut_from_plates_are_not_taken_for_dishes():
    tiles = sorted((FOLDER / "colony-tiles").glob("*.jpg"))
    assert tiles
    assert np.mean([find_dish(read_photo(tile)) is not None for tile in tiles]) <= 0.01
