"""A window on a dish, and the dice that everything in it is drawn with."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from petri_core.synthetic.brush import Floats, ring, rotation

# (H, W) or (H, W, 3) of float32. In a picture, 0 is black and 1 is white.
Field = NDArray[Any]
_T = TypeVar("_T")


class View:
    """Lengths are in pixels. `reach` is 0 at the dish's centre and 1 outside its wall.

    In a `plain` view, only what is likely happens.
    """

    def __init__(
        self,
        rng: Generator,
        width: int,
        height: int,
        centre: ArrayLike,
        radius: float,
        *,
        plain: bool = False,
    ) -> None:
        self.rng, self.width, self.height, self.plain = rng, width, height, plain
        self.centre, self.radius = np.asarray(centre, np.float64), radius
        self.x = np.arange(width, dtype=np.float32)[None] + 0.5
        self.y = np.arange(height, dtype=np.float32)[:, None] + 0.5
        lean = self.between(0.72, 1) if self.chance(0.2) else self.between(0.97, 1)
        turn = rotation(self.angle())
        self.untilt = turn @ np.diag([1, 1 / lean]) @ turn.T
        self.squareness = 10 if self.chance(0.05) else 2
        self.floor = 1 - self.spread(0.025, 0.13)  # the reach at which the agar ends
        self.light = self.angle()

    def chance(self, probability: float) -> bool:
        return probability > 0.6 if self.plain else self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def spread(self, low: float, high: float) -> float:
        """Even on a log scale."""
        return math.exp(self.between(math.log(low), math.log(high)))

    def some(self, low: float, high: float) -> int:
        return int(self.spread(low, high + 1))

    def angle(self) -> float:
        return self.between(0, 2 * math.pi)

    def pick(self, options: Sequence[_T]) -> _T:
        return options[int(self.rng.integers(len(options)))]

    def colour(self, palette: Sequence[tuple[int, int, int]], jitter: float = 0.04) -> Field:
        colour = np.array(self.pick(palette)) / 255 + self.rng.normal(0, jitter, 3)
        return np.asarray(np.clip(colour, 0.01, 1), np.float32)

    def spot(self) -> Floats:
        return self.rng.random(2) * (self.width, self.height)

    @property
    def area(self) -> float:
        """In windows of the size that the starter trains on; clutter is dealt out by it."""
        return self.width * self.height / 384**2

    def reach_of(self, x: Field, y: Field) -> Field:
        (a, b), (c, d) = (self.untilt / self.radius).tolist()
        x, y = x - float(self.centre[0]), y - float(self.centre[1])
        u, v = (a * x + b * y) ** 2, (c * x + d * y) ** 2
        if self.squareness == 2:
            return np.asarray(np.sqrt(u + v))
        half = self.squareness // 2
        return np.asarray((u**half + v**half) ** (1 / self.squareness))

    @cached_property
    def reach(self) -> Field:
        return self.reach_of(self.x, self.y)

    @cached_property
    def bearing(self) -> Field:
        return np.asarray(np.arctan2(*self.offsets(self.centre)[::-1]))

    def within(self, reach: float) -> Field:
        return ramp((reach - self.reach) * self.radius + 0.5)

    def offsets(self, point: Floats) -> tuple[Field, Field]:
        return self.x - float(point[0]), self.y - float(point[1])

    def along(self, angle: float) -> Field:
        """Pixels in one direction, from the window's middle."""
        x, y = self.offsets(np.array([self.width, self.height]) / 2)
        return x * math.cos(angle) + y * math.sin(angle)

    def outline(self) -> Floats:
        rays = ring(96) * self.radius
        return self.centre + rays / self.reach_of(*(rays + self.centre).T)[:, None]

    def noise(self, grain: float, stretch: float = 1, angle: float = 0) -> Field:
        """Smooth, of about unit deviation, with features `grain` by `grain * stretch` pixels."""
        if stretch == 1:
            shape = int(self.height / grain) + 4, int(self.width / grain) + 4
            cells = self.rng.standard_normal(shape, np.float32)
            # In two steps, since cubic enlargement of the whole grid would take far longer.
            first = min(grain, 16)
            fine = cv2.resize(cells, None, fx=first, fy=first, interpolation=cv2.INTER_CUBIC)
            rest, start = grain / first, self.between(0, 2 * grain)
            move = np.array([[rest, 0, -start], [0, rest, -start]])
            return cv2.warpAffine(fine, move, (self.width, self.height))
        cells = self.rng.standard_normal((256, 64), np.float32)
        x, y = self.along(angle) / (grain * stretch), self.along(angle + math.pi / 2) / grain
        return cv2.remap(cells, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP) * 1.4

    def stencil(self) -> NDArray[np.uint8]:
        return np.zeros((self.height, self.width), np.uint8)

    def wander(self, start: Floats, length: float, curl: float, points: int = 24) -> Floats:
        """A line that turns by about `curl` radians from point to point."""
        turns = np.convolve(self.rng.normal(0, curl, points + 2), np.ones(3) / 1.7, "valid")
        heading = self.angle() + np.cumsum(turns)
        steps = np.column_stack([np.cos(heading), np.sin(heading)]) * length / points
        return np.asarray(start + np.cumsum(steps, axis=0))


def ramp(field: Field) -> Field:
    return np.asarray(np.clip(field, 0, 1))


def blur(field: Field, sigma: float) -> Field:
    if sigma < 4:
        return cv2.GaussianBlur(field, (0, 0), max(sigma, 0.1))
    box = (2 * round(sigma) + 1,) * 2
    return cv2.blur(cv2.blur(cv2.blur(field, box), box), box)


def shift(field: Field, distance: float, angle: float) -> Field:
    move = np.array([[1, 0, distance * math.cos(angle)], [0, 1, distance * math.sin(angle)]])
    return cv2.warpAffine(field, move, field.shape[1::-1])


def coloured(field: Field, colour: ArrayLike) -> Field:
    levels: list[float] = np.broadcast_to(colour, 3).tolist()
    return cv2.merge([field * level for level in levels])


def paint(picture: Field, amount: Field, colour: ArrayLike) -> None:
    """Cover the picture with a colour, or with another picture."""
    share = cv2.merge([amount] * 3)
    if np.ndim(colour) == 3:
        picture += (np.asarray(colour) - picture) * share
    else:
        picture += coloured(amount, colour) - picture * share


def shade(picture: Field, change: Field) -> None:
    picture *= cv2.merge([1 + change] * 3)


def stroke(stencil: Field, points: Floats, width: float, level: int = 255) -> None:
    path = np.rint(points * 16).astype(np.int32)
    cv2.polylines(stencil, [path], False, level, max(1, round(width)), cv2.LINE_AA, 4)


def dot(stencil: Field, centre: Floats, radius: float, level: int = 255) -> None:
    at = round(centre[0] * 16), round(centre[1] * 16)
    cv2.circle(stencil, at, max(1, round((radius - 0.5) * 16)), level, -1, cv2.LINE_AA, 4)


def share(stencil: Field, sigma: float = 0.5) -> Field:
    return blur(stencil.astype(np.float32) / 255, sigma)
