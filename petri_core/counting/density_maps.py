"""From a picture of any size to the network's maps, and from those to peaks."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from scipy.special import expit
from torch.nn import functional as F

from petri_core.counting.density_network import (
    CENTRES,
    COARSEST,
    CONFLUENCE,
    LOG_RADIUS,
    STRIDE,
    DensityNetwork,
)
from petri_core.models.hardware import autocast

FAINTEST = 0.12
"""Lower peaks are not kept even as doubts."""
_TILE, _MARGIN = 1536, 192  # px; what lies beyond the margin has next to no say
_MOST_PEAKS = 50_000
_NEAREST = 2.1  # px between two colonies, however small


@dataclass(frozen=True)
class Maps:
    centres: NDArray[np.float32]
    """(H, W) logits. A sure colony is a bell of height 1."""
    radii: NDArray[np.float32]
    """In pixels, for each cell of `STRIDE` by `STRIDE` pixels."""
    confluence: NDArray[np.float32]
    """For each cell, the chance that it is growth past counting."""

    def radius_at(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        last = np.array(self.radii.shape[::-1]) - 1
        column, row = np.clip(points[:, :2] // STRIDE, 0, last).astype(int).T
        return np.asarray(self.radii[row, column])

    def peaks(self, inside: NDArray[np.bool_]) -> NDArray[np.float32]:
        """(N, 4): x, y, radius and height, the highest first."""
        logits = self.centres
        tops = (logits >= cv2.dilate(logits, np.ones((3, 3), np.uint8))) & inside
        rows, columns = np.nonzero(tops & (logits > math.log(FAINTEST / (1 - FAINTEST))))
        order = np.argsort(-logits[rows, columns], kind="stable")[:_MOST_PEAKS]
        rows, columns = rows[order], columns[order]
        points = np.column_stack([columns, rows]).astype(np.float32) + 0.5
        heights = expit(logits[rows, columns])
        return distinct(np.column_stack([points, self.radius_at(points), heights]))


def distinct(peaks: NDArray[np.float32]) -> NDArray[np.float32]:
    """Without those that mark the same colony as an earlier one."""
    if len(peaks) < 2:
        return peaks
    reach = np.maximum(peaks[:, 2] * 0.55, _NEAREST)
    kept = np.ones(len(peaks), bool)
    for index, near in enumerate(cKDTree(peaks[:, :2]).query_ball_point(peaks[:, :2], reach)):
        for other in near:
            if kept[index] and other > index:
                kept[other] &= math.dist(peaks[index, :2], peaks[other, :2]) > reach[other]
    return peaks[kept]


def read_maps(network: DensityNetwork, rgb: NDArray[np.uint8], tile: int = _TILE) -> Maps:
    """Tiles overlap, and their maps are joined before any peak is sought, so there is no seam."""
    height, width = rgb.shape[:2]
    padded = cv2.copyMakeBorder(
        rgb, 0, -height % COARSEST, 0, -width % COARSEST, cv2.BORDER_REPLICATE
    )
    device = network.threshold.device
    image = torch.from_numpy(padded).to(device)[None].permute(0, 3, 1, 2)
    with torch.inference_mode(), autocast(device):
        strips = [
            [
                network(image[:, :, rows, columns] / 255)[0, :, kept_rows, kept_columns].float()
                for columns, kept_columns in _spans(padded.shape[1], tile)
            ]
            for rows, kept_rows in _spans(padded.shape[0], tile)
        ]
        outputs = torch.cat([torch.cat(strip, 2) for strip in strips], 1).cpu()
        cells = outputs[:, : -(-height // STRIDE), : -(-width // STRIDE)]
        return Maps(
            F.pixel_shuffle(outputs[CENTRES], STRIDE)[0, :height, :width].contiguous().numpy(),
            cells[LOG_RADIUS].clamp(-1, 5).exp().numpy(),
            cells[CONFLUENCE].sigmoid().numpy(),
        )


def _spans(length: int, tile: int) -> list[tuple[slice, slice]]:
    """The pixels that each tile reads, and which of its cells are kept."""
    step = math.ceil(length / math.ceil(length / tile) / COARSEST) * COARSEST
    spans = []
    for start in range(0, length, step):
        lead = min(start, _MARGIN)
        read = slice(start - lead, start + step + _MARGIN)
        spans.append((read, slice(lead // STRIDE, (lead + step) // STRIDE)))
    return spans
