"""What a plate would look like with nothing on it, and where its rim begins."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Field = NDArray[np.float32]
Mask = NDArray[np.bool_]

_COARSE = 128  # px across, at which the agar's colour is estimated
_WINDOW = 41  # of those; three times the widest colony
_TURNS, _RINGS = 360, 256
_ARC = 45  # degrees; whatever follows the wall this far is rim, meniscus or their glare
_RIM_FROM = 0.76  # of the radius
# In ratios of brightness, shadows and black ink leave the hue alone. The offset calms dark noise.
OFFSET = 16
_LOG = np.log(np.arange(256, dtype=np.float32) + OFFSET)
# To lightness, yellow against blue, and red against green.
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, 0.5, -1], [1, -1, 0]], np.float32)


def departures(rgb: NDArray[np.uint8], inside: Mask, *, walled: bool) -> tuple[Field, Field]:
    """How far each pixel is from bare agar (H, W, 3), and how restless the rim is there (H, W, 3).

    The channels are lightness, yellowness and redness, in log ratios.
    """
    colours = np.asarray(cv2.transform(cv2.LUT(rgb, _LOG), _OPPONENTS), np.float32)
    away = colours - resized(_agar(colours, inside), inside.shape)
    if not walled:
        return away, np.zeros_like(away)
    rim, unrest = _rim(away)
    return away - rim, unrest


def borders(rgb: NDArray[np.uint8], where: Mask) -> float:
    """The length, in widths of the picture, of the sharp edges that outlast a wide median."""
    small = cv2.resize(rgb, (_COARSE, _COARSE), interpolation=cv2.INTER_AREA)
    wide = cv2.LUT(cv2.medianBlur(small, 19), _LOG)
    step, slope = (
        cv2.morphologyEx(wide, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8)).max(axis=2)
        for side in (3, 9)
    )
    inner = (resized(where, step.shape) > 0.5) & shrunk(np.ones(step.shape, bool), 0.72)
    return float(((step > np.maximum(0.12, 0.42 * slope)) & inner).sum()) / (2 * _COARSE)


def spread(signal: NDArray[Any], where: Mask) -> float:
    """The deviation of the noise, from the quietest quarter: agar, even on a crowded plate."""
    sample = np.abs(signal[::8, ::8][where[::8, ::8]])
    return 3.14 * float(np.quantile(sample, 0.25)) if len(sample) else 0.0


def resized(field: NDArray[np.generic], shape: tuple[int, ...]) -> Field:
    how = cv2.INTER_AREA if shape[0] < len(field) else cv2.INTER_LINEAR
    size = max(shape[1], 1), max(shape[0], 1)
    return np.asarray(cv2.resize(field.astype(np.float32, copy=False), size, interpolation=how))


def shrunk(inside: Mask, share: float) -> Mask:
    height, width = inside.shape
    move = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, share)
    return cv2.warpAffine(inside.view(np.uint8), move, (width, height), flags=cv2.INTER_NEAREST) > 0


def _agar(colours: Field, inside: Mask) -> Field:
    """A wide median, then the mean of only those pixels that are near it."""
    small = resized(colours, (_COARSE, _COARSE))
    floor = shrunk(resized(inside, small.shape) > 0.5, 0.88)
    if not floor.any():
        return small
    sparse = np.where(floor[..., None], small, np.nan)[::3, ::3]
    reach = _WINDOW // 6
    padded = np.pad(sparse, ((reach, reach), (reach, reach), (0, 0)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * reach + 1,) * 2, (0, 1))
    ranked = np.sort(windows.reshape(*sparse.shape, -1))
    middle = (~np.isnan(ranked)).sum(axis=-1, keepdims=True) // 2
    median = np.take_along_axis(ranked, middle, -1)[..., 0]
    agar = resized(np.where(np.isnan(median), np.median(small[floor], axis=0), median), small.shape)
    for blur in (8, 5, 4):
        off = np.linalg.norm(small - agar, axis=2)
        bare = floor & (off <= 1.6 * np.median(off[floor]) + 0.004)
        weight = cv2.GaussianBlur(bare.astype(np.float32), (0, 0), blur)[..., None] + 1e-3
        agar = agar + cv2.GaussianBlur((small - agar) * bare[..., None], (0, 0), blur) / weight
    return agar


def _rim(away: Field) -> tuple[Field, Field]:
    """The median along arcs beside the wall, and the usual departure from it."""
    side = 2 * _RINGS
    centre = (side - 1) / 2, (side - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    polar = cv2.warpPolar(resized(away, (side, side)), (_RINGS, _TURNS), centre, _RINGS, flags)
    first = round(_RIM_FROM * _RINGS)
    fade = np.clip(np.arange(_RINGS - first) / 12, 0, 1)[:, None]

    def along_arcs(band: NDArray[np.generic]) -> Field:
        coarse = ndimage.median_filter(band[::3], (_ARC // 3, 1, 1), mode="wrap")
        return resized(coarse, band.shape)

    def unrolled(band: Field) -> Field:
        whole = np.zeros_like(polar)
        whole[:, first:] = band * fade
        back = cv2.warpPolar(whole, (side, side), centre, _RINGS, flags | cv2.WARP_INVERSE_MAP)
        return resized(back, away.shape)

    rim = along_arcs(polar[:, first:])
    unrest = cv2.dilate(along_arcs(np.abs(polar[:, first:] - rim)), np.ones((1, 3), np.uint8))
    return unrolled(rim), unrolled(np.asarray(unrest, np.float32))
