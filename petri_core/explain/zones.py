"""The agar, the rim and what lies outside the dish, and each one's share of a heat map."""

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.recipes import GREY

ZONES = ("agar", "rim", "outside")
AGAR, RIM, OUTSIDE = range(3)
# As a share of the radius. The wall takes a tenth, and labs write just inside it.
RIM_WIDTH = 0.25
# Below this share of the peak, a map is mostly haze, which lies wherever there is room.
HOT = 0.5


def zones_of(cut_out: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each pixel's zone, from a dish prepared by the natural recipe: all else is one grey."""
    dish = np.zeros(cut_out.shape[:2], np.uint8)
    points = np.argwhere((cut_out != GREY).any(axis=2))[:, ::-1].astype(np.int32)
    if len(points):
        cv2.fillConvexPoly(dish, cv2.convexHull(points), 1)
    depth = cv2.distanceTransform(np.pad(dish, 1), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    zones = np.select([dish == 0, depth < RIM_WIDTH * depth.max()], [OUTSIDE, RIM], AGAR)
    return zones.astype(np.uint8)


def heat_shares(heat: NDArray[np.float32], zones: NDArray[np.uint8]) -> NDArray[np.float64]:
    """By zone, of the hotter half of a map's range. All 0 for a blank map."""
    fitted = cv2.resize(heat, zones.shape[::-1])
    hot = np.bincount(zones.ravel(), np.maximum(fitted - HOT * fitted.max(), 0).ravel(), 3)
    return np.asarray(hot / (hot.sum() or 1), np.float64)
