"""The photo around a dish: framing, bench, neighbours, light and the camera's faults."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from petri_core.synthetic.brush import Floats, Pixels, ring, rotation, stretched
from petri_core.synthetic.dish import TopView

_BENCHES = (
    (10, 10, 12),  # black cloth
    (14, 12, 18),
    (38, 38, 42),
    (250, 250, 250),  # a scanner's lid or a light box
    (222, 224, 220),
    (140, 144, 150),  # steel
    (140, 104, 66),  # wood
    (52, 78, 104),
    (190, 216, 186),
)
_GRID = 48  # smooth light is worked out on this many cells a side, then enlarged


@dataclass(frozen=True)
class Pose:
    """Where a dish lies in a photo. (0, 0) is the top left corner of the top left pixel."""

    centre: Floats  # pixels
    radius: float  # pixels
    tilt: Floats  # (3, 3), a homography of the dish about its centre

    @property
    def matrix(self) -> Floats:
        (x, y), radius = self.centre, self.radius
        placing: Floats = np.array([[radius, 0, x], [0, radius, y], [0, 0, 1]])
        return placing @ self.tilt

    def points(self, on_dish: Floats) -> Floats:
        projected: Floats = np.column_stack([on_dish, np.ones(len(on_dish))]) @ self.matrix.T
        return projected[:, :2] / projected[:, 2:]

    def circles(self, on_dish: Floats) -> Floats:
        """Rows of x, y and radius. A tilted circle gets the radius that keeps its area."""
        depth = on_dish[:, :2] @ self.matrix[2, :2] + self.matrix[2, 2]
        scale = np.sqrt(abs(np.linalg.det(self.matrix)) / depth**3)
        return np.column_stack([self.points(on_dish[:, :2]), on_dish[:, 2] * scale])


def choose_pose(width: int, height: int, *, square: bool, rng: Generator) -> Pose:
    # Shares of the photo's shorter side: usual, small, frame-filling and slightly cut.
    framings = ((0.66, 0.94), (0.42, 0.66), (0.94, 1.0), (1.0, 1.07))
    share = rng.uniform(*framings[rng.choice(4, p=(0.55, 0.15, 0.22, 0.08))])
    radius = share * min(width, height) / 2 * (0.88 if square else 1)
    middle = np.array([width, height]) / 2
    room = np.maximum(middle - radius * (1.12 if square else 1), 0.02 * radius)

    lean = rng.uniform(0.15, 0.6) if rng.random() < 0.3 else rng.uniform(0, 0.1)  # radians
    spin = rng.normal(0, 0.08) if square else rng.uniform(0, 2 * np.pi)
    axis = rotation(rng.uniform(0, 2 * np.pi))
    tilt = np.eye(3)
    tilt[:2, :2] = axis @ np.diag([1, np.cos(lean)]) @ axis.T @ rotation(spin)
    tilt[2, :2] = (axis.T @ rotation(spin))[1] * np.sin(lean) / 7  # a camera 7 radii away
    return Pose(middle + room * rng.triangular(-1, 0, 1, 2), radius, tilt)


def draw_bench(width: int, height: int, rng: Generator) -> Pixels:
    colour = np.array(_BENCHES[rng.integers(len(_BENCHES))]) * rng.normal(1, 0.03, 3)
    # Rows and columns of the grain: plain, mottled, speckled, and brushed in two directions.
    cells = ((2, 2), (3, 3), (14, 18), (120, 160), (150, 4), (4, 150))[rng.integers(6)]
    grain = rng.normal(0, rng.uniform(1, 11), (*cells, 1))
    bench = stretched(colour + grain, width, height)
    for _ in range(rng.choice(4, p=(0.6, 0.2, 0.1, 0.1))):
        _draw_clutter(bench, rng)
    return bench


def _draw_clutter(bench: Pixels, rng: Generator) -> None:
    """A card, a strip of tape or the bench's edge."""
    height, width = bench.shape[:2]
    extent = ((0.12, 0.08), (0.3, 0.04), (3, 0.03), (0.6, 0.45))[rng.integers(4)]
    box = rng.random(2) * (width, height), np.multiply(extent, width), rng.normal(0, 25)
    corners = cv2.boxPoints((tuple(box[0]), tuple(box[1]), box[2]))
    colour = rng.uniform(20, 240) + rng.normal(0, 18, 3)
    cv2.fillConvexPoly(bench, np.rint(corners).astype(np.int32), colour.tolist(), cv2.LINE_AA)


def draw_holder(bench: Pixels, pose: Pose, rng: Generator) -> None:
    """Rings round the dish's place, which are easily taken for its wall."""
    for reach in np.sort(rng.uniform(1.06, 1.6, rng.integers(1, 4)))[::-1]:
        edge = np.rint(pose.points(ring(96) * reach)).astype(np.int32)
        colour = rng.choice((15, 40, 110, 220)) * rng.normal(1, 0.12, 3)
        cv2.fillConvexPoly(bench, edge, colour.tolist(), cv2.LINE_AA)


def set_down(photo: Pixels, dish: TopView, pose: Pose, rng: Generator) -> None:
    """Put the dish on the bench, with its shadow and perhaps the edges of its neighbours."""
    height, width = photo.shape[:2]
    poses = [pose]
    if rng.random() < 0.3:
        for direction in ring(4) @ rotation(rng.normal(0, 0.3)):
            centre = pose.centre + direction * pose.radius * rng.uniform(2.3, 2.6)
            # With its centre outside the photo, a neighbour is never taken for the subject.
            if not (0 < centre[0] < width and 0 < centre[1] < height):
                poses.append(Pose(centre, pose.radius, pose.tilt))

    shadow = np.full((4 * _GRID, 4 * _GRID), 255, np.uint8)
    offset, darkest = rng.normal(0, 0.04, 2) * pose.radius, rng.uniform(150, 255)
    for placed in poses:
        cast = (placed.points(dish.outline) + offset) / (width, height) * len(shadow)
        cv2.fillConvexPoly(shadow, np.rint(cast).astype(np.int32), darkest)
    soft = cv2.resize(cv2.GaussianBlur(shadow, (0, 0), rng.uniform(1, 4)), (width, height))
    cv2.multiply(photo, cv2.merge([soft] * 3), dst=photo, scale=1 / 255)
    for placed in poses:
        _paste(photo, dish, placed)


def _paste(photo: Pixels, dish: TopView, pose: Pose) -> None:
    outline, frame = pose.points(dish.outline), photo.shape[1::-1]
    left, top = np.clip(outline.min(axis=0) - 2, 0, frame).astype(int)
    right, bottom = np.clip(outline.max(axis=0) + 2, 0, frame).astype(int)
    part = photo[top:bottom, left:right]
    if not part.size:
        return
    # OpenCV counts from the centres of pixels, hence the halves.
    step = 2 / dish.canvas.side
    from_canvas = np.array([[step, 0, step / 2 - 1], [0, step, step / 2 - 1], [0, 0, 1]])
    to_part = np.array([[1, 0, -left - 0.5], [0, 1, -top - 0.5], [0, 0, 1]])
    matrix = to_part @ pose.matrix @ from_canvas
    seen = cv2.warpPerspective(dish.canvas.pixels, matrix, part.shape[1::-1])
    through = cv2.merge([cv2.bitwise_not(cv2.extractChannel(seen, 3))] * 3)
    behind = cv2.multiply(part, through, scale=1 / 255)
    part[:] = cv2.add(behind, cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB))


def expose(photo: Pixels, pose: Pose, rng: Generator) -> None:
    """Uneven, tinted light, glare on the lid, soft focus and sensor noise."""
    height, width = photo.shape[:2]
    cells = (np.arange(_GRID) + 0.5) / _GRID
    grid = np.stack(np.meshgrid(cells, cells), axis=-1)
    off_centre = grid - 0.5
    falloff = 1 + off_centre @ rng.normal(0, 0.16, 2)
    falloff -= rng.uniform(0, 0.6) * (off_centre**2).sum(axis=-1)
    exposure = rng.uniform(0.45, 0.8) if rng.random() < 0.12 else rng.uniform(0.88, 1.15)
    gain = falloff[..., None] * exposure * rng.normal(1, 0.04, 3)
    cv2.multiply(photo, stretched(gain * 160, width, height), dst=photo, scale=1 / 160)

    if rng.random() < 0.4:
        lamp = pose.points(rng.uniform(-0.6, 0.6, (1, 2)))
        away = (grid * (width, height) - lamp) / pose.radius @ rotation(rng.uniform(0, np.pi))
        spread = ((away / rng.uniform(0.08, 0.4, 2)) ** 2).sum(axis=-1)
        glare = stretched(rng.uniform(30, 130) * np.exp(-spread), width, height)
        cv2.add(photo, cv2.merge([glare] * 3), dst=photo)

    focus = rng.uniform(0.9, 1.6) if rng.random() < 0.12 else rng.uniform(0.35, 0.8)
    cv2.GaussianBlur(photo, (0, 0), focus * max(1, min(width, height) / 800), dst=photo)
    # A repeated tile costs a tenth of fresh noise and looks the same.
    tile = np.rint(rng.normal(0, rng.uniform(0.7, 4.5), (97, 101, 3))).astype(np.int8)
    noise = np.tile(tile, (height // 97 + 1, width // 101 + 1, 1))[:height, :width]
    cv2.add(photo, noise, dst=photo, dtype=cv2.CV_8U)
