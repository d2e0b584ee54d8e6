"""Plates whose class shows in one known place, against which a heat map can be judged."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from petri_core.synthetic.brush import Floats, Pixels, ring, rotation
from petri_core.synthetic.looks import CREAM, LOOKS, Colour
from petri_core.synthetic.plates import DrawnPlate, draw_look

PATCHES = ("ringed", "striped", "speckled")
COLOURS: tuple[Colour, ...] = ((200, 25, 30), (20, 130, 50), (35, 60, 200))
# As striking as the patch, so that a map which only finds what stands out does not pass.
DECOYS: tuple[Colour, ...] = ((245, 245, 240), (22, 22, 26), (240, 215, 50), (205, 90, 220))
PATCH_RADIUS = 0.18  # of the dish's
WORDS = ("OXO", "III", "WMW")

_WIDTH, _HEIGHT = 480, 360
_BACKGROUNDS = tuple(look for look in LOOKS if look.name.startswith(("white-", "cream-medium")))


@dataclass(frozen=True)
class PatchedPlate:
    rgb: Pixels
    label: str
    patch: Floats
    """x, y and radius, in pixels."""


def draw_patched(seed: int, kind: int, width: int = _WIDTH, height: int = _HEIGHT) -> PatchedPlate:
    """The pattern and colour of one patch are the class. Three plain decoys lie around it."""
    rng = np.random.default_rng([seed, kind])
    plate = _background(rng, width, height)
    centre, radii = _extent(plate)
    spots = ring(4) @ rotation(rng.uniform(0, 2 * np.pi)) * rng.uniform(0.3, 0.6, (4, 1))
    patch, *decoys = centre + spots * radii
    radius = PATCH_RADIUS * radii.mean()
    for spot, colour in zip(decoys, rng.permutation(DECOYS), strict=False):
        plate.rgb[np.abs(_places(plate, spot, radius, rng)) < 1] = colour
    place = _places(plate, patch, radius, rng)
    waves = (
        np.cos(15 * np.abs(place)),
        np.cos(13 * place.real),
        np.cos(11 * place.real) + np.cos(11 * place.imag) - 0.3,
    )[kind]
    inside = np.abs(place) < 1
    plate.rgb[inside] = np.where(waves[inside, None] > 0, COLOURS[kind], CREAM)
    return PatchedPlate(plate.rgb, PATCHES[kind], np.append(patch, radius))


def draw_inscribed(seed: int, kind: int, width: int = _WIDTH, height: int = _HEIGHT) -> DrawnPlate:
    """The class is a word in marker along the rim. The growth says nothing of it."""
    rng = np.random.default_rng([seed, kind])
    plate = _background(rng, width, height)
    centre, radii = _extent(plate)
    strip = np.zeros((64, 200), np.uint8)
    cv2.putText(strip, WORDS[kind], (8, 50), cv2.FONT_HERSHEY_SIMPLEX, 1.8, 255, 6, cv2.LINE_AA)
    x, y, across, down = cv2.boundingRect(strip)
    place = _places(plate, centre, radii, rng)
    # The word follows the wall for one radian, from 0.78 of the radius to 0.96.
    along, inward = np.angle(place), (0.96 - np.abs(place)) / 0.18
    source = np.dstack([x + along * across, y + inward * down]).astype(np.float32)
    cover = cv2.remap(strip, source[..., 0], source[..., 1], cv2.INTER_LINEAR)[..., None] / 255
    rgb = (plate.rgb * (1 - cover) + cover * COLOURS[kind]).astype(np.uint8)
    return DrawnPlate(rgb, WORDS[kind], plate.outline, plate.colonies)


def _background(rng: Generator, width: int, height: int) -> DrawnPlate:
    look = _BACKGROUNDS[rng.integers(len(_BACKGROUNDS))]
    return draw_look(int(rng.integers(2**62)), look, width, height)


def _extent(plate: DrawnPlate) -> tuple[Floats, Floats]:
    """The centre of the dish's box, and half its width and height."""
    low, high = plate.outline.min(axis=0), plate.outline.max(axis=0)
    return (low + high).astype(np.float64) / 2, (high - low).astype(np.float64) / 2


def _places(
    plate: DrawnPlate, centre: Floats, radii: ArrayLike, rng: Generator
) -> NDArray[np.complex128]:
    """Each pixel's position about `centre` in units of `radii`, turned by a random angle."""
    rows, columns = np.indices(plate.rgb.shape[:2])
    x, y = np.moveaxis((np.dstack([columns, rows]) - centre) / np.asarray(radii), 2, 0)
    return np.asarray((x + 1j * y) * np.exp(2j * np.pi * rng.random()))
