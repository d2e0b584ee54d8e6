"""Signs that a plate's growth is confluent: sheets, streaks, a carpet, or a lawn with holes."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.counting.segment_agar import Field, Mask, borders, spread
from petri_core.counting.segment_shapes import Patch, round_share

MURKY = 0.6
"""From this confluence up, a count is doubtful."""

# Shares of the agar. A colony a tenth of the dish across takes 0.01.
_SHEET, _SPRAWL, _COVER = 0.075, 0.02, 0.5
_SPRAWLING = 20  # colonies
_GRAIN = 0.018  # log ratio
_BORDERS = 0.6  # widths of the dish
_FEW = 30  # clusters
_RAGGED = 0.28  # the share of round ones


def confluence(
    rgb: NDArray[np.uint8],
    light: Field,
    middle: Mask,
    *,
    clusters: list[Patch],
    crops: Sequence[list[Patch]],
    rivals: Sequence[Patch],
    agar: float,
) -> float:
    """1 or more on a lawn.

    `crops` are each contrast's patches, the leading one first, and `rivals` those of any that
    nearly led. `agar` is an area.
    """
    signs = [sum(patch.area for patch in clusters) / agar / _COVER, _sheets(crops[0], agar)]
    # With few colonies, or shapeless ones, what was taken for agar may itself be the growth.
    few, ragged = len(clusters) < _FEW, round_share(clusters) < _RAGGED
    bare = middle & ~_near(rivals, middle) if few else middle
    if few or ragged:
        fine = cv2.GaussianBlur(light, (0, 0), 2.5) - cv2.blur(light, (31, 31))
        signs.append(spread(fine, bare) / _GRAIN)
    if few:
        signs += [borders(rgb, bare) / _BORDERS, *(_sheets(crop, agar) for crop in crops[1:])]
    if ragged and len(clusters) > _FEW / 3:
        signs.append(MURKY)
    return max(signs)


def _sheets(patches: list[Patch], agar: float) -> float:
    """Patches that are too wide, or too sprawling, to be a cluster."""
    wide = [patch for patch in patches if patch.area > _SPRAWL * agar]
    sheets = [patch for patch in wide if patch.area > _SHEET * agar or patch.room > _SPRAWLING]
    return sum(patch.area for patch in sheets) / agar / _SHEET


def _near(patches: Sequence[Patch], like: Mask) -> Mask:
    near = np.zeros_like(like)
    for patch in patches:
        near[patch.box] |= patch.body
    return cv2.dilate(near.view(np.uint8), np.ones((51, 51), np.uint8)) > 0
