"""Growth with no colonies to count: lawns, streaks, swarms and carpets of pinpoints."""

import math

import cv2
import numpy as np

from petri_core.synthetic.brush import Floats, rotation
from petri_core.synthetic.spread.shapes import Growth
from petri_core.synthetic.spread.view import Field, View, blur, dot, ramp, stroke


def spread_lawn(view: View, discs: Floats, *, whole: bool) -> tuple[Growth, Field]:
    """The growth, and the share of each pixel that is past counting.

    It keeps clear of the `discs`. A `whole` one covers most of the agar.
    """
    size = max(2, view.radius * view.spread(0.005, 0.03))
    kinds = (_lawn, _carpet) if whole else (_lawn, _carpet, _streaks, _streaks, _swarm, _swarm)
    covered, texture = view.pick(kinds)(view, size)
    covered &= view.reach + view.noise(size * 5) * 0.008 < view.floor - view.spread(0.003, 0.06)
    for disc in discs:
        covered &= np.hypot(*view.offsets(disc)) > view.radius * view.between(0.06, 0.3)
    mask = covered.astype(np.uint8)
    inside = cv2.distanceTransform(mask, cv2.DIST_L2, 3).clip(0, 999)
    inside -= cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3).clip(0, 999)
    depth = np.minimum(blur(inside, 0.8) / size, ramp(0.55 + texture * 0.2))
    flat = np.zeros_like(depth)
    growth = Growth(depth, flat + size, texture * 2, flat, flat, size)
    return growth, ramp(blur(mask.astype(np.float32), size * 1.5) * 3 - 0.7)


def _lawn(view: View, size: float) -> tuple[Field, Field]:
    """Swabbed in a few directions, with bare scratches and pits between the strokes."""
    texture = view.noise(max(1.5, size * view.spread(0.3, 1))) * view.between(0.1, 0.7)
    for _ in range(view.some(1, 3)):
        grain = max(1.5, size * view.spread(0.3, 1.5))
        texture += view.noise(grain, view.spread(8, 60), view.angle()) * view.between(0.3, 0.8)
    bare = texture + view.noise(size * 20) * 0.6 < -view.between(1, 3)
    return ~bare, texture


def _carpet(view: View, size: float) -> tuple[Field, Field]:
    """Colonies so many that they have run together."""
    size = min(size, view.radius * 0.015 + 1)
    crowding = view.between(1.4, 3.2) * np.exp(view.noise(view.radius * 0.4) * 0.2)
    seeds = view.rng.random(crowding.shape) < crowding / (math.pi * size**2)
    away = cv2.distanceTransform((~seeds).astype(np.uint8), cv2.DIST_L2, 5) / size
    return away < 1, blur((0.5 - np.minimum(away, 1)) * view.between(1.5, 4), 0.7)


def _streaks(view: View, size: float) -> tuple[Field, Field]:
    stencil, angle = view.stencil(), 0.0
    for _ in range(view.some(1, 3)):
        angle, start = view.angle(), view.spot()
        length, pitch = view.radius * view.between(0.4, 1.2), size * view.spread(2, 9)
        beaded, along = view.chance(0.6), np.linspace(-0.5, 0.5, 40)
        for row in range(-view.some(1, 7), view.some(1, 7)):
            bow = along**2 * length * view.between(0.1, 0.3) + along * view.between(-2, 2) * pitch
            line = start + np.column_stack([along * length, row * pitch + bow]) @ rotation(-angle)
            stroke(stencil, line, size * view.between(1, 3))
            for point in view.rng.choice(line, 50 * beaded):
                dot(
                    stencil,
                    point + view.rng.normal(0, size * 0.6, 2),
                    size * view.between(0.6, 1.2),
                )
    texture = view.noise(max(1.5, size * 0.8), view.spread(1.1, 20), angle)
    return stencil > 127, texture * view.between(0.1, 0.8)


def _swarm(view: View, size: float) -> tuple[Field, Field]:
    """Terraces round the point of inoculation."""
    heart = view.centre + view.rng.normal(0, 0.15 * view.radius, 2)
    x, y = view.offsets(heart)
    away, waves = np.hypot(x, y), view.some(60, 500)
    at = (np.arctan2(y, x) / (2 * math.pi) + 0.5) * waves
    levels = view.rng.standard_normal((64, waves), np.float32)
    rays = cv2.remap(levels, at, away / (size * 6), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    away *= 1 + view.noise(view.radius * 0.3) * view.spread(0.01, 0.08)
    away += rays * view.radius * view.spread(0.002, 0.02)
    terrace = (away / (view.radius * view.spread(0.07, 0.3))) % 1
    texture = (terrace ** view.spread(0.5, 4) - 0.4) * view.pick((-3, 3)) + rays * view.between(
        0, 0.4
    )
    return away < view.radius * view.between(0.5, 1.1), blur(texture, view.spread(0.7, 4))
