"""The agar, the bench round it, and what of the bench shows through it."""

import math

import numpy as np

from petri_core.synthetic.spread.view import Field, View, blur, coloured, paint, ramp, shade

_BLOOD = ((150, 20, 24), (190, 30, 30), (110, 16, 20), (70, 14, 16), (200, 60, 50), (160, 50, 56))
_PALE = (
    (200, 190, 140),
    (176, 156, 100),
    (190, 210, 160),
    (200, 196, 186),
    (240, 236, 206),
    (226, 200, 120),
    (150, 156, 140),
    (226, 200, 180),
    (170, 184, 190),
)
# Clear agar on a dark bench.
_DARK = ((60, 56, 36), (30, 32, 30), (80, 92, 80), (74, 74, 80), (96, 80, 36), (110, 110, 96))
_DYED = (
    (170, 60, 100),  # MacConkey
    (100, 60, 40),  # chocolate
    (200, 110, 30),
    (40, 130, 180),
    (60, 110, 70),
    (90, 30, 60),
    (214, 130, 130),
)
_BENCHES = (
    (8, 8, 10),
    (20, 20, 22),
    (60, 60, 62),
    (245, 245, 245),
    (190, 190, 186),
    (140, 104, 66),
)


def choose_agar(view: View) -> Field:
    if view.chance(0.06):
        return np.asarray(view.rng.uniform(0.05, 0.9, 3), np.float32)
    palette = view.pick((_BLOOD, _BLOOD, _PALE, _PALE, _PALE, _DARK, _DARK, _DYED))
    return view.colour(palette, 0.03) * view.between(0.75, 1.06)


def pour(view: View, colour: Field) -> Field:
    """Agar without end, on its bench."""
    depth = view.noise(view.radius * view.spread(0.15, 1)) * view.spread(0.004, 0.06)
    depth += view.reach**2 * view.between(-0.2, 0.15)
    picture = coloured(1 + depth, colour)
    if view.chance(0.4):
        picture += coloured(view.noise(view.radius * 0.6), view.rng.normal(0, 0.012, 3))
    for _ in range(view.chance(0.4) + view.chance(0.08)):
        shade(picture, blur(_texture(view), view.spread(0.3, 3)) * view.spread(0.008, 0.11))
    if view.chance(0.2):  # cloudy agar, and stains
        cloud = view.noise(view.spread(15, 120)) + view.noise(view.spread(5, 30)) * view.between(
            0, 0.5
        )
        picture += coloured(cloud, (1 + view.rng.normal(0, 0.7, 3)) * view.spread(0.002, 0.014))
    if view.chance(0.15):  # the edge of a card, a shadow or a lamp behind the dish
        edge = view.along(view.angle()) + view.noise(200) * view.spread(1, 40)
        shade(picture, ramp(edge / view.spread(2, 80)) * view.between(-0.35, 0.25))
    if view.chance(0.15):  # the spreader's tracks
        tracks = view.noise(view.spread(1.5, 5), view.spread(20, 100), view.angle())
        shade(picture, tracks * ramp(view.noise(120)) * view.spread(0.004, 0.025))
    return picture


def lay_bench(view: View, picture: Field, agar: Field) -> None:
    """Replace what lies beyond the agar; the clear wall shows some of both."""
    if view.reach.max() < view.floor:
        return
    colour = view.colour(_BENCHES, 0.03) if view.chance(0.75) else agar**0.6
    bench = coloured(1 + _texture(view) * view.spread(0.005, 0.2), colour)
    for _ in range(view.some(1, 2) * view.chance(0.3)):
        thing = ramp(view.noise(view.spread(40, 300)) * view.spread(3, 60) - 3)
        paint(bench, thing * (1 - view.within(1)), view.rng.random() + view.rng.normal(0, 0.1, 3))
    soft = view.spread(1, 0.05 * view.radius + 2)
    wall = ramp((view.reach - view.floor) * view.radius / soft) * view.between(0.05, 1)
    paint(picture, np.maximum(wall, 1 - view.within(1)), bench)


def _texture(view: View) -> Field:
    kind, angle = view.rng.integers(6), view.angle()
    if kind == 0:  # wood or brushed steel
        return view.noise(view.spread(1, 10), view.spread(8, 60), angle)
    if kind == 1:  # cloth
        grain = view.spread(1, 3)
        warp, weft = (view.noise(grain, 6, angle + turn) for turn in (0, math.pi / 2))
        return np.asarray((warp + weft) * 0.7)
    if kind == 2:  # a screen, or mains flicker
        return np.asarray(np.sin(view.along(angle) / view.spread(0.8, 12)))
    if kind == 3:
        mottle = view.noise(view.spread(12, 80)) * 0.4
        return np.asarray(mottle + view.noise(view.spread(1, 4)) * 0.3)
    return view.noise(view.spread(1, 3.5))
