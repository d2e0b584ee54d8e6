"""Where colonies lie, and how large they are."""

import math

import numpy as np
from scipy.spatial import cKDTree

from petri_core.synthetic.brush import Floats
from petri_core.synthetic.spread.view import View

# Of the sum of two radii. Colonies that start closer grow into what anyone would count as one.
_CLOSEST = 0.33


def scatter(view: View, radius: float, count: int) -> Floats:
    """About `count` rows of x, y and radius, in and round the window and on the agar."""
    rng, size = view.rng, np.array([view.width, view.height])
    points = rng.uniform(-radius, size + radius, (count, 2))
    if view.chance(0.3):  # unevenly spread
        heart = view.spot()
        points = heart + (points - heart) * rng.uniform(0.15, 1.1, (count, 1))
    if view.chance(0.2):  # in the spreader's track
        track = view.wander(view.spot(), radius * view.spread(10, 50), 0.04, 200)
        chosen = min(count // 2, 25)
        points[:chosen] = rng.choice(track, chosen) + rng.normal(0, radius * 0.6, (chosen, 2))
    if view.chance(0.3):  # swept against the wall
        swept = points[count - count // 4 :]
        reach = view.floor - rng.uniform(0.1, 2, len(swept)) * radius / view.radius
        swept[:] = view.centre + (swept - view.centre) * (reach / view.reach_of(*swept.T))[:, None]
    for index in np.flatnonzero(rng.random(count) < view.pick((0, 0.05, 0.15, 0.4))):
        angle, away = view.angle(), radius * view.between(0.7, 2.1)
        points[index] = points[index - 1] + (away * math.cos(angle), away * math.sin(angle))

    radii = radius * np.exp(rng.normal(0, view.spread(0.04, 0.3), count).clip(-0.7, 0.45))
    if view.chance(0.35):  # latecomers
        late = rng.random(count) < view.between(0.03, 0.3)
        radii[late] = np.maximum(radii[late] * rng.uniform(0.2, 0.7, late.sum()), min(radius, 2.8))
    circles = np.column_stack([points, np.maximum(radii, 1.1)])
    circles = circles[view.reach_of(*points.T) < view.floor - 0.15 * radii / view.radius]
    if len(circles) > 1:  # neighbours share their food
        tree = cKDTree(circles[:, :2])
        near = tree.query_ball_point(circles[:, :2], 2.5 * radius, return_length=True)
        circles[:, 2] = np.maximum(circles[:, 2] * near ** -view.between(0, 0.2), 1.1)
    return apart(circles, np.empty((0, 3)))


def apart(circles: Floats, others: Floats) -> Floats:
    """Those of `circles` that can be told from earlier ones, and from `others`."""
    both = np.vstack([others, circles])
    if len(both) < 2:
        return circles
    a, b = cKDTree(both[:, :2]).query_pairs(both[:, 2].max() + 3, output_type="ndarray").T
    away = np.linalg.norm(both[a, :2] - both[b, :2], axis=1)
    close = away < np.maximum(_CLOSEST * (both[a, 2] + both[b, 2]), 2.5)
    kin = a >= len(others)
    close |= kin & (
        away < np.abs(both[a, 2] - both[b, 2]) + 0.3 * np.minimum(both[a, 2], both[b, 2])
    )
    kept = np.ones(len(both), bool)
    kept[b[close]] = False
    return circles[kept[len(others) :]]
