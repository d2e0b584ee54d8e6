"""What people and factories put on a dish: pen, ink-jet print, stickers, grids and discs."""

import math
from itertools import pairwise

import cv2
import numpy as np

from petri_core.synthetic.brush import Floats, rotation
from petri_core.synthetic.spread.view import Field, View, dot, paint, ramp, share, stroke

_INKS = ((16, 16, 20), (40, 44, 56), (24, 40, 130), (150, 24, 30), (20, 84, 50), (10, 10, 10))
# OpenCV's own fonts differ from version to version, so letters are strokes on a 3 by 5 grid.
_GLYPHS = (
    "00 20 24 04 00", "01 10 14|04 24", "00 20 22 02 04 24", "00 20 24 04|12 22", "00 02 22|20 24",
    "20 00 02 22 24 04", "10 01 04 24 22 02", "00 20 14", "00 20 24 04 00|02 22", "04 10 24|02 22",
    "20 00 04 24", "20 00 04 24|02 12", "00 04 24", "04 00 20 22 02", "00 20|10 14", "04 20",
    "02 22", "11 11|13 13", "14 14", "01 24|21 04", "10 10|12 14", "02 22 24 04 02", "",
)  # fmt: skip


def write(view: View, picture: Field) -> None:
    if view.chance(0.3):
        _print(view, picture)
    if view.chance(0.3):
        _pen(view, picture)
    if view.chance(0.08):
        _grid(view, picture)
    if view.chance(0.06):
        _sticker(view, picture)


def place_discs(view: View, picture: Field, centres: Floats) -> None:
    """Paper discs of antibiotic, each with its code."""
    paper, text, size = view.stencil(), view.stencil(), view.radius * view.between(0.045, 0.075)
    for centre in centres:
        dot(paper, centre, size)
        turn = rotation(view.angle()) * size * 0.13
        for row in (-5, 1):
            for line in _text(view, 3):
                stroke(text, centre + np.add(line, (-4.2, row)) @ turn, size * 0.07)
    paint(picture, share(paper, 2) * 0.6, 0.1)
    paint(picture, share(paper), view.between(0.7, 1) + view.rng.normal(0, 0.02, 3))
    paint(picture, share(text, 0.7) * view.between(0.5, 1), 0.1)


def _text(view: View, letters: int) -> list[Floats]:
    lines = []
    for place in range(letters):
        for part in filter(None, view.pick(_GLYPHS).split("|")):
            points = np.array([[int(x), int(y)] for x, y in map(tuple, part.split())], float)
            lines.append(np.add(points, (place * 3.1, 0)))
    return lines


def _placing(view: View, size: float) -> Floats:
    hand = np.array(
        [[view.pick((-1, 1)) * view.between(0.8, 1.4), 0], [view.between(-0.2, 0.2), 1]]
    )
    return np.asarray(hand @ rotation(view.angle()) * size / 4)


def _print(view: View, picture: Field) -> None:
    """A lot number in dots, which are as round as colonies."""
    stencil, start = view.stencil(), view.spot()
    pitch = view.radius * view.spread(0.005, 0.016)
    size, jitter = pitch * view.between(0.33, 0.68), view.between(0, 0.1)
    placing, letters = _placing(view, pitch * view.between(5, 8)), view.some(5, 20)
    for row in range(view.some(1, 4)):
        for line in _text(view, letters):
            line = start + np.add(line, (-1.5 * letters, row * 5.2)) @ placing
            for a, b in pairwise(line):
                for t in np.linspace(0, 1, round(math.dist(a, b) / pitch) + 1):
                    dot(stencil, a + (b - a) * t + view.rng.normal(0, jitter * pitch, 2), size)
    ink = view.colour(_INKS[:3]) if view.chance(0.88) else view.between(0.7, 1)
    paint(picture, share(stencil, view.spread(0.4, 1.4)) * view.between(0.2, 0.95), ink)


def _pen(view: View, picture: Field) -> None:
    stencil, width = view.stencil(), view.radius * view.spread(0.004, 0.045)
    for _ in range(view.some(1, 3)):
        start = view.spot()
        if view.chance(0.35):
            length = view.radius * view.spread(0.1, 2)
            stroke(stencil, view.wander(start, length, view.spread(0.01, 0.7), 40), width)
            continue
        placing, letters = _placing(view, width * view.between(3, 12)), view.some(2, 9)
        for line in _text(view, letters):
            line = line + view.rng.normal(0, 0.25, line.shape) - (1.5 * letters, 0)
            for _ in range(2):  # Chaikin's corner cutting
                cuts = np.stack([line[:-1] * 3 + line[1:], line[:-1] + line[1:] * 3], 1) / 4
                line = np.vstack([line[:1], cuts.reshape(-1, 2), line[-1:]])
            stroke(stencil, start + line @ placing, width)
            if view.chance(0.2):  # where the pen rested
                dot(stencil, start + line[0] @ placing, width * view.between(0.5, 1))
    flow = ramp(view.between(0.3, 1.1) + view.noise(max(1.5, width)) * view.between(0, 0.2))
    ink = view.colour(_INKS) if view.chance(0.93) else 0.95
    paint(picture, share(stencil, view.spread(0.5, 3)) * flow, ink)


def _grid(view: View, picture: Field) -> None:
    angle, pitch = view.angle(), view.radius * view.spread(0.02, 0.3)
    width = min(pitch / 8, view.spread(0.5, 2.5))
    away = [np.abs(view.along(a) % pitch - pitch / 2) for a in (angle, angle + math.pi / 2)]
    lines = np.exp(-((np.minimum(*away) / width) ** 2))
    paint(picture, lines * view.spread(0.08, 0.8), view.pick((0.05, 0.9)))


def _sticker(view: View, picture: Field) -> None:
    paper, text, start = view.stencil(), view.stencil(), view.spot()
    size = view.radius * view.spread(0.025, 0.07)
    placing = _placing(view, size)
    corners = start + np.array([(-3, -3), (33, -3), (33, 19), (-3, 19)]) @ placing
    cv2.fillConvexPoly(paper, np.rint(corners).astype(np.int32), 255, cv2.LINE_AA)
    for line in _text(view, 10):
        stroke(text, start + line @ placing, size / 8)
    for x in view.rng.uniform(0, 30, 22):
        stroke(text, start + np.array([(x, 7), (x, 16)]) @ placing, size / 10)
    seen, soft = view.between(0.2, 1), view.spread(0.5, 2.5)
    paint(picture, share(paper, soft) * seen, view.between(0.7, 1) + view.rng.normal(0, 0.05, 3))
    paint(picture, share(text, soft) * seen, 0.08)
