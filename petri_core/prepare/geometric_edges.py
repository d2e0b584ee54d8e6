"""The smooth edges of a small photo: the only evidence that the geometric finder uses.

Points are complex numbers, x + iy in pixels, with a pixel's centre on whole numbers.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex64]
Field = NDArray[np.float32]
Indices = NDArray[np.intp]

_DIRECTIONS = 32  # bits in a pixel of the edge map, over half a turn
_DIRECTION_SLACK = 2  # bits either side: about 14 degrees
_FAINTEST = 0.42  # grey levels a pixel; one step of banding in a gradient stays below it
_SHORTEST_ARC = 9  # px
_BEND_SPAN = 3  # px
_SHARPEST_BEND = np.radians(28)  # over _BEND_SPAN; colonies and letters bend faster
_MOST_ARCS = 300
_BORDER = 2  # px in which the frame distorts a gradient


@dataclass(frozen=True)
class Edges:
    """Edge pixels that run on smoothly, as arcs and as a map for look-ups."""

    width: int
    height: int
    arcs: list[Points]
    """The most marked first, by length and contrast."""
    contrasts: NDArray[np.float64]
    """One for each arc, growing slowly with the strength of its edge."""
    exact: NDArray[np.uint32]
    """(height, width): a bit for each direction that an edge at this pixel may face."""
    near: NDArray[np.uint32]
    """The same, for an edge at this pixel or next to it."""

    def in_frame(self, points: Points) -> NDArray[np.bool_]:
        """Whether an edge could be seen at each point."""
        x, y = points.real, points.imag
        across = (x >= _BORDER) & (x <= self.width - 1 - _BORDER)
        return across & (y >= _BORDER) & (y <= self.height - 1 - _BORDER)

    def facing(self, points: Points, normals: Points, *, exact: bool = False) -> NDArray[np.bool_]:
        """Whether each point has an edge that lies across its normal."""
        # Points outside the frame land on its outermost pixels, which hold no edges.
        x = np.clip(points.real + 0.5, 0, self.width - 1).astype(np.int32)
        y = np.clip(points.imag + 0.5, 0, self.height - 1).astype(np.int32)
        bits = (self.exact if exact else self.near).take(y * self.width + x)
        found: NDArray[np.bool_] = (bits >> _direction(np.angle(normals))) & 1 > 0
        return found


def trace_edges(rgb: NDArray[np.uint8]) -> Edges:
    """Find edges however faint, in lightness or in colour, and keep those that run on."""
    height, width = rgb.shape[:2]
    thin, strength, angle = _thin_edges(rgb)
    x, y, lengths = _smooth_runs(thin, angle)
    arcs, contrasts = _marked_arcs(x, y, lengths, strength)
    direction = _direction(angle[y, x])
    bits = np.zeros(len(x), np.uint32)
    for step in range(_DIRECTIONS - _DIRECTION_SLACK, _DIRECTIONS + _DIRECTION_SLACK + 1):
        bits |= np.uint32(1) << (direction + step) % _DIRECTIONS
    exact = np.zeros((height, width), np.uint32)
    exact[y, x] = bits
    rows = exact[:-2] | exact[1:-1] | exact[2:]
    near = np.zeros_like(exact)
    near[1:-1, 1:-1] = rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]
    return Edges(width, height, arcs, contrasts, exact, near)


def _direction(angle: NDArray[np.floating]) -> NDArray[np.uint32]:
    steps = (angle * (_DIRECTIONS / np.pi) + (2 * _DIRECTIONS + 0.5)).astype(np.uint32)
    return steps & np.uint32(_DIRECTIONS - 1)


def _thin_edges(rgb: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Field, Field]:
    """A map of one-pixel edges, and the gradient's strength and direction at each pixel."""
    xx = yy = xy = np.zeros(rgb.shape[:2], np.float32)
    # Summing the channels' structure tensors keeps an edge between two equally light colours.
    for channel in cv2.split(rgb):
        smooth = cv2.GaussianBlur(channel.astype(np.float32), (5, 5), 0.8)
        dx = cv2.Scharr(smooth, cv2.CV_32F, 1, 0, scale=1 / 32)
        dy = cv2.Scharr(smooth, cv2.CV_32F, 0, 1, scale=1 / 32)
        xx, yy, xy = xx + dx * dx, yy + dy * dy, xy + dx * dy
    power, doubled = cv2.cartToPolar(xx - yy, 2 * xy)
    strength, angle = np.sqrt(power / 3), doubled / 2
    dx, dy = cv2.polarToCart(strength * 64, angle)
    thin = cv2.Canny(dx.astype(np.int16), dy.astype(np.int16), 24, 24, L2gradient=True)
    # Shading and vignettes are steep too, but do not stand out from what is beside them.
    prominence = cv2.morphologyEx(strength, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    thin[prominence < np.maximum(_FAINTEST, 0.25 * strength)] = 0
    thin[[0, -1]] = 0
    thin[:, [0, -1]] = 0
    return np.asarray(thin, np.uint8), strength, np.asarray(angle, np.float32)


def _smooth_runs(thin: NDArray[np.uint8], angle: Field) -> tuple[Indices, Indices, Indices]:
    """The x and y of the pixels of every smooth run, one run after another, and their lengths."""
    contours, _ = cv2.findContours(thin, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    chains = [chain for chain in contours if len(chain) >= 2 * _SHORTEST_ARC - 2]
    if not chains:
        return np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.intp)
    x, y = np.concatenate(chains).reshape(-1, 2).T.astype(np.intp)
    points = (x + 1j * y).astype(np.complex64)
    facing = angle[y, x]
    bend = np.abs(np.roll(facing, -_BEND_SPAN) - facing)
    bend = np.roll(np.minimum(bend, np.pi - bend), _BEND_SPAN // 2)
    # A contour goes out along an edge and comes back: cut it where it turns round.
    turns_round = np.abs(np.roll(points, -2) - np.roll(points, 2)) < 2.1
    smooth = (bend < _SHARPEST_BEND) & ~turns_round
    smooth[np.cumsum([len(chain) for chain in chains]) - 1] = False
    starts, stops = np.flatnonzero(np.diff(smooth, prepend=False)).reshape(-1, 2).T
    lengths = stops - starts
    long_enough = lengths >= _SHORTEST_ARC
    kept = np.flatnonzero(smooth)[np.repeat(long_enough, lengths)]
    return x[kept], y[kept], lengths[long_enough]


def _marked_arcs(
    x: Indices, y: Indices, lengths: Indices, strength: Field
) -> tuple[list[Points], NDArray[np.float64]]:
    """The runs that stand out most, each once, and their contrasts."""
    if not len(lengths):
        return [], np.empty(0)
    points = (x + 1j * y).astype(np.complex64)
    pixels = y * strength.shape[1] + x
    starts = np.cumsum(lengths) - lengths
    # By length alone, the grain of a bench would come before the rim of a dish.
    contrasts = np.sqrt(np.add.reduceat(strength.take(pixels), starts) / lengths)
    used = np.zeros(strength.size, np.bool_)
    chosen, arcs = [], []
    for index in np.argsort(-lengths * contrasts, kind="stable")[:_MOST_ARCS]:
        run = slice(starts[index], starts[index] + lengths[index])
        if 2 * np.count_nonzero(used[pixels[run]]) < lengths[index]:  # not the way back
            used[pixels[run]] = True
            chosen.append(index)
            arcs.append(points[run])
    return arcs, contrasts[chosen]
