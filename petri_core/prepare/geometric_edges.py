"""The smooth edges of a small photo: the only evidence that the geometric finder uses.

Points are complex numbers, x + iy in pixels, with a pixel's centre on whole numbers.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex64]

_DIRECTIONS = 32  # bits in a pixel of the edge map, over half a turn
_DIRECTION_SLACK = 2  # bits either side: about 14 degrees
_FAINTEST = 0.5  # grey levels a pixel; one step of banding in a gradient stays below it
_SHORTEST_ARC = 9  # px
_BEND_SPAN = 3  # px
_SHARPEST_BEND = np.radians(28)  # over _BEND_SPAN; colonies and letters bend faster
_BORDER = 2  # px in which the frame distorts a gradient


@dataclass(frozen=True)
class Edges:
    """Edge pixels that run on smoothly, as arcs and as a map for look-ups."""

    width: int
    height: int
    arcs: list[Points]
    """Longest first."""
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
    thin, angle = _thin_edges(rgb)
    x, y, arcs = _smooth_arcs(thin, angle)
    direction = _direction(angle[y, x])
    bits = np.zeros(len(x), np.uint32)
    for step in range(_DIRECTIONS - _DIRECTION_SLACK, _DIRECTIONS + _DIRECTION_SLACK + 1):
        bits |= np.uint32(1) << (direction + step) % _DIRECTIONS
    exact = np.zeros((height, width), np.uint32)
    exact[y, x] = bits
    rows = exact[:-2] | exact[1:-1] | exact[2:]
    near = np.zeros_like(exact)
    near[1:-1, 1:-1] = rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]
    return Edges(width, height, arcs, exact, near)


def _direction(angle: NDArray[np.floating]) -> NDArray[np.uint32]:
    steps = (angle * (_DIRECTIONS / np.pi) + (2 * _DIRECTIONS + 0.5)).astype(np.uint32)
    return steps & np.uint32(_DIRECTIONS - 1)


def _thin_edges(rgb: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """A map of one-pixel edges, and the direction that the gradient has at each pixel."""
    brightest = float(np.percentile(rgb[::4, ::4], 99))
    gain = min(255 / max(brightest, 1), 2.0)
    xx = yy = xy = np.zeros(rgb.shape[:2], np.float32)
    # Summing the channels' structure tensors keeps an edge between two equally light colours.
    for channel in cv2.split(rgb):
        smooth = cv2.GaussianBlur(channel.astype(np.float32), (5, 5), 0.8)
        dx = cv2.Scharr(smooth, cv2.CV_32F, 1, 0, scale=gain / 32)
        dy = cv2.Scharr(smooth, cv2.CV_32F, 0, 1, scale=gain / 32)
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
    return np.asarray(thin, np.uint8), np.asarray(angle, np.float32)


def _smooth_arcs(
    thin: NDArray[np.uint8], angle: NDArray[np.float32], most: int = 300
) -> tuple[NDArray[np.int32], NDArray[np.int32], list[Points]]:
    """The x and y of every pixel on a smooth arc, and the `most` longest arcs."""
    chains, _ = cv2.findContours(thin, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    chains = [chain for chain in chains if len(chain) >= 2 * _SHORTEST_ARC - 2]
    if not chains:
        return np.empty(0, np.int32), np.empty(0, np.int32), []
    x, y = np.concatenate(chains).reshape(-1, 2).T.astype(np.int32)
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

    arcs = []
    used = np.zeros(thin.size, np.bool_)
    pixels = y * thin.shape[1] + x
    for index in np.argsort(-lengths, kind="stable")[: min(most, int(long_enough.sum()))]:
        run = slice(starts[index], stops[index])
        if 2 * np.count_nonzero(used[pixels[run]]) < lengths[index]:  # not the way back
            used[pixels[run]] = True
            arcs.append(points[run])
    return x[kept], y[kept], arcs
