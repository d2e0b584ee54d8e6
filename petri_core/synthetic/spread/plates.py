"""Seeded spread plates, whole or through a window, with their true colonies."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petri_core.synthetic.brush import Floats, Pixels
from petri_core.synthetic.spread import agar, blemishes, camera, lamps, lawns, wall, writing
from petri_core.synthetic.spread.scatter import apart, scatter
from petri_core.synthetic.spread.shapes import shape_colonies
from petri_core.synthetic.spread.species import paint_growth
from petri_core.synthetic.spread.view import Field, View


@dataclass(frozen=True)
class Spread:
    """Positions are in pixels from the picture's top left corner."""

    rgb: Pixels
    outline: NDArray[np.float32]  # (N, 2), the outside of the dish's wall
    colonies: NDArray[np.float32]  # (M, 3): x, y, radius
    confluent: Field  # (H, W), 1 on growth that is past counting


def draw_spread(
    seed: int, colonies: int | None, *, side: int = 640, size: float = 0.018, clean: bool = False
) -> Spread:
    """A whole plate with so many colonies, or with a lawn for None.

    `size` is a usual colony's share of the dish's width. A `clean` plate is plain and clear,
    with no writing or blemishes. Fewer colonies are drawn where no more fit.
    """
    view = View(
        np.random.default_rng(seed), side, side, (side / 2, side / 2), side * 0.46, plain=clean
    )
    radius, circles = size * view.radius, np.empty((0, 3))
    for _ in range(8):
        if len(circles) < (colonies or 0):
            circles = np.vstack([circles, apart(scatter(view, radius, colonies or 0), circles)])
    sown = [(radius, circles[:colonies])] if colonies else []
    return _draw(view, sown, lawn=colonies is None, whole=True, clean=clean)


def draw_window(seed: int | tuple[int, ...], side: int, lawns: float = 0.1) -> Spread:
    """Part of any plate, at a scale that plates are counted at. `lawns` is the chance of one."""
    rng = np.random.default_rng(seed)
    radius = 512 * (2 ** rng.uniform(-1.6, 1.7) if rng.random() < 0.35 else rng.uniform(0.9, 1.1))
    away, angle = radius * math.sqrt(rng.uniform(0, 0.85)), rng.uniform(0, 2 * math.pi)
    centre = side / 2 + away * np.array([math.cos(angle), math.sin(angle)])
    view = View(rng, side, side, centre, radius)
    lawn = view.chance(lawns)
    sown: list[tuple[float, Floats]] = []
    species = view.pick((0, 0, 1) if lawn else (0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3))
    sizes = [
        view.spread(1.3, 4)
        if view.chance(0.1)
        else view.spread(3.3, 62)
        if view.chance(0.7)
        else view.spread(2.8, 14)
        for _ in range(species)
    ]
    for size in sorted((min(size, 0.14 * radius) for size in sizes), reverse=True):
        # Up to so many that they would cover half of the window.
        most = min(520 * view.area, 0.7 * (side + 2 * size) ** 2 / (math.pi * size**2)) / species
        count = (
            view.some(max(1, most / 5), most + 1) if view.chance(0.45) else view.some(2, most + 2)
        )
        taken = np.vstack([np.empty((0, 3)), *(circles for _, circles in sown)])
        sown.append((size, apart(scatter(view, size, count + 6 * (size < 2.5)), taken)))
    return _draw(view, sown, lawn=lawn, whole=False, clean=view.chance(0.1))


def _draw(
    view: View, sown: list[tuple[float, Floats]], *, lawn: bool, whole: bool, clean: bool
) -> Spread:
    colour, sky = agar.choose_agar(view), lamps.draw_sky(view)
    picture = agar.pour(view, colour)
    agar.lay_bench(view, picture, colour)
    if view.chance(0.6):
        wall.draw_stacking_ring(view, picture)
    # A plate is photographed from its base about one time in four.
    from_base = view.chance(0.25)
    if not clean and not from_base:
        writing.write(view, picture)

    bare, confluent = picture.copy(), np.zeros(picture.shape[:2], np.float32)
    discs = np.empty((0, 2))
    if not clean and view.chance(0.3 if lawn else 0.02):
        discs = np.array([view.spot() for _ in range(view.some(1, 3))])
    if lawn:
        growth, confluent = lawns.spread_lawn(view, discs, whole=whole)
        paint_growth(view, picture, colour, sky, growth, lawn=True)
    colonies = [np.empty((0, 3))]
    for size, circles in sown:
        column, row = np.clip(circles[:, :2], 0, (view.width - 1, view.height - 1)).astype(int).T
        free = confluent[row, column] < 0.1
        for disc in discs:
            free &= np.linalg.norm(circles[:, :2] - disc, axis=1) > 0.08 * view.radius + size
        if free.any():
            paint_growth(view, picture, colour, sky, shape_colonies(view, circles[free], size))
            colonies.append(circles[free])
    # Growth stops at the wall.
    grown = (picture - bare) * view.within(view.floor + 0.004)[..., None]
    picture = bare + grown
    if view.chance(0.5):
        wall.mirror_growth(view, picture, grown)
    if len(discs):
        writing.place_discs(view, picture, discs)
    wall.draw_wall(view, picture)
    if not clean:
        if from_base:
            writing.write(view, picture)
        blemishes.blemish(view, picture, sky)
    rgb = camera.photograph(view, picture, min((size for size, _ in sown), default=6))
    return Spread(
        rgb, view.outline().astype(np.float32), np.vstack(colonies).astype(np.float32), confluent
    )
