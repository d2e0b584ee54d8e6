"""A dish seen from straight above: agar, growth, wall and marker writing."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from petri_core.synthetic.brush import Canvas, Floats, ink, ring, rotation, stretched
from petri_core.synthetic.growth import grow
from petri_core.synthetic.looks import Look

_MARKERS = ((20, 20, 24), (24, 40, 130), (150, 24, 30), (20, 84, 50))
_LETTERS = list("ABCDEHKLMPRST0123456789-/")


@dataclass(frozen=True)
class TopView:
    """Lengths are in dish radii, from the dish's centre."""

    canvas: Canvas
    outline: Floats  # (N, 2), the outside of the wall
    colonies: Floats  # (M, 3): x, y, radius


def draw_dish(look: Look, side: int, *, square: bool, rng: Generator) -> TopView:
    """Draw a dish `side` pixels across."""
    growth_rng, writing_rng = rng.spawn(2)
    canvas = Canvas(np.zeros((side, side, 4), np.uint8))
    outline = _rounded_square(rng.uniform(0.1, 0.3)) if square else ring(96)

    medium = look.agars[rng.integers(len(look.agars))]
    colour = np.array(medium.colour) * rng.uniform(0.8, 1.12) + rng.normal(0, 7, 3)
    agar = ink(colour, min(1.0, medium.opacity * rng.uniform(0.85, 1.15)))
    wall = rng.uniform(0.025, 0.1)
    plastic = ink(np.full(3, rng.uniform(70, 230)), rng.uniform(0.15, 0.55))
    canvas.fill(outline, plastic + (agar - plastic) * rng.uniform(0, 0.7))
    canvas.fill(outline * (1 - wall), agar)

    colonies = grow(canvas, look, agar, growth_rng)
    _draw_wall(canvas, outline, wall, agar, rng)
    if writing_rng.random() < 0.6:
        _write(canvas, writing_rng)
    # Agar is never poured quite level.
    depth = stretched(rng.normal(244, 6, (6, 6)), side, side)
    shade = cv2.merge([depth, depth, depth, np.full_like(depth, 244)])
    cv2.multiply(canvas.pixels, shade, dst=canvas.pixels, scale=1 / 244)
    return TopView(canvas, outline, colonies)


def _rounded_square(corner: float) -> Floats:
    arcs = ring(96) @ rotation(np.pi / 96)
    return arcs * corner + np.sign(arcs) * (1 - corner)


def _draw_wall(canvas: Canvas, outline: Floats, wall: float, agar: Floats, rng: Generator) -> None:
    """The meniscus, the edges of the base and the lid, and the lamp's glints on them."""
    floor = outline * (1 - wall) + rng.uniform(-0.3, 0.3, 2) * wall
    meniscus = agar * np.append(np.full(3, rng.uniform(0.55, 1.25)), 1)
    canvas.line(floor, rng.uniform(0.004, 0.025), meniscus, closed=True)
    for scale in (0.994, *rng.uniform(1 - wall, 0.99, rng.integers(0, 3))):
        edge = ink(np.full(3, rng.uniform(50, 250)), rng.uniform(0.3, 0.8))
        canvas.line(outline * scale, rng.uniform(0.003, 0.011), edge, closed=True)
    for _ in range(rng.integers(0, 5)):
        arc = np.roll(outline, rng.integers(len(outline)), axis=0)[: rng.integers(3, 22)]
        glint = ink(np.full(3, 255), rng.uniform(0.6, 1))
        canvas.line(arc * rng.uniform(1 - wall, 0.985), rng.uniform(0.004, 0.016), glint)


def _write(canvas: Canvas, rng: Generator) -> None:
    """A code in marker near the wall, mirrored when it is on the underside."""
    text = "".join(rng.choice(_LETTERS, rng.integers(3, 8)))
    strip = np.zeros((64, 320), np.uint8)
    cv2.putText(strip, text, (8, 46), cv2.FONT_HERSHEY_SCRIPT_SIMPLEX, 1.5, 255, 2, cv2.LINE_AA)
    x, y, width, height = cv2.boundingRect(strip)
    turn = rotation(rng.uniform(0, 2 * np.pi))
    hand = np.array([[rng.choice([-1, 1]), rng.uniform(-0.3, 0.3)], [0, 1]])
    linear = turn @ hand * min(0.8 / width, rng.uniform(0.1, 0.18) / height) * canvas.side / 2
    middle = (turn @ (0, rng.uniform(0.45, 0.7)) + 1) * canvas.side / 2
    placing = np.column_stack([linear, middle - linear @ (x + width / 2, y + height / 2)])
    faded = (strip * rng.uniform(0.45, 0.9)).astype(np.uint8)
    writing = np.asarray(cv2.warpAffine(faded, placing, (canvas.side, canvas.side)), np.uint8)
    canvas.wash(Canvas(writing), ink(_MARKERS[rng.integers(len(_MARKERS))]))
