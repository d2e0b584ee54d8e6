"""A photo's way into the segmenter's network, and the outline that comes out."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from petri_core.prepare.dish import Dish

Photo = NDArray[np.uint8]

_PADDING = 114  # the grey that Ultralytics' augmentation also fills with
_CONFIDENCE = 0.25  # Ultralytics' default for prediction
_BOX_SLACK = 0.01  # of the box, on each side: a box that is a little tight must not cut the dish
_EDGE_GRID = 1024  # the outline is traced at this many cells a side


@dataclass(frozen=True)
class Letterbox:
    """A photo reduced and padded to the network's square, and the way back."""

    pixels: Photo
    corner: NDArray[np.float64]  # where the photo starts, as fractions of the square
    extent: NDArray[np.float64]  # its width and height, likewise

    @classmethod
    def of(cls, rgb: Photo, size: int) -> "Letterbox":
        scale = size / max(rgb.shape[0], rgb.shape[1])
        height, width = max(1, round(rgb.shape[0] * scale)), max(1, round(rgb.shape[1] * scale))
        left, top = (size - width) // 2, (size - height) // 2
        pixels = np.full((size, size, 3), _PADDING, np.uint8)
        reduced = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
        pixels[top : top + height, left : left + width] = reduced
        return cls(pixels, np.array([left, top]) / size, np.array([width, height]) / size)

    def on_square(self, dish: Dish) -> NDArray[np.float64]:
        return np.clip(dish.outline * self.extent + self.corner, 0, 1)

    def on_photo(self, points: NDArray[np.float64]) -> Dish:
        return Dish(np.clip((points - self.corner) / self.extent, 0, 1).astype(np.float32))


@torch.inference_mode()
def find(network: nn.Module, photo: Letterbox) -> Dish | None:
    image = torch.from_numpy(photo.pixels).to(next(network.parameters()).device)
    (anchors, prototypes), _ = network(image.permute(2, 0, 1)[None] / 255)
    # Each anchor: box centre and size, confidence, then its mix of the prototype masks.
    best = anchors[0, :, anchors[0, 4].argmax()]
    if not best[4] >= _CONFIDENCE:
        return None
    logits = torch.einsum("p,phw->hw", best[5:], prototypes[0]).cpu().numpy()
    centre, extent = best[:4].reshape(2, 2).cpu().numpy() / len(photo.pixels)

    # Training says nothing about the mask outside the box, nor is there a dish on the padding.
    reach = extent * (0.5 + _BOX_SLACK)
    bounds = np.clip([centre - reach, centre + reach], photo.corner, photo.corner + photo.extent)
    (left, top), (right, bottom) = np.rint(bounds * _EDGE_GRID).astype(int)
    # Enlarging the logits, not the mask, places the edge between the mask's coarse cells.
    mask = (cv2.resize(logits, (_EDGE_GRID, _EDGE_GRID)) > 0).astype(np.uint8)
    # Ultralytics rounds its training masks outwards, by about one pixel of the network's input.
    across = 2 * round(_EDGE_GRID / len(photo.pixels)) + 1
    trim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (across, across))
    inside = cv2.erode(mask, trim)[top:bottom, left:right]
    if not inside.any():
        return None
    contours, _ = cv2.findContours(
        inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
    )
    # Dishes are convex, so a dent is glare or writing.
    hull = cv2.convexHull(max(contours, key=cv2.contourArea)).reshape(-1, 2)
    return photo.on_photo((hull.astype(np.float64) + 0.5) / _EDGE_GRID) if len(hull) > 2 else None
