"""Reference outlines of the real whole-plate photos, and what "the whole dish" means."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish, fill_polygon
from petri_core.prepare.geometric import find_dish

AGAR = 0.92  # of the dish's width; the rest is wall and lid
MOST_AREA = 1.3  # times the dish's own


@dataclass(frozen=True)
class KnownDish:
    """A photo, and its dish's outline in pixels. The outline may leave the frame."""

    name: str
    rgb: NDArray[np.uint8]
    outline: NDArray[np.floating]

    def is_whole_in(self, dish: Dish | None) -> bool:
        """Whether `dish` holds all of the agar, and not much more than the dish."""
        if dish is None:
            return False
        found = dish.mask(*self.rgb.shape[1::-1])
        agar = self.mask(AGAR)
        lost = np.count_nonzero(agar & ~found) / np.count_nonzero(agar)
        return bool(lost < 0.002 and found.sum() <= MOST_AREA * self.mask().sum())

    def iou(self, dish: Dish | None) -> float:
        if dish is None:
            return 0.0
        found, true = dish.mask(*self.rgb.shape[1::-1]), self.mask()
        return float(np.count_nonzero(found & true) / np.count_nonzero(found | true))

    def mask(self, scale: float = 1.0) -> NDArray[np.bool_]:
        centre = (self.outline.min(axis=0) + self.outline.max(axis=0)) / 2
        return fill_polygon(centre + (self.outline - centre) * scale, *self.rgb.shape[1::-1]) > 0


def real_dishes(folder: Path) -> Iterator[KnownDish]:
    """Each photo named in real_dishes.csv, with the round or square shape that fills its box."""
    lines = Path(__file__).with_suffix(".csv").read_text().splitlines()
    turn = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    shapes = {"round": circle, "square": np.sign(circle) * np.abs(circle) ** 0.28}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        rgb = read_photo(folder / row["file"])
        low, high = np.array([[row["x0"], row["y0"]], [row["x1"], row["y1"]]], float)
        outline = low + (high - low) * (shapes[row["shape"]] + 1) / 2
        yield KnownDish(row["file"], rgb, outline * rgb.shape[1::-1])


def read_photo(path: Path) -> NDArray[np.uint8]:
    """RGB, at most 1,024 px across."""
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    assert bgr is not None, path
    scale = min(1, 1024 / max(bgr.shape))
    small = cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_BGR2RGB), np.uint8)


def colonies_kept(folder: Path) -> list[bool]:
    """Whether each published colony is inside the outline: labels that owe the finder nothing."""
    kept: list[bool] = []
    for boxes in sorted(folder.glob("*.txt")):
        dish = find_dish(read_photo(boxes.with_suffix(".jpg")))
        mask = dish.mask(1000, 1000) if dish else np.zeros((1000, 1000), bool)
        for _, x, y, width, height in np.loadtxt(boxes, ndmin=2):
            tips = np.array([(width, 0), (-width, 0), (0, height), (0, -height)]) / 2 + (x, y)
            columns, rows = np.clip(tips * 1000, 0, 999).astype(int).T
            kept.append(bool(mask[rows, columns].all()))
    return kept
