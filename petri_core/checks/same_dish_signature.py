"""The numbers stored for each photo, from which likely matches are found with no image."""

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.checks.same_dish_detail import SIZE, Floats, Surface, blur, peaks, sample

_LAYOUT_RADII = np.linspace(14, 84, 10)
_LAYOUT_WAVES = 12
_TURN = np.exp(2j * np.pi * np.arange(64) / 64)
# Round a landmark: the radius of each ring in px, and how many waves round it are kept.
_RINGS = ((5, 1), (10, 2), (16, 3), (23, 4))

LANDMARKS = 56
LANDMARK_LENGTH = 3 + sum(1 + 2 * waves for _, waves in _RINGS)  # x, y, heading, surroundings
LAYOUT = slice(0, (3 * len(_LAYOUT_RADII) - 4) * _LAYOUT_WAVES)
LOOK = slice(LAYOUT.stop, LAYOUT.stop + 12)
MARKS = slice(LOOK.stop, LOOK.stop + LANDMARKS * LANDMARK_LENGTH)
LENGTH = MARKS.stop


def signature(image: NDArray[np.uint8]) -> NDArray[np.float16]:
    """`LENGTH` numbers for a `natural` prepared dish of 224 px."""
    surface = Surface.of(image)
    if not surface.inside.any():
        return np.zeros(LENGTH, np.float16)
    levels = [surface.smooth(sigma) for sigma in (1.2, 2.4, 4.8, 9.6)]
    bands = [(levels[step] - levels[step + 1]) * surface.inside for step in range(3)]
    detail = bands[0] + bands[1] + bands[2]
    # Marker and glare are far stronger than growth, and must not drown it.
    detail = np.tanh(detail / (2 * detail[surface.inside > 0].std() + np.float32(0.004)))
    parts = _layout(detail), _look(image, surface, bands), _landmarks(detail).ravel()
    return np.concatenate(parts).astype(np.float16)


def _layout(detail: Floats) -> Floats:
    """Where things lie on the dish, in a form that turning it does not change.

    A turn shifts the phase of a wave by the same amount on every ring, so what is kept is each
    wave's strength, and its phase against the next ring but one.
    """
    places = (SIZE - 1) / 2 * (1 + 1j) + _LAYOUT_RADII[:, None] * _TURN
    busy = blur(np.abs(detail - blur(detail, 4)), 4)  # the same for a light or a dark colony
    waves = np.fft.rfft(sample(busy, places))[:, 1 : _LAYOUT_WAVES + 1]
    waves *= np.sqrt(_LAYOUT_RADII)[:, None]
    waves /= (np.abs(waves) ** 2).mean(axis=0) ** 0.35 + 1e-9  # or the broadest waves decide alone
    strength = np.abs(waves)
    usual = strength.mean(axis=0) * strength.mean(axis=1, keepdims=True) / (strength.mean() + 1e-9)
    links = waves[2:] * waves[:-2].conj()
    links /= np.sqrt(np.abs(links)) + 1e-9
    links -= links.real.mean(axis=0)
    return _unit(np.concatenate([1.5 * (strength - usual), links.real, links.imag], axis=None))


def _look(image: NDArray[np.uint8], surface: Surface, bands: list[Floats]) -> Floats:
    """Colour and grain, which still find a match when only part of the dish is shown."""
    on_agar = surface.inside[::3, ::3] > 0
    colours = np.log(image[::3, ::3][on_agar] + np.float32(24))
    tint = 3 * np.diff(colours.mean(axis=0))
    grain = np.array([np.percentile(band[::3, ::3][on_agar], (3, 30, 97)) for band in bands])
    contrast = 0.5 * np.log(np.abs(grain) + 0.002).ravel()
    return np.concatenate([[colours.mean()], tint, contrast], dtype=np.float32)


def _landmarks(detail: Floats) -> Floats:
    """The clearest spots, each with its surroundings as seen along its own heading."""
    spots = np.maximum(_spottiness(blur(detail, 1.2)), 3 * _spottiness(blur(detail, 3)))
    places = peaks(spots * (detail != 0), 1e-4, 4, LANDMARKS)
    marks = np.zeros((LANDMARKS, LANDMARK_LENGTH), np.float32)
    if not len(places):
        return marks
    centres = (places @ (1, 1j))[:, None]
    rings = [
        np.fft.rfft(sample(blur(detail, 1 + radius / 7), centres + radius * _TURN[::2]))
        * radius**0.75
        for radius, _ in _RINGS
    ]
    heading = -np.angle(np.sum(rings, axis=0)[:, 1])
    around = []
    for ring, (_, waves) in zip(rings, _RINGS, strict=True):
        upright = ring[:, 1 : waves + 1] * np.exp(1j * heading[:, None] * np.arange(1, waves + 1))
        around += [0.5 * ring[:, :1].real, upright.real, upright.imag]
    marks[: len(places)] = np.column_stack([places, heading, _unit(np.hstack(around))])
    return marks


def _spottiness(values: Floats) -> Floats:
    """From the Hessian: high on a spot, and nil along a line or an edge, even a bent one."""
    xx, yy, xy = (cv2.Sobel(values, cv2.CV_32F, *order) for order in ((2, 0), (0, 2), (1, 1)))
    return np.asarray(np.sqrt(np.maximum(xx * yy - xy * xy - 0.08 * (xx + yy) ** 2, 0)), np.float32)


def _unit(vectors: NDArray[np.floating]) -> Floats:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / (length + 1e-9), np.float32)
