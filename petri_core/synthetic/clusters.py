"""Drawn segments: clusters of one to six colonies, and the bubbles and dirt that pass for them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.counting.segment_shapes import disc
from petri_core.counting.segments import Images, Segments, as_segment
from petri_core.synthetic.looks import LOOKS

PAPER_SIZES = (1261, 14285, 5443, 3634, 1836, 953, 1006)
"""The MicrobIA set's segments by their number of colonies, outliers first."""

_RADII = 3.5, 18.0  # px, of a cluster's typical colony
_APART = 0.4, 1.0  # between neighbours' centres, as a share of their two radii

Field = NDArray[np.float32]


def draw_clusters(total: int, seed: int) -> Segments:
    """In the paper's class shares, and in shuffled order."""
    rng = np.random.default_rng(seed)
    ends = np.rint(np.cumsum(PAPER_SIZES) * total / sum(PAPER_SIZES)).astype(int)
    colonies = rng.permutation(np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0)))
    return Segments.of([draw_cluster(number, rng) for number in colonies], colonies.tolist())


def draw_cluster(colonies: int, rng: np.random.Generator) -> Images:
    """A masked segment. With no colonies, it is an outlier."""
    look = LOOKS[rng.integers(len(LOOKS))]
    agar = np.multiply(look.agars[rng.integers(len(look.agars))].colour, rng.uniform(0.4, 1.1))
    radius = float(np.exp(rng.uniform(*np.log(_RADII))))
    if colonies:
        height, colour = _domes(_huddle(colonies, radius, rng), rng), np.array(look.colour)
    else:
        height, colour = _debris(radius, rng), np.full(3, rng.choice([30, 235]))
    opacity = rng.uniform(0.3, 1) * np.clip(height / height.max(), 0, 1) ** rng.uniform(0.15, 0.8)
    rgb = agar + (colour * rng.uniform(0.7, 1.05) - agar) * opacity[..., None]
    rgb = cv2.GaussianBlur(rgb + _shine(height, rng)[..., None], (0, 0), rng.uniform(0.5, 1.3))
    rgb = rgb + rng.normal(0, rng.uniform(1, 5), rgb.shape)
    mask = cv2.dilate((height > 0).astype(np.uint8), disc(int(rng.integers(1, 4))))
    return as_segment(np.clip(rgb, 0, 255).astype(np.uint8), mask)


def _huddle(colonies: int, radius: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Rows of x, y and radius. Each touches an earlier one, and none is wholly hidden."""
    circles = np.array([[0, 0, radius]])
    while len(circles) < colonies:
        x, y, beside = circles[rng.integers(len(circles))]
        own, angle = radius * rng.lognormal(0, 0.22), rng.uniform(0, 2 * np.pi)
        apart = (own + beside) * rng.uniform(*_APART)
        x, y = x + apart * np.cos(angle), y + apart * np.sin(angle)
        gaps = np.hypot(circles[:, 0] - x, circles[:, 1] - y)
        if (gaps >= _APART[0] * (circles[:, 2] + own)).all():
            circles = np.vstack([circles, (x, y, own)])
    return circles


def _domes(circles: NDArray[np.float64], rng: np.random.Generator) -> Field:
    """Their height, in pixels. Neighbours run together, some until no seam is left."""
    low = (circles[:, :2] - 1.2 * circles[:, 2:]).min(axis=0) - 5
    high = (circles[:, :2] + 1.2 * circles[:, 2:]).max(axis=0) + 5
    places = np.arange(low[0], high[0]) + 1j * np.arange(low[1], high[1])[:, None]
    fusing, rough = rng.uniform(1, 3), rng.uniform(0, 0.07)
    total = np.zeros(places.shape)
    for x, y, radius in circles:
        offset = places - complex(x, y)
        waves = np.sin(rng.integers(2, 6) * np.angle(offset) + rng.uniform(0, 2 * np.pi))
        edge = radius * (1 + rough * waves)
        total += (radius * np.clip(1 - np.square(np.abs(offset) / edge), 0, None)) ** fusing
    return np.asarray(total ** (1 / fusing), np.float32)


def _debris(radius: float, rng: np.random.Generator) -> Field:
    kind = rng.choice(["bubble", "scratch", "dust"])
    if kind == "bubble":
        dome = _domes(np.array([[0, 0, radius]]), rng)
        return np.asarray(np.where(dome > 0, radius - 0.9 * dome, 0), np.float32)
    side = round(radius * (5 if kind == "scratch" else 1.5)) + 12
    canvas = np.zeros((side, side), np.uint8)
    points = rng.integers(5, side - 5, (3 if kind == "scratch" else 6, 2), dtype=np.int32)
    cv2.polylines(canvas, [points], kind == "dust", (255,), int(rng.integers(1, 4)), cv2.LINE_AA)
    return np.asarray(canvas / 100, np.float32)


def _shine(height: Field, rng: np.random.Generator) -> Field:
    """Shading from one side, and the lamp's glint where the slope mirrors it."""
    down, across = np.gradient(cv2.GaussianBlur(height, (0, 0), 1))
    slope = (across + 1j * down) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    glint = np.exp(-np.square(np.abs(slope - 1) / 0.3)) * rng.choice([0, 80, 200])
    return np.asarray(slope.real * rng.uniform(0, 12) + glint, np.float32)
