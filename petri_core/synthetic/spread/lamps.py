"""The lamps, as a glossy surface mirrors them."""

import math

import cv2
import numpy as np

from petri_core.synthetic.spread.view import Field, View, dot, share, stroke

_SIDE = 96  # of the sky, a picture of the lamps by the slope that mirrors them


def draw_sky(view: View) -> Field:
    sky, middle = np.zeros((_SIDE, _SIDE), np.uint8), _SIDE / 2
    kind, away = view.rng.integers(5), view.between(0.15, 0.75) * middle

    def at(angles: Field) -> Field:
        return np.asarray(middle + away * np.column_stack([np.cos(angles), np.sin(angles)]))

    if kind <= 1:  # bulbs or a flash
        for point in at(view.light + np.append(0, view.rng.uniform(0, 7, view.pick((0, 0, 1, 3))))):
            dot(sky, point, view.spread(3, 11))
    elif kind == 2:  # a ring light
        stroke(sky, at(np.linspace(0, 2 * math.pi, 32)), view.spread(2, 8))
    else:  # tubes, or a row of diodes
        span = view.between(0.3, 1.1)
        for side in range(view.pick((1, 1, 2))):
            points = at(view.light + side * math.pi + np.linspace(-span, span, 7))
            if view.chance(0.7):
                stroke(sky, points, view.spread(3, 14))
            else:
                for point in points:
                    dot(sky, point, view.between(2, 4))
    return share(sky, view.spread(1, 5))


def slopes(height: Field) -> tuple[Field, Field]:
    dx = cv2.Sobel(height, cv2.CV_32F, 1, 0, scale=1 / 8)
    return dx, cv2.Sobel(height, cv2.CV_32F, 0, 1, scale=1 / 8)


def highlights(sky: Field, dx: Field, dy: Field) -> Field:
    scale = _SIDE / 2 / np.sqrt(1 + dx * dx + dy * dy)
    seen = cv2.remap(sky, _SIDE / 2 - dx * scale, _SIDE / 2 - dy * scale, cv2.INTER_LINEAR)
    return np.asarray(np.maximum(seen - sky[_SIDE // 2, _SIDE // 2], 0))


def facing(view: View, dx: Field, dy: Field) -> Field:
    """From 1 on a wall that faces the light to -1 on one that faces away."""
    towards = -dx * math.cos(view.light) - dy * math.sin(view.light)
    return np.asarray(towards / np.sqrt(1 + dx * dx + dy * dy))
