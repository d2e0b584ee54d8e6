"""The close look: lay one dish over another, and see which of their marks are on both."""

from dataclasses import dataclass
from typing import TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.checks.same_dish_detail import SIZE, Floats, Surface, blur, peaks

_Map = TypeVar("_Map", Floats, NDArray[np.uint8])

_MOST_MARKS = 150
_FAINTEST = 0.0004  # log lightness a px, in a mark's weaker direction
_REACH = 5  # px from a mark to the edge of the window that is compared
_EVEN_GRAIN = 1.9  # the longer tail of the detail over its middle half; 1.5 for pure noise
_WINDOW = (13, 13)
_REPEATED = 0.7  # correlation
_WINDOW_STEPS = (np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].T @ (1, SIZE)).ravel()
_COS, _SIN = np.cos(np.arange(12) * np.pi / 12), np.sin(np.arange(12) * np.pi / 12)
_DIRECTIONS = np.array([_COS * _COS, _COS * _SIN, _SIN * _COS, _SIN * _SIN], np.float32)


@dataclass(frozen=True)
class Sight:
    """One photo, ready to be compared."""

    detail: Floats
    inside: NDArray[np.uint8]
    traces: NDArray[np.uint8]
    """The detail at even contrast, since the tracker expects a mark to keep its brightness."""
    marks: NDArray[np.intp]
    """(N, 2) x and y of spots, corners and crossings: whatever is not plain or a smooth line."""
    weights: Floats
    """How far each mark stands above the photo's noise."""
    bare: bool
    """Whether it shows only an even grain, such as a bench's seen through blank agar."""

    @classmethod
    def of(cls, image: NDArray[np.uint8]) -> "Sight":
        surface = Surface.of(image)
        detail = surface.detail(1.1, 4)
        marks, weights = _marks(detail, surface.inside)
        own = ~_on_a_lattice(detail, marks)
        even = detail / np.sqrt(np.abs(cv2.blur(detail * detail, (17, 17))) + 1e-5)
        traces = np.clip(128 + 36 * even, 0, 255).astype(np.uint8)
        return cls(
            detail,
            surface.inside,
            traces,
            marks[own],
            weights[own],
            _is_bare(detail, surface.inside),
        )


@dataclass(frozen=True)
class Marks:
    """One photo's marks, and how the other photo looks at each."""

    places: NDArray[np.intp]
    """(N, 2) in the first photo."""
    weights: Floats
    """0 for a mark that is out of the other photo's view."""
    likeness: Floats


@dataclass(frozen=True)
class Overlay:
    first: Marks
    second: Marks
    turn: float
    """From the first photo to the second, in radians."""
    bare: bool
    """Whether either photo is."""


def overlay(first: Sight, second: Sight, motion: NDArray[np.float64]) -> Overlay:
    """`motion` (2, 3) takes the first photo roughly onto the second."""
    view = _refine(first, second, np.vstack([motion, (0, 0, 1)]))
    in_view = cv2.erode(_pull(second.inside, view) & first.inside, np.ones((5, 5), np.uint8))
    own = _slopes(first.detail) * in_view[..., None].astype(np.float32)
    laid = _slopes(_pull(second.detail, view)) * in_view[..., None].astype(np.float32)
    theirs = _move(second.marks, np.linalg.pinv(view))

    def judged(places: NDArray[np.intp], weights: Floats) -> Marks:
        seen = in_view[places[:, 1], places[:, 0]]
        return Marks(places, weights * seen, _likeness(own, laid, places) * seen)

    marks = judged(first.marks, first.weights), judged(theirs, second.weights)
    return Overlay(*marks, _turn(view), first.bare or second.bare)


def _turn(view: NDArray[np.float64]) -> float:
    """At the middle of the dish."""
    middle = view @ (SIZE / 2, SIZE / 2, 1)
    local = view[:2, :2] * middle[2] - np.outer(middle[:2], view[2, :2])
    return float(np.arctan2(local[1, 0] - local[0, 1], local[0, 0] + local[1, 1]))


def _is_bare(detail: Floats, inside: NDArray[np.uint8]) -> bool:
    values = detail[cv2.erode(inside, np.ones((17, 17), np.uint8)) > 0][::3]
    if not len(values):
        return True
    lowest, low, middle, high, highest = np.percentile(values, (2, 25, 50, 75, 98))
    return bool(max(highest - middle, middle - lowest) <= _EVEN_GRAIN * (high - low))


def _marks(detail: Floats, inside: NDArray[np.uint8]) -> tuple[NDArray[np.intp], Floats]:
    across, down = np.moveaxis(_slopes(detail), -1, 0)
    xx, yy, xy = (blur(power, 2) for power in (across * across, down * down, across * down))
    mean, spread = (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
    weak = np.maximum(mean - spread, 0)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)
    # The arcs of a thick wall reach in this far, and a bent line must not pass for a spot.
    roundness = np.where(depth < 14, np.float32(0.3), np.float32(0.1))
    sharpness = np.sqrt(weak)
    noise = np.percentile(sharpness[::2, ::2][inside[::2, ::2] > 0], 25) if inside.any() else 0
    floor = max(_FAINTEST, 2 * float(noise))
    marks = peaks(sharpness * (depth > 3), floor, 4, 2 * _MOST_MARKS)
    x, y = marks.T
    marks = marks[weak[y, x] > roundness[y, x] * (mean + spread)[y, x]][:_MOST_MARKS]
    return marks, sharpness[marks[:, 1], marks[:, 0]] - np.float32(floor)


def _slopes(detail: Floats) -> Floats:
    across, down = (cv2.Sobel(detail, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    return np.asarray(cv2.merge([across, down]), np.float32)


def _likeness(first: Floats, second: Floats, places: NDArray[np.intp]) -> Floats:
    """The correlation of slopes round each place, in the direction where it is lowest.

    Any two stretches of rim or of a ring agree across their line; only one spot agrees along it.
    """
    window = (places.clip(_REACH, SIZE - 1 - _REACH) @ (1, SIZE))[:, None] + _WINDOW_STEPS
    own, other = (slopes.reshape(-1, 2).take(window, axis=0) for slopes in (first, second))

    def along(one: Floats, two: Floats) -> Floats:
        return (one.transpose(0, 2, 1) @ two).reshape(-1, 4) @ _DIRECTIONS

    power = np.sqrt(np.maximum(along(own, own) * along(other, other), 1e-20))
    return np.asarray((along(own, other) / power).min(axis=1), np.float32)


def _refine(first: Sight, second: Sight, view: NDArray[np.float64]) -> NDArray[np.float64]:
    """Follow the marks to where they really are, which allows for a tilted camera."""
    for last in (False, False, True):
        x, y = _move(first.marks, view).T
        start = first.marks[second.inside[y, x] > 0][:60].astype(np.float32)
        if len(start) < 6:
            break
        end, followed, _ = cv2.calcOpticalFlowPyrLK(
            first.traces,
            _pull(second.traces, view),
            start,
            start.copy(),
            winSize=(19, 19),
            maxLevel=0 if last else 1,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05),
        )
        kept = followed.ravel() > 0
        view = view @ _fit(start[kept], np.asarray(end, np.float32)[kept], perspective=last)
    return view


def _fit(start: Floats, end: Floats, *, perspective: bool) -> NDArray[np.float64]:
    """The (3, 3) correction that most marks agree on; none, if too few do."""
    fewest = 10 if perspective else 5
    if len(start) < fewest:
        return np.eye(3)
    if perspective:
        step, agree = cv2.findHomography(start, end, cv2.RANSAC, 1.5, maxIters=100)
    else:
        step, agree = cv2.estimateAffine2D(start, end, ransacReprojThreshold=2.2, maxIters=100)
    if step is None or agree.sum() < fewest:
        return np.eye(3)
    square = np.eye(3)
    square[: len(step)] = step
    return square if 0.6 < np.linalg.det(square) < 1.6 else np.eye(3)


def _on_a_lattice(detail: Floats, marks: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Marks of a pattern that repeats at one step: a counting grid, or antibiotic discs."""
    spectrum = cv2.dft(cv2.copyMakeBorder(detail, 0, 64, 0, 64, cv2.BORDER_CONSTANT))
    echo = cv2.idft(cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True))
    echo = np.roll(echo, (64, 64), (0, 1))[:129, :129] / (echo[0, 0] + 1e-12)
    repeated = np.zeros(len(marks), bool)
    for step in peaks(echo.astype(np.float32), 0.2, 4, 5)[1:] - 64:
        shift = np.array([[1, 0, step[0]], [0, 1, step[1]], [0, 0, 1]], np.float64)
        repeated |= _correlation(detail, _pull(detail, shift))[marks[:, 1], marks[:, 0]] > _REPEATED
    return repeated


def _correlation(first: Floats, second: Floats) -> Floats:
    """Within the window round each pixel."""
    product, power = cv2.blur(first * second, _WINDOW), cv2.blur(first * first, _WINDOW)
    power = np.maximum(power * cv2.blur(second * second, _WINDOW), 1e-14)
    return np.asarray(product / np.sqrt(power), np.float32)


def _pull(values: _Map, view: NDArray[np.float64]) -> _Map:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cast(_Map, cv2.warpPerspective(values, view, (SIZE, SIZE), flags=flags))


def _move(points: NDArray[np.intp], view: NDArray[np.floating]) -> NDArray[np.intp]:
    """Points that leave the image stop at its edge, which is never on the agar."""
    moved = points @ view[:, :2].T + view[:, 2]
    flat = moved[:, :2] / np.maximum(moved[:, 2:], 1e-6)
    return np.asarray(np.rint(flat).clip(0, SIZE - 1), np.intp)
