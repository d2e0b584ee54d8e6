"""Rough outlines that the edges suggest: ellipses from arcs, rounded squares from lines."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.geometric_edges import Edges, Points

SAMPLES = 96
"""Points on an outline, clockwise on the screen. Outlines come in arrays of (n, SAMPLES)."""

_CORNER_SAMPLES = 6
SIDES = np.arange(0, SAMPLES, SAMPLES // 4)[:, None] + np.arange(_CORNER_SAMPLES, SAMPLES // 4)
"""(4, n): the points of the side that follows each corner of a square."""
CORNERS = np.arange(0, SAMPLES, SAMPLES // 4)[:, None] + np.arange(1, _CORNER_SAMPLES - 1)
"""(4, n): the points of each corner of a square that a sharp corner would not pass through."""

FLATTEST = 0.45  # short axis over long: a dish tilted by 63 degrees
_CORNER_RADII = (0.14, 0.3)  # of half a side
_MOST_ARCS = 48
_MOST_LINES = 22
_MOST_SQUARES = 120


def guess_ellipses(edges: Edges, smallest: float) -> Points:
    """Circles and ellipses, of radius `smallest` or more, through each arc and pair of arcs."""
    unit = max(edges.width, edges.height) / 2
    middle = complex(edges.width / 2, edges.height / 2)
    moments = _arc_moments(edges, middle, unit)
    first, second = np.triu_indices(len(moments))
    pairs = moments[first] + moments[second]
    pairs /= pairs[:, 4:5, 4:5]
    # Least squares on x² + y² + a(x² − y²) + 2bxy + cx + dy + e = 0. Short arcs say little
    # about a and b, so each pair is also fitted with both held at zero, as a circle.
    pairs = np.concatenate([pairs, pairs])
    ridge = np.tile(np.eye(5) * 1e-10, (len(pairs), 1, 1))
    ridge[len(first) :, [0, 1], [0, 1]] = 1e3
    conic = np.linalg.solve(pairs[:, :5, :5] + ridge, -pairs[:, :5, 5:])[..., 0]
    terms = np.column_stack([conic, np.ones(len(conic))])
    misfit = np.einsum("ni,nij,nj->n", terms, pairs, terms)

    closed = np.hypot(conic[:, 0], conic[:, 1]) < (1 - FLATTEST**2) / (1 + FLATTEST**2)
    a, b, c, d, e = conic[closed].T
    stretch = np.hypot(a, b)
    centre = ((b * d - (1 - a) * c) + 1j * (b * c - (1 + a) * d)) / (2 * (1 - stretch**2))
    radius = np.sqrt(np.maximum(-e - (c * centre.real + d * centre.imag) / 2, 1e-12))
    error = np.sqrt(np.abs(misfit[closed])) / (2 * radius) * unit  # px
    keep = (error < 1.2) & (radius * unit > smallest) & (radius < 1.45) & (np.abs(centre) < 1.3)

    turn = np.linspace(0, 2 * np.pi, SAMPLES, endpoint=False, dtype=np.float32)
    axis = radius * unit * np.exp(0.5j * np.arctan2(b, a))
    short, long = axis / np.sqrt(1 + stretch), 1j * axis / np.sqrt(1 - stretch)
    parts = np.stack([middle + centre * unit, short, long])[:, keep, None].astype(np.complex64)
    outlines: Points = parts[0] + parts[1] * np.cos(turn) + parts[2] * np.sin(turn)
    return outlines


def guess_squares(edges: Edges, smallest: float) -> Points:
    """Rounded squares between two pairs of lines; the frame stands in for a side it cuts off."""
    middle, along, length = _lines(edges)
    first, second = np.triu_indices(len(middle), 1)
    apart = np.abs(_cross(along[first], middle[second] - middle[first]))
    parallel = (np.abs(_cross(along[first], along[second])) < 0.3) & (apart > 2 * smallest)
    first, second, apart = first[parallel], second[parallel], apart[parallel]
    one, other = np.triu_indices(len(first), 1)
    sides = np.column_stack([first[one], first[other], second[one], second[other]])
    crossing = np.abs(_cross(along[sides], along[np.roll(sides, 1, axis=1)])).min(axis=1) > 0.7
    sides = sides[crossing & (np.abs(np.log(apart[one] / apart[other])) < 0.55)]

    after = np.roll(sides, -1, axis=1)
    reach = _cross(middle[after] - middle[sides], along[after]) / _cross(along[sides], along[after])
    corners = middle[sides] + reach * along[sides]
    previous = np.roll(corners, 1, axis=1)
    position = ((middle[sides] - previous) * np.conj(corners - previous)).real
    span = np.abs(corners - previous)
    on_frame = length[sides] == 0
    fits = (on_frame | ((position > 0) & (position < span**2))).all(axis=1)
    # A side is likely when its line is about as long as it is: neither a scrap nor a bench's edge.
    match = np.minimum(length[sides], span) / np.maximum(length[sides], span + 1e-6)
    likelihood = np.where(on_frame, 0.35, match).prod(axis=1) * span.mean(axis=1)
    quads = corners[fits][np.argsort(-likelihood[fits], kind="stable")[:_MOST_SQUARES]]
    clockwise = _cross(quads[:, 1] - quads[:, 0], quads[:, 2] - quads[:, 1]) > 0
    quads = np.where(clockwise[:, None], quads, quads[:, ::-1])
    outlines: Points = (quads @ _square_templates()).reshape(-1, SAMPLES)
    return outlines


def _arc_moments(edges: Edges, middle: complex, unit: float) -> NDArray[np.float64]:
    """(n, 6, 6) sums of products of the conic's terms, for the most marked arcs that curve."""
    arcs = edges.arcs
    if not arcs:
        return np.empty((0, 6, 6))
    lengths = np.array([len(arc) for arc in arcs])
    picks = np.cumsum(lengths)[:, None] - 1 - (lengths[:, None] - 1) * np.linspace(0, 1, 24)
    points = np.concatenate(arcs)[np.rint(picks).astype(np.intp)].astype(np.complex128)
    chord = points[:, -1:] - points[:, :1]
    bulge = np.abs(_cross(chord, points - points[:, :1]).mean(axis=1))
    # Long straight edges, of tiles or a bench, would crowd out the pieces of a rim.
    curved = bulge > 0.6 * np.abs(chord[:, 0])
    rank = lengths * np.sqrt(edges.contrasts) * np.where(curved, 1, 0.1)
    chosen = np.argsort(-rank, kind="stable")[:_MOST_ARCS]
    scaled = (points[chosen] - middle) / unit
    x, y = scaled.real, scaled.imag
    terms = np.stack([x * x - y * y, 2 * x * y, x, y, np.ones_like(x), x * x + y * y], axis=1)
    moments: NDArray[np.float64] = terms @ terms.transpose(0, 2, 1) * lengths[chosen, None, None]
    return moments


def _lines(edges: Edges) -> tuple[Points, Points, NDArray[np.float32]]:
    """The middle, direction and length of the most marked lines, then the frame's sides."""
    pieces, contrasts = [np.empty((0, 2), np.complex64)], []
    for arc, contrast in zip(edges.arcs[:60], edges.contrasts[:60], strict=True):
        bends = cv2.approxPolyDP(arc.view(np.float32).reshape(-1, 2), 1.5, False)
        knots = bends.view(np.complex64).ravel()
        pieces.append(np.column_stack([knots[:-1], knots[1:]]))
        contrasts += [contrast] * (len(knots) - 1)
    start, stop = np.concatenate(pieces).T
    length = np.abs(stop - start)
    order = np.argsort(-length * contrasts, kind="stable")
    order = order[length[order] > 14][:80]
    start, stop, length = start[order], stop[order], length[order]
    middle, along = (start + stop) / 2, (stop - start) / length
    offset = np.abs(_cross(along[:, None], np.stack([start, stop])[:, None] - middle[:, None]))
    repeats = np.triu(offset.max(axis=0) < 2.5, 1).any(axis=0)
    keep = np.flatnonzero(~repeats)[:_MOST_LINES]
    frame = np.array([0, complex(edges.width - 1, edges.height - 1)], np.complex64).repeat(2)
    return (
        np.concatenate([middle[keep], frame]),
        np.concatenate([along[keep], np.array([1, 1j, 1, 1j], np.complex64)]),
        np.concatenate([length[keep], np.zeros(4, np.float32)]),
    )


@cache
def _square_templates() -> NDArray[np.float32]:
    """(radii, 4, SAMPLES): each point of a rounded square, as a blend of its sharp corners."""
    radius = np.array(_CORNER_RADII)[:, None]
    turn = np.exp(0.5j * np.pi * (np.arange(_CORNER_SAMPLES) + 0.5) / _CORNER_SAMPLES)
    corner = (1 - radius) * (1 + 1j) + radius * turn
    side = 1j + (1 - radius) * np.linspace(0.98, -0.98, SAMPLES // 4 - _CORNER_SAMPLES)
    square = np.hstack([np.hstack([corner, side]) * 1j**quarter for quarter in range(4)])
    sharp = (1 + 1j) * 1j ** np.arange(4)[:, None]
    blend = (1 + square.real[:, None] * sharp.real) * (1 + square.imag[:, None] * sharp.imag) / 4
    return np.asarray(blend, np.float32)


def _cross(
    one: NDArray[np.complexfloating], other: NDArray[np.complexfloating]
) -> NDArray[np.floating]:
    return np.asarray((np.conj(one) * other).imag)
