"""A heat map laid over its picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

LEGEND = "Yellow speaks most for the class, red less, and grey not at all."
_DIMMED = 0.62
_MOST_COVER = 0.8


def glowing(rgb: NDArray[np.uint8], heat: NDArray[np.float32]) -> NDArray[np.uint8]:
    """The picture turns grey, or red agar would pass for heat. Hotter is lighter, for any eyes."""
    heat = np.clip(cv2.resize(heat, rgb.shape[1::-1]), 0, 1)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None] * _DIMMED
    levels = (60 + 195 * heat).astype(np.uint8)  # the scale's black end would hide the picture
    colour = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]
    cover = _MOST_COVER * np.minimum(1.8 * heat, 1)[..., None]
    return np.asarray(grey * (1 - cover) + colour * cover, np.uint8)
