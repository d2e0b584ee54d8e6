"""Finds a plate's clusters of colonies by their contrast with the agar. Nothing here is learnt.

Colonies may be lighter or darker, yellower or bluer, redder or greener than their agar. Each of
those contrasts is cut into patches, and the one with the best crop of round patches leads.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.counting.segment_agar import OFFSET, Field, Mask, departures, shrunk, spread
from petri_core.counting.segment_lawns import MURKY, confluence
from petri_core.counting.segment_shapes import Patch, disc, patches_of, round_share

ACROSS = 1280
"""The dish's width in pixels. On a 90 mm dish, a colony of 0.3 mm is 4 of them."""

_FAINTEST = 0.018  # log ratio
_LEVELS = 2.5  # of 255
_NOISES = 3.0
_UNRESTS = 4.0
_INK = 0.15
_NARROWEST = 16  # px
_EDGE = 0.4  # an edge lies at this share of the contrast near it
_WALL, _RIM = 0.965, 0.84  # shares of the radius at which they begin
_SECOND_CROP = 0.1  # of the leading contrast's promise
_SOFT = 0.12  # a glow gains no more of its contrast in its outer 6 px
_GLOW = 8000  # px², the least


@dataclass(frozen=True)
class Growth:
    clusters: list[Patch]
    lawn: bool = False
    """Sheets, streaks or a carpet, in which there are no colonies to tell apart."""
    murky: bool = False
    """There are signs of those, but too few to say so."""


class _Find(NamedTuple):
    patch: Patch
    peak: float
    """Its contrast, over the least that counts."""
    on_rim: bool


def find_growth(rgb: NDArray[np.uint8], inside: Mask, *, walled: bool) -> Growth:
    """Without `walled`, all of `inside` is agar."""
    floor, middle = (shrunk(inside, share) if walled else inside for share in (_WALL, _RIM))
    if min(inside.shape) < _NARROWEST or not middle[::8, ::8].any():
        return Growth([])
    away, unrest = departures(rgb, inside, walled=walled)
    light = away[..., 0]
    contrasts = _contrasts(away, unrest, middle, np.median(rgb[::8, ::8][middle[::8, ::8]], axis=0))
    crops = [_crop(contrast, least, light, floor, middle) for contrast, least in contrasts]
    crops.sort(key=_rank, reverse=True)

    clusters, taken = [], np.zeros_like(floor)
    for crop in crops:
        fresh = [find for find in crop if not taken[find.patch.box][find.patch.body].any()]
        if crop is crops[0] or _promise(fresh) > _SECOND_CROP * _promise(crops[0]):
            for patch in _like_colonies([find.patch for find in fresh], away):
                # The largest come first, so that a colony's ring takes in its centre.
                if not taken[patch.box][patch.body].any():
                    taken[patch.box] |= patch.body
                    clusters.append(patch)
    patches = [[find.patch for find in crop] for crop in crops]
    close = [crop for crop in crops if _promise(crop) >= _promise(crops[0]) / 2]
    rivals, agar = [find.patch for crop in close for find in crop], float(floor.sum())
    sign = confluence(
        rgb, light, middle, clusters=clusters, crops=patches, rivals=rivals, agar=agar
    )
    return Growth(clusters, lawn=sign >= 1, murky=sign >= MURKY)


def _contrasts(
    away: Field, unrest: Field, middle: Mask, agar: NDArray[np.float64]
) -> Iterator[tuple[Field, Field]]:
    """Each with the least of it that counts, at every pixel."""
    signals = [np.asarray(cv2.GaussianBlur(c, (0, 0), 1.5), np.float32) for c in cv2.split(away)]
    # Under ink there is little light to judge a hue by.
    inked = _INK * np.maximum(-signals[0], 0)
    # On dark agar, JPEG's rounding alone makes blocks of another hue.
    rounding = [_LEVELS / (level + OFFSET) for level in (agar.mean(), agar[2], agar[:2].min())]
    channels = signals, cv2.split(unrest), (np.zeros_like(inked), inked, inked), rounding
    leasts = []
    for signal, restless, ink, blocks in zip(*channels, strict=True):
        noise = max(_FAINTEST, float(blocks), _NOISES * spread(signal, middle))
        leasts.append(np.maximum(noise + ink, _UNRESTS * restless))
        yield from ((signal, leasts[-1]), (-signal, leasts[-1]))
    # For red and white colonies side by side, or in sectors of one.
    yield np.maximum(signals[0], signals[2]), np.maximum(leasts[0], leasts[2])


def _crop(contrast: Field, least: Field, light: Field, floor: Mask, middle: Mask) -> list[_Find]:
    finds, patches = [], _cut(contrast, least, floor)
    if glows := [patch for patch in patches if _is_a_glow(patch, contrast, light)]:
        contrast = contrast.copy()
        for glow in glows:  # only what stands out from it is left
            sharp = cv2.morphologyEx(contrast[glow.box], cv2.MORPH_TOPHAT, np.ones((61, 61)))
            contrast[glow.box][glow.body] = (sharp - _EDGE * contrast[glow.box])[glow.body]
        patches = _cut(contrast, least, floor)
    for patch in patches:
        peak = float((contrast[patch.box] / least[patch.box])[patch.body].max())
        on_rim = not middle[patch.box][patch.body].any()
        # Noise makes small patches far more readily than large ones.
        if peak > 1.2 + 6 / math.sqrt(patch.area) and not (on_rim and _follows_the_wall(patch)):
            finds.append(_Find(patch, peak, on_rim))
    return finds


def _cut(contrast: Field, least: Field, floor: Mask) -> list[Patch]:
    near = cv2.dilate(contrast, np.ones((11, 11), np.uint8))
    mask = ((contrast > np.maximum(least, _EDGE * near)) & floor).view(np.uint8)
    return patches_of(cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc(1)) > 0)


def _is_a_glow(patch: Patch, contrast: Field, light: Field) -> bool:
    """A lamp's reflection fades away, where growth ends in an edge."""
    if patch.area < _GLOW or light[patch.box][patch.body].mean() < 0:
        return False
    within, depth = contrast[patch.box], patch.depth[1:-1, 1:-1]
    if patch.thickness < 20:
        return False
    rise = np.median(within[(depth > 5) & (depth < 8)]) - np.median(within[depth == 1])
    return bool(rise < _SOFT * np.quantile(within[patch.body], 0.9))


def _promise(crop: list[_Find]) -> float:
    """High for many clear, round patches, and low for any number of them among other shapes."""
    inner = [find for find in crop if not find.on_rim]
    share = round_share([find.patch for find in inner])
    return share**2 * sum(p.radius * min(peak - 1, 4) for p, peak, _ in inner if p.is_round)


def _rank(crop: list[_Find]) -> tuple[int, float]:
    """With nothing round on a plate, a pair or a trio decides."""
    return round(_promise(crop)), sum(
        p.area for p, _, on_rim in crop if p.roundness > 0.4 and not on_rim
    )


def _follows_the_wall(patch: Patch) -> bool:
    return patch.roundness < (0.25 if patch.thickness > 9 else 0.5)


def _like_colonies(patches: list[Patch], away: Field) -> list[Patch]:
    """Largest first, and without writing or glare, which are strokes or thinner than colonies."""
    rounds = [patch for patch in patches if patch.is_round]
    radii = np.array([patch.radius for patch in rounds])
    thinnest = 0.55 * float(np.quantile(radii, 0.25)) if rounds else 0
    colours = np.array([away[p.box][p.body].mean(axis=0) for p in rounds]).reshape(-1, 3)

    def is_writing(patch: Patch) -> bool:
        """A stroke with the colour and girth of many colonies is a close chain of them."""
        if not patch.is_stroke:
            return False
        colour = away[patch.box][patch.body].mean(axis=0)
        alike = np.linalg.norm(colours - colour, axis=1) < 0.3 * np.linalg.norm(colour)
        return int((alike & (radii < 1.5 * patch.thickness)).sum()) < max(3, len(rounds) / 10)

    kept = [p for p in patches if p.is_round or (p.thickness > thinnest and not is_writing(p))]
    return sorted(kept, key=lambda patch: -patch.area)
