"""Growth on the agar: where the colonies of a look fall, and how each is painted."""

import cv2
import numpy as np
from numpy.random import Generator

from petri_core.synthetic.brush import Canvas, Floats, ink, ring, rotation, stretched
from petri_core.synthetic.looks import Look

_REACH = 0.86  # growth stays this far from the centre, inside the wall


def grow(canvas: Canvas, look: Look, agar: Floats, rng: Generator) -> Floats:
    """Paint one plate's growth over `agar` (an ink). Returns (M, 3): x, y and radius."""
    colour = ink(np.array(look.colour) * rng.uniform(0.9, 1.04) + rng.normal(0, 9, 3))
    colour += (agar - colour) * rng.uniform(0, 0.22)
    count = int(rng.integers(*look.count, endpoint=True))
    typical = look.radius * rng.lognormal(0, 0.16)
    radii = np.minimum(typical * rng.lognormal(0, 0.16, count), 0.75)

    if look.pattern == "swarming":
        centres = rng.normal(0, 0.04, (count, 2))
        _swarm(canvas, centres[0], colour, agar, rng)
    elif look.pattern == "central":
        centres = _scatter(count, rng) * 0.1
    elif look.pattern == "streaked":
        centres = _streak(canvas, count, typical, colour, rng)
    elif look.pattern == "clustered":
        seeds = _scatter(int(rng.integers(4, 14)), rng) * 0.7
        centres = rng.choice(seeds, count) + rng.normal(0, rng.uniform(0.07, 0.17), (count, 2))
    else:
        centres = _scatter(count, rng) * (_REACH - radii[:, None])
    colonies = _visible(np.column_stack([centres, radii]))

    if look.halo is not None:
        halos, reach = canvas.stencil(), rng.uniform(1.6, 2.8)
        strength = rng.uniform(110, 230)
        for x, y, radius in colonies:
            halos.disc((x, y), radius * reach, strength)
        canvas.wash(halos, ink(look.halo), blur=0.012)
    (_moulds if look.fuzzy else _domes)(canvas, colonies, look, colour, rng)
    return colonies


def _scatter(count: int, rng: Generator) -> Floats:
    """Points spread evenly over the unit disc."""
    angles, distances = rng.uniform(0, 2 * np.pi, count), np.sqrt(rng.random(count))
    return np.column_stack([distances * np.cos(angles), distances * np.sin(angles)])


def _visible(colonies: Floats) -> Floats:
    """Colonies may touch and merge, but none is hidden under another or lies on the wall."""
    x, y, radii = colonies.T
    apart = np.hypot(x[:, None] - x, y[:, None] - y)
    hidden = np.tril(apart < 1.1 * np.maximum(radii[:, None], radii), -1).any(axis=1)
    visible: Floats = colonies[~hidden & (np.hypot(x, y) + radii <= _REACH)]
    return visible


def _edge(roughness: float, rng: Generator, *, waves: int = 9, points: int = 48) -> Floats:
    """A closed curve that wanders about the unit circle."""
    spectrum = np.zeros(points // 2 + 1, complex)
    spectrum[3:waves] = rng.normal(size=waves - 3) + 1j * rng.normal(size=waves - 3)
    wander = np.fft.irfft(spectrum)
    edge: Floats = ring(points) * (1 + roughness * wander / np.abs(wander).max())[:, None]
    return edge


def _domes(canvas: Canvas, colonies: Floats, look: Look, colour: Floats, rng: Generator) -> None:
    towards_light = rng.choice(ring(16))
    gloss = rng.uniform(0, 0.7)
    roughness = look.roughness * rng.uniform(0.4, 1.7)
    margin = colour * (0.8, 0.8, 0.8, 1)
    for colony in colonies:
        centre, radius = colony[:2], colony[2]
        body = colour * np.append(np.full(3, rng.uniform(0.95, 1.03)), 1)
        lit = centre + towards_light * radius * 0.08
        if roughness:
            edge = _edge(roughness, rng) * radius
            canvas.fill(centre + edge, margin)
            canvas.fill(lit + edge * 0.84, body)
        else:
            canvas.disc(centre, radius, margin)
            canvas.disc(lit, radius * 0.84, body)
        if look.centre is not None:
            canvas.disc(centre, radius * rng.uniform(0.35, 0.65), ink(look.centre))
        if radius > 0.025 and not roughness:
            glint = centre + towards_light * radius * 0.45
            canvas.disc(glint, radius * 0.16, body + (255 - body) * gloss)


def _moulds(canvas: Canvas, colonies: Floats, look: Look, colour: Floats, rng: Generator) -> None:
    fringe, spores = canvas.stencil(), canvas.stencil()
    ripe = rng.uniform(0.45, 0.8)
    for colony in colonies:
        edge = _edge(look.roughness, rng, waves=24) * colony[2]
        fringe.fill(colony[:2] + edge, 255)
        spores.fill(colony[:2] + edge * ripe, 255)
    core = colour if look.centre is None else ink(look.centre + rng.normal(0, 11, 3))
    for stencil, paint in ((fringe, colour), (spores, core)):
        nap = stretched(rng.normal(225, 28, (160, 160)), canvas.side, canvas.side)
        reach = 2 * round(0.012 * canvas.side) + 1
        soft = cv2.multiply(cv2.blur(stencil.pixels, (reach, reach)), nap, scale=1 / 255)
        canvas.wash(Canvas(np.asarray(soft, np.uint8)), paint)


def _streak(canvas: Canvas, count: int, radius: float, colour: Floats, rng: Generator) -> Floats:
    """Three zigzags of unbroken growth, each thinner. Returns the single colonies of a fourth."""
    start, turn = rng.uniform(0, 2 * np.pi), rng.uniform(1.35, 1.65)
    for sector in range(4):
        strokes = int(rng.integers(5, 9))
        depth = np.linspace(0.76, rng.uniform(0.25, 0.42), strokes)
        across = np.sqrt(0.8**2 - depth**2) * (-1) ** np.arange(strokes)
        corners = np.column_stack([depth, across * rng.uniform(0.65, 1, strokes)])
        corners = corners @ rotation(start + sector * turn)
        if sector < 3:
            width = radius * (1.7 - 0.5 * sector)
            canvas.line(corners, width, colour * (0.94, 0.94, 0.94, 1))
    along = rng.uniform(0, strokes - 1, count)
    singles = np.column_stack([np.interp(along, np.arange(strokes), axis) for axis in corners.T])
    return np.asarray(rng.normal(singles, 0.03))


def _swarm(canvas: Canvas, centre: Floats, colour: Floats, agar: Floats, rng: Generator) -> None:
    """Terraces, as left by a culture that swarms and rests by turns."""
    outermost = (_REACH - np.hypot(*centre)) * rng.uniform(0.75, 0.95)
    for radius in np.linspace(outermost, 0.17, rng.integers(3, 7)):
        edge = _edge(rng.uniform(0.02, 0.06), rng, waves=40, points=160) * radius
        canvas.fill(centre + edge, agar + (colour - agar) * rng.uniform(0.55, 0.85))
        canvas.fill(centre + edge * 0.93, agar + (colour - agar) * rng.uniform(0.15, 0.4))
