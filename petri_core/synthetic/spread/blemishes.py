"""What looks like a colony and is none: bubbles, drops, dust, scratches and glare."""

import numpy as np

from petri_core.synthetic.spread import lamps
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

_LAMPS = ((245, 245, 245), (255, 200, 130))


def blemish(view: View, picture: Field, sky: Field) -> None:
    if view.chance(0.27):
        _bubbles(view, picture, sky)
    if view.chance(0.12):
        _condensation(view, picture, sky)
    for _ in range(view.pick((0, 1, 1, 2))):
        _dust(view, picture)
    for _ in range(view.pick((0, 0, 1, 1, 2))):
        _motes(view, picture)
    if view.chance(0.35):
        _scratches(view, picture)
    if view.chance(0.08):  # a rough surface that sparkles under a low lamp
        sparks = ramp(view.noise(view.spread(1, 4.5)) - view.between(0.5, 2))
        paint(
            picture,
            sparks * ramp(view.noise(200) + 0.6) * view.spread(0.05, 0.7),
            view.colour(_LAMPS),
        )
    if view.chance(0.3):
        _glare(view, picture)
    if view.chance(0.04):
        _flash(view, picture)


def _domes(view: View, circles: list[tuple[Field, float]]) -> tuple[Field, Field]:
    """Each pixel's distance inside the edge of the nearest circle, and that circle's radius."""
    depth = np.full((view.height, view.width), -9, np.float32)
    radii = np.ones_like(depth)
    for (x, y), radius in circles:
        rows = slice(max(0, int(y - radius - 9)), max(0, int(y + radius + 10)))
        columns = slice(max(0, int(x - radius - 9)), max(0, int(x + radius + 10)))
        inside = radius - np.hypot(view.x[:, columns] - float(x), view.y[rows] - float(y))
        radii[rows, columns][inside > depth[rows, columns]] = radius
        depth[rows, columns] = np.maximum(depth[rows, columns], inside)
    return depth, radii


def _gloss(view: View, picture: Field, sky: Field, depth: Field, radii: Field) -> None:
    inside = np.maximum(depth, 0)
    dx, dy = lamps.slopes(np.sqrt(np.maximum(inside * (2 * radii - inside), 0)))
    shade(picture, lamps.facing(view, dx, dy) * view.between(-0.4, 0.4))
    if view.chance(0.7):
        paint(picture, ramp(lamps.highlights(sky, dx, dy) * view.between(0.3, 2)), 1.0)


def _bubbles(view: View, picture: Field, sky: Field) -> None:
    circles = []
    for _ in range(view.some(1, 12 * view.area + 1)):
        centre, radius = view.spot(), max(2.5, view.radius * view.spread(0.004, 0.05))
        for _ in range(view.pick((1, 1, 1, 2, 4))):
            circles.append((centre, radius))
            angle, other = view.angle(), max(2.5, radius * view.between(0.4, 1.2))
            centre = centre + (radius + other) * np.array([np.cos(angle), np.sin(angle)])
            radius = other
    depth, radii = _domes(view, circles)
    shade(picture, ramp(depth) * view.between(-0.12, 0.15) * view.pick((1, 1, 3)))
    width, tone = 0.5 + radii * view.between(0.02, 0.13), view.pick((0.05, 0.05, 0.95))
    side = 1 + lamps.facing(view, *lamps.slopes(depth)) * view.between(0, 1.2)
    paint(picture, ramp(np.exp(-((depth / width) ** 2)) * side * view.between(0.3, 1)), tone)
    if view.chance(0.3):
        paint(picture, np.exp(-((depth / width - 2.5) ** 2)) * view.between(0.1, 0.6), 1 - tone)
    if view.chance(0.4):  # each side mirrors the lamp
        sparks = view.stencil()
        for centre, radius in circles:
            for at in view.rng.normal(0, 0.4, (view.some(1, 3), 2)).clip(-0.7, 0.7):
                dot(sparks, centre + at * radius, radius * view.spread(0.08, 0.4))
        paint(picture, share(sparks, view.spread(0.6, 2)), view.colour(_LAMPS) * 1.2)
    _gloss(view, picture, sky, depth, radii)


def _condensation(view: View, picture: Field, sky: Field) -> None:
    size, patch = view.spread(1.2, 9), view.noise(view.spread(100, 400)) + view.between(-0.8, 0.5)
    if view.chance(0.5):
        patch = (view.reach - view.floor) * view.between(6, 30) + 1 + patch * 0.3
    paint(picture, ramp(patch * 2) * view.between(0, 0.18), 0.8)
    spots = [view.spot() for _ in range(int(min(900, 9000 / size**2) * view.area))]
    wet = [(at, size * view.spread(0.4, 1.5)) for at in spots if patch[int(at[1]), int(at[0])] > 0]
    depth, radii = _domes(view, wet)
    shade(picture, np.exp(-((depth / 0.9) ** 2)) * view.between(-0.25, 0.25))
    _gloss(view, picture, sky, depth, radii)


def _dust(view: View, picture: Field) -> None:
    stencil, coarse = view.stencil(), (view.radius / 512) ** 0.8
    for _ in range(view.some(1, 50 * view.area + 1)):
        at, level = view.spot(), view.some(50, 255)
        if view.chance(0.55):
            dot(stencil, at, view.spread(0.3, 1.1) * coarse, level)
        else:
            path = view.wander(at, view.spread(2, 12) * coarse, 0.9, 5)
            stroke(stencil, path, view.spread(0.7, 2) * coarse, level)
    tone = view.pick((view.between(0, 0.25), view.between(0.7, 1)))
    paint(picture, share(stencil, view.spread(0.35, 0.9)) * view.between(0.25, 1), tone)


def _motes(view: View, picture: Field) -> None:
    """Round, soft and mostly faint: grit in the agar, and dust that is out of focus."""
    size = view.spread(0.6, 1.7) * max(1, view.radius / 512) ** 0.6
    many, most = view.spread(3, 3000) * view.area / size, view.spread(0.025, 0.28) / size**0.5
    if view.chance(0.08):  # on the sensor
        size, many, most = view.spread(3, 12), view.spread(1, 4), view.spread(0.008, 0.03)
    motes = np.zeros((view.height, view.width), np.float32)
    for spread in (size, size * view.between(1, 1.5)):
        seeds, count = np.zeros_like(motes), int(many * (0.8 if spread == size else 0.2)) + 1
        strength = view.rng.random(count) ** view.between(1, 4) * most * 2 * np.pi * spread**2
        seeds.flat[view.rng.integers(seeds.size, size=count)] = strength
        motes += blur(seeds, spread)
    if view.chance(0.4):
        motes *= ramp(view.noise(150) + 0.8)
    tint = 1 + view.rng.normal(0, 0.2, 3)
    lit = view.chance(0.85 if picture[::16, ::16].mean() < 0.42 else 0.25)
    picture += coloured(motes, tint if lit else -tint)


def _scratches(view: View, picture: Field) -> None:
    """And fibres, and the furrows that a pipette's tip leaves."""
    stencil = view.stencil()
    for _ in range(view.some(1, 8 * view.area + 1)):
        path = view.wander(
            view.spot(), view.radius * view.spread(0.02, 0.6), view.spread(0.01, 0.5)
        )
        stroke(stencil, path, view.spread(0.7, 4), view.some(60, 255))
    lines = share(stencil, view.spread(0.4, 1.3))
    lines *= ramp(0.8 + view.noise(view.spread(2, 12)) * view.between(0, 0.6))
    if view.chance(0.3):
        shade(picture, lamps.facing(view, *lamps.slopes(lines * 3)) * view.between(0.2, 0.8))
    else:
        paint(picture, lines * view.spread(0.1, 0.8), view.pick((0.1, 0.9, 1.0)))


def _flash(view: View, picture: Field) -> None:
    """A bulb's image: burnt out, with a glow and sparks round it."""
    size = view.radius * view.spread(0.01, 0.08)
    away = np.hypot(*view.offsets(view.spot())) / size
    sparks = 1 + view.noise(view.spread(1.2, 4)) * view.between(0.05, 0.4)
    paint(picture, ramp(2 * sparks / (1 + away ** view.between(1.5, 3))), 1.3)


def _glare(view: View, picture: Field) -> None:
    stencil, start = view.stencil(), view.spot()
    kind, soft = view.rng.integers(4), view.spread(0.7, 15)
    if kind == 0:  # a broad sheen
        dot(stencil, start, view.radius * view.spread(0.12, 0.6))
        soft = view.radius * view.spread(0.03, 0.15)
    elif kind == 1:  # the edge of a ring light, or of the phone
        stroke(stencil, view.wander(start, view.radius, 0.1), view.radius * view.spread(0.01, 0.3))
    else:  # tubes and windows
        path = view.wander(start, view.radius * view.spread(0.15, 1.2), 0.02)
        width = view.radius * view.spread(0.008, 0.08)
        for _ in range(view.some(1, 3)):
            stroke(stencil, path + view.rng.normal(0, 2 * width, 2), width)
    glare = blur(share(stencil), soft) * view.spread(0.05, 0.5 if kind < 2 else 1)
    if view.chance(0.4):
        glare *= 1 + view.noise(view.spread(1.2, 5)) * view.between(0, 0.35)
    paint(picture, ramp(glare), 1 + view.rng.normal(0, 0.04, 3))
