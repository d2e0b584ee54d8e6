"""The shapes of one species' colonies, which flatten and fuse where they meet."""

import math
from dataclasses import dataclass

import numpy as np

from petri_core.synthetic.brush import Floats, rotation
from petri_core.synthetic.spread.view import Field, View

_BEARINGS = 128
_REACH = 1.7  # radii


@dataclass(frozen=True)
class Growth:
    """Each pixel's place in its colony."""

    depth: Field  # 1 at a centre, 0 at the edge, negative outside
    radius: Field  # pixels
    vigour: Field  # about 0; differs from colony to colony
    pattern: Field  # -1 to 1, in rays from the centre
    seam: Field  # 1 where two colonies meet
    usual: float  # the species' radius


def shape_colonies(view: View, circles: Floats, usual: float) -> Growth:
    rng, shape = view.rng, (view.height, view.width)
    fusing = view.spread(5, 30)
    total, nearest = np.full(shape, 1e-20, np.float32), np.full(shape, -1, np.float32)
    radii = np.full(shape, usual, np.float32)
    vigour, pattern = np.zeros(shape, np.float32), np.zeros(shape, np.float32)

    lobed = view.spread(0.02, 0.11) if view.chance(0.3) else view.spread(0.003, 0.025)
    edges = 1 + _waves(view, len(circles), view.between(0.6, 1.8)) * lobed
    rays = _waves(view, len(circles), view.pick((0.2, 1.3, 2.0, 3.0)), lowest=1)
    rays = np.tanh((rays + rng.normal(0, 0.7, (len(circles), 1))) * 6)
    lenses = view.chance(0.07)  # under the surface of a pour plate
    oval = view.spread(0.01, 0.08)
    for (x, y, radius), edge, ray in zip(circles.tolist(), edges, rays, strict=True):
        reach = radius * _REACH + 2
        rows = slice(max(0, int(y - reach)), max(0, int(y + reach + 1)))
        columns = slice(max(0, int(x - reach)), max(0, int(x + reach + 1)))
        long = view.between(1, 1.5) if lenses else math.exp(rng.normal(0, oval))
        (a, b), (c, d) = (np.diag([1 / long, long]) @ rotation(view.angle()) @ view.untilt).tolist()
        dx, dy = view.x[:, columns] - x, view.y[rows] - y
        u, v = a * dx + b * dy, c * dx + d * dy
        bearing = ((np.arctan2(v, u) / (2 * math.pi) + 0.5) * (_BEARINGS - 0.01)).astype(np.intp)
        away = np.sqrt(u * u + v * v) / radius
        depth = 1 - away / (1 + (edge[bearing] - 1) * np.minimum(away, 1))
        total[rows, columns] += np.exp(fusing * np.maximum(depth, -1.5))
        own = depth > nearest[rows, columns]
        nearest[rows, columns][own] = depth[own]
        radii[rows, columns][own] = radius
        vigour[rows, columns][own] = rng.normal()
        pattern[rows, columns][own] = ray[bearing[own]]
    fused = np.log(total) / fusing
    seam = np.clip((fused - nearest) * (fusing / math.log(2)), 0, 1) * (nearest > -0.3)
    if view.chance(0.25):  # a ragged or feathery edge
        fused += view.noise(max(1.2, usual * view.spread(0.05, 0.25))) * view.spread(0.015, 0.07)
    return Growth(fused, radii, vigour, pattern, seam, usual)


def _waves(view: View, count: int, smoothness: float, lowest: int = 2) -> Field:
    """(count, _BEARINGS): noise of unit deviation that closes on itself."""
    orders = np.arange(_BEARINGS // 2 + 1)
    strength = (orders >= lowest) * (orders < 36) * np.maximum(orders, 3.0) ** -smoothness
    phases = view.rng.normal(size=(count, len(orders), 2)) @ (1, 1j)
    waves = np.fft.irfft(phases * strength) * _BEARINGS / 2 / np.linalg.norm(strength)
    return np.clip(waves, -2.5, 2.5).astype(np.float32)
