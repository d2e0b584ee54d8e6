"""The dish's plastic: the stacking ring under it, its wall, and what the wall mirrors."""

import cv2
import numpy as np

from petri_core.synthetic.spread.view import (
    Field,
    View,
    blur,
    coloured,
    dot,
    paint,
    ramp,
    shade,
    share,
    stroke,
)


def draw_stacking_ring(view: View, picture: Field) -> None:
    """It lies under the agar, so colonies grow over it."""
    outer = view.floor - view.between(0, 0.07)
    inner = outer - view.spread(0.008, 0.05)
    if view.reach.max() < inner:
        return
    lines = _lines(view, inner, outer, view.some(1, 6))
    if view.chance(0.5):
        lines *= ramp(np.sin(view.bearing * view.some(3, 8) + view.angle()) * 40 + 36)
    _light(view, picture, lines)
    if view.chance(0.4):  # marks of the mould
        stencil = view.stencil()
        for point in _round_the_dish(view, inner, view.floor, view.some(4, 20)):
            size = max(2, round(view.radius * view.spread(0.006, 0.025)))
            cv2.circle(stencil, np.rint(point).astype(int).tolist(), size, 255, 1, cv2.LINE_AA)
        _light(view, picture, share(stencil, 0.8) * view.between(-1, 1))


def mirror_growth(view: View, picture: Field, growth: Field) -> None:
    """`growth` is what the colonies changed in the picture."""
    if view.reach.max() < view.floor:
        return
    beyond = view.reach - view.floor
    gap = view.between(0.1, 0.6) * (1 - view.floor)
    source = (view.floor - (beyond - gap) * view.between(1.3, 3.5)) / (view.reach + 1e-6)
    x, y = view.offsets(view.centre)
    x, y = x * source + float(view.centre[0]), y * source + float(view.centre[1])
    seen = blur(cv2.remap(growth, x, y, cv2.INTER_LINEAR), view.spread(0.5, 2))
    picture += seen * coloured(view.within(1) * (beyond > gap), view.between(0.15, 0.7))


def draw_wall(view: View, picture: Field) -> None:
    if view.reach.max() < view.floor - 0.1:
        return
    meniscus = np.exp(-np.abs(view.reach - view.floor) / view.spread(0.006, 0.05))
    shade(picture, meniscus * view.between(-0.4, 0.3))
    inner = view.floor - (view.between(0, 0.08) if view.chance(0.25) else 0)
    for _ in range(2):
        _light(view, picture, _lines(view, inner, 1, view.some(2, 9)))
    if view.chance(0.6):  # the lamp
        glint = np.abs(_lines(view, inner - 0.02, 1, view.some(1, 3)))
        glint *= ramp(_round(view, view.some(6, 200)) * 2 - view.between(0, 2))
        paint(picture, ramp(glint * view.between(1, 4)), view.between(0.8, 1.2))
    if view.chance(0.5):  # chips, sparkles, drops and dried agar
        stencil = view.stencil()
        for point in _round_the_dish(view, view.floor + 0.01, 1.01, view.some(10, 300)):
            size = view.spread(0.8, 0.008 * view.radius + 1)
            if view.chance(0.4):
                dot(stencil, point, size, view.some(90, 255))
            else:
                stroke(stencil, view.wander(point, size * 6, 0.8, 6), size, view.some(90, 255))
        paint(picture, share(stencil, view.spread(0.5, 1.5)), view.pick((0.08, 0.6, 1.0)))
    if view.chance(0.25):
        _print_on_the_side(view, picture)


def _print_on_the_side(view: View, picture: Field) -> None:
    """Seen edge on, letters are smeared into blots."""
    gap = 1 - view.floor
    off = np.abs(view.reach - view.floor - gap * view.between(0.35, 0.75)) / (
        gap * view.between(0.12, 0.3)
    )
    blots = view.noise(view.spread(3, 10)) - view.between(0, 0.8) - off**4
    ink = ramp(blots * 3) * ramp(_round(view, 12) * 8 + 3) * view.between(0.4, 0.95)
    paint(picture, blur(ink, 0.7), view.pick((0.06, 0.06, 0.95)))


def _round_the_dish(view: View, inner: float, outer: float, count: int) -> Field:
    rays = view.rng.normal(0, view.radius, (count, 2))
    reach = view.rng.uniform(inner, outer, count) / view.reach_of(*(rays + view.centre).T)
    return np.asarray(view.centre + rays * reach[:, None])


def _round(view: View, waves: int) -> Field:
    """Noise that changes only with the bearing."""
    levels = view.rng.standard_normal((1, waves), np.float32)
    at = (view.bearing / (2 * np.pi) + 0.5) * waves
    return cv2.remap(levels, at, at * 0, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _lines(view: View, inner: float, outer: float, count: int) -> Field:
    """Bright (up to 1) and dark rings, slightly off centre, which fade in and out."""
    pixels = np.arange(int((outer - inner) * view.radius) + 40) - 20
    profile = np.zeros(len(pixels), np.float32)
    for at in view.rng.uniform(0, outer - inner, count) * view.radius:
        width = min(8, view.spread(0.6, 0.011 * view.radius + 1))
        profile += view.between(-1, 1) * np.exp(-(((pixels - at) / width) ** 2))
    where = (view.reach - inner) * view.radius + 20 + _round(view, 4) * view.between(0, 2)
    if view.chance(0.3):
        where += _round(view, view.some(40, 400)) * view.spread(0.3, 1.5)
    lines = cv2.remap(profile[None], where, where * 0, cv2.INTER_LINEAR)
    return np.asarray(lines * ramp(0.8 + _round(view, view.some(5, 60)) * view.between(0, 0.5)))


def _light(view: View, picture: Field, lines: Field) -> None:
    strength = view.between(0.2, 1)
    shade(picture, np.clip(lines, -1, 0) * strength)
    glow = view.between(0.5, 1.1) * np.array([1, view.between(0.85, 1), view.between(0.6, 1)])
    paint(picture, ramp(lines) * strength, glow)
