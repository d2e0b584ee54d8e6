"""Pulls rough outlines onto the edges, and measures how well the edges bear each one out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.geometric_edges import Edges, Points
from petri_core.prepare.geometric_guesses import CORNERS, SAMPLES, SIDES


@dataclass(frozen=True)
class Fit:
    """An outline and the evidence for it. Lengths are in pixels; shares run from 0 to 1."""

    points: Points
    on_edge: NDArray[np.bool_]
    in_frame: NDArray[np.bool_]
    square: bool
    centre: complex
    radius: float
    roundness: float
    """The shortest width over the longest."""
    frame_share: float
    """The share of the frame that lies inside."""
    off_centre: float
    """0 with its centre in the middle of the frame, 1 with it on the frame's edge."""
    visible: float
    """The share of the outline that is in the frame."""
    support: float
    """The share of the visible outline that lies on an edge."""
    corners: int
    """How many of a square's corners are seen to be rounded."""
    runs_on: float
    """The share of a square's sides that carry on past its corners, as the joints of tiles do."""
    clutter: float
    """The support that the outline would get by chance, a little further in or out."""
    wall: float
    """The share of the visible outline with two edges close together, as a dish's wall has."""
    gap: float
    """The longest stretch of the whole outline with no edge, in the frame or out of it."""

    def boundary(self) -> Points:
        """The points, with a square's corners filled out where the frame cuts a side off."""
        if not self.square:
            return self.points
        cut_off = self.in_frame[SIDES].mean(axis=1) < 0.5
        before, after = np.roll(self.points[SIDES[:, -2:]], 1, axis=0), self.points[SIDES[:, 0]]
        along = before[:, 1] - before[:, 0]
        along /= np.abs(along)
        sharp = before[:, 1] + along * ((after - before[:, 1]) * np.conj(along)).real
        return np.concatenate([self.points, sharp[cut_off | np.roll(cut_off, 1)]])


def best_fits(edges: Edges, guesses: Points, *, square: bool, most: int) -> list[Fit]:
    """Fit the `most` promising of the guesses, passing over near copies."""
    if not len(guesses):
        return []
    outlines = _shortlist(edges, guesses, square, most)
    for reach in (4, 3, 2, 2):
        outlines = _pull(edges, outlines, reach, square)
    return _measure(edges, outlines, square)


def _normals(outlines: Points) -> Points:
    """Unit vectors that point outwards."""
    tangents = np.roll(outlines, -1, axis=1) - np.roll(outlines, 1, axis=1)
    normals: Points = tangents * (-1j / (np.abs(tangents) + 1e-6))
    return normals


def _shortlist(edges: Edges, guesses: Points, square: bool, most: int) -> Points:
    sparse = guesses[:, ::2]
    hits = edges.facing(sparse, _normals(sparse))
    centres = sparse.mean(axis=1)
    spokes = sparse - centres[:, None]
    radii = np.abs(spokes).mean(axis=1)
    skews = (spokes * spokes).mean(axis=1) / radii
    seen = np.maximum(edges.in_frame(sparse).sum(axis=1), SAMPLES // (3 if square else 5))
    promise = hits.sum(axis=1) / seen * radii**0.45
    if square:  # any grain or grid has four lines, but not their rounded corners
        promise *= 0.4 + hits[:, CORNERS[:, 1::2].ravel() // 2].mean(axis=1)
    chosen: list[int] = []
    while len(chosen) < most and promise.max() >= 0:
        best = int(promise.argmax())
        chosen.append(best)
        apart = (
            abs(centres - centres[best]) + abs(radii - radii[best]) + abs(skews - skews[best]) / 2
        )
        promise[apart < 2 + 0.02 * radii[best]] = -1
        # The rings of one swarm, or the walls of one dish, must not take every place.
        promise[(apart < 0.15 * radii[best]) & (promise > 0)] *= 0.8
    return guesses[chosen]


def _pull(edges: Edges, outlines: Points, reach: int, square: bool) -> Points:
    """One least-squares step towards the nearest edges, by a change of viewpoint."""
    normals = _normals(outlines)
    steps = np.array(sorted(range(-reach, reach + 1), key=lambda step: abs(step - 0.1)), np.float32)
    probes = outlines[..., None] + normals[..., None] * steps
    hits = edges.facing(probes, normals[..., None], exact=True)
    nearest = outlines + normals * steps[hits.argmax(axis=2)]
    pixel = np.floor(nearest.real + 0.5) + 1j * np.floor(nearest.imag + 0.5)
    distance = ((pixel - outlines) * np.conj(normals)).real
    weight = hits.any(axis=2) / (1 + (2 * distance / reach) ** 2)

    centres = outlines.mean(axis=1, keepdims=True)
    radii = np.abs(outlines - centres).mean(axis=1, keepdims=True)
    spokes = (outlines - centres) / radii
    moves = [np.ones_like(spokes), np.full_like(spokes, 1j), spokes]
    moves += [np.conj(spokes), 1j * np.conj(spokes)]
    if square:  # turning and foreshortening leave an ellipse an ellipse
        moves += [1j * spokes, spokes * spokes.real, spokes * spokes.imag]
        rounding = np.zeros(SAMPLES, np.float32)
        rounding[CORNERS] = 0.7, 1, 1, 0.7
        moves.append(normals * rounding)
    basis = np.stack(moves, axis=1)
    effect = (basis * np.conj(normals)[:, None]).real
    weighted = effect * weight[:, None]
    system = weighted @ effect.transpose(0, 2, 1) + 0.2 * np.eye(len(moves))
    amounts = np.linalg.solve(system, weighted @ distance[..., None]).astype(np.float32)
    pulled: Points = outlines + (amounts * basis).sum(axis=1)
    return pulled


def _measure(edges: Edges, outlines: Points, square: bool) -> list[Fit]:
    normals = _normals(outlines)
    centres = outlines.mean(axis=1)
    spokes = outlines - centres[:, None]
    radii = np.abs(spokes).mean(axis=1)
    skews = np.minimum(np.abs((spokes**2).sum(axis=1)) / (np.abs(spokes) ** 2).sum(axis=1), 1)
    x, y = np.clip(outlines.real, 0, edges.width), np.clip(outlines.imag, 0, edges.height)
    areas = np.abs((x * np.roll(y, 1, axis=1) - y * np.roll(x, 1, axis=1)).sum(axis=1)) / 2
    off_centre = (
        np.abs([centres.real / edges.width - 0.5, centres.imag / edges.height - 0.5]).max(axis=0)
        * 2
    )
    seen = edges.in_frame(outlines)
    hits = edges.facing(outlines, normals) & seen

    def across(steps: NDArray[np.floating], exact: bool) -> NDArray[np.bool_]:
        probes = outlines[..., None] + normals[..., None] * steps.astype(np.float32)
        return edges.facing(probes, normals[..., None], exact=exact)

    beside = across(radii[:, None, None] * np.array([-0.3, -0.22, 0.22, 0.3]), False)
    section = across(np.arange(-7.0, 8.0), True)
    crossings = (section[..., 1:] & ~section[..., :-1]).sum(axis=2) + section[..., 0]
    support, wall = _share(hits, seen), _share(crossings >= 2, seen)
    clutter = _share(beside.mean(axis=2), seen)
    corners = (hits[:, CORNERS].mean(axis=2) > 0.7).sum(axis=1)
    ends, far_ends = outlines[:, SIDES[:, [0, -1]]], outlines[:, SIDES[:, [-1, 0]]]
    past = ends + (ends - far_ends) * 0.3
    runs_on = edges.facing(past, (ends - far_ends) * 1j).mean(axis=(1, 2))
    return [
        Fit(
            points=outlines[index],
            on_edge=hits[index],
            in_frame=seen[index],
            square=square,
            centre=complex(centres[index]),
            radius=float(radii[index]),
            roundness=float(np.sqrt((1 - skews[index]) / (1 + skews[index]))),
            frame_share=float(areas[index]) / (edges.width * edges.height),
            off_centre=float(off_centre[index]),
            visible=float(seen[index].mean()),
            support=support[index],
            corners=int(corners[index]),
            runs_on=float(runs_on[index]),
            clutter=clutter[index],
            wall=wall[index],
            gap=_longest_gap(hits[index]),
        )
        for index in range(len(outlines))
    ]


def _share(values: NDArray[np.bool_ | np.floating], among: NDArray[np.bool_]) -> list[float]:
    shares: list[float] = ((values * among).sum(axis=1) / np.maximum(among.sum(axis=1), 1)).tolist()
    return shares


def _longest_gap(hits: NDArray[np.bool_]) -> float:
    at = np.flatnonzero(hits)
    return float(np.diff(at, append=at[0] + SAMPLES).max() - 1) / SAMPLES if len(at) else 1.0
