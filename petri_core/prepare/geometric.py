"""Finds the dish by its shape alone, with no training."""

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish

VERSION = "geometric-1"


def find_dish(rgb: NDArray[np.uint8]) -> Dish | None:
    """The main dish of an RGB photo, or None when it shows none."""
    scale = 200 / max(rgb.shape[:2])
    height, width = (round(side * scale) for side in rgb.shape[:2])
    short = min(height, width)
    if short < 16:
        return None
    small = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    grey = cv2.GaussianBlur(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), (0, 0), 1.2)
    circles = cv2.HoughCircles(
        grey, cv2.HOUGH_GRADIENT, 1.5, 200, param1=40, param2=30, minRadius=short // 3
    )
    if circles is None:
        return None
    x, y, radius = circles[0, 0]
    turn = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    outline = np.column_stack([np.cos(turn), np.sin(turn)]) * 1.08 * radius + (x, y)
    return Dish(np.clip(outline / (width, height), 0, 1).astype(np.float32))
