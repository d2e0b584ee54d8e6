"""How a species looks: its colour, relief, gloss, shadow and what it does to the agar."""

import cv2
import numpy as np

from petri_core.synthetic.spread import lamps
from petri_core.synthetic.spread.shapes import Growth
from petri_core.synthetic.spread.view import Field, View, blur, coloured, paint, ramp, shade, shift

_CREAMS = ((245, 242, 232), (235, 224, 190), (200, 196, 186), (226, 206, 140), (214, 190, 180))
_PIGMENTS = (
    (230, 190, 50),
    (232, 130, 40),
    (190, 50, 50),
    (220, 100, 140),
    (110, 20, 60),
    (30, 110, 140),
    (50, 60, 150),
    (24, 22, 22),
    (40, 36, 44),
    (16, 100, 104),
    (110, 80, 50),
    (110, 130, 90),
)
_LUMA = (0.3, 0.59, 0.11)  # JPEG keeps little else of a small colony
_DEPTHS = np.linspace(0, 1, 64, dtype=np.float32)


def paint_growth(
    view: View, picture: Field, agar: Field, sky: Field, growth: Growth, *, lawn: bool = False
) -> None:
    depth, usual = ramp(growth.depth), growth.usual
    soft = view.spread(0.1, 0.6) if view.chance(0.22) else view.spread(0.01, 0.1)
    edge = np.maximum(growth.radius * soft, 1)
    cover = ramp(growth.depth * growth.radius / edge + 0.5)
    cover *= 1 - growth.seam**2 * (view.between(0, 0.6) if view.chance(0.5) else 0)
    change = _contrast(view, agar, min(usual, 3.5) if lawn else usual)
    strength = float(np.abs(change).max())

    if view.chance(0.45 if agar[0] > 2 * agar[1] else 0.15):
        _halo(view, picture, agar, cover, usual, strength)
    if view.chance(0.35):  # a shadow, or a second image in the dish's floor
        cast = shift(cover, usual * view.spread(0.1, 1.2), view.light + np.pi)
        dark = -view.between(0.1, 0.8) if view.chance(0.8) else view.between(0.05, 0.3)
        shade(picture, blur(cast, usual * view.spread(0.08, 0.5)) * dark * min(strength, 0.5))

    flatness = view.spread(1, 6) if view.chance(0.5) else 1
    dome = 1 - (1 - depth) ** (2 * flatness)
    height = dome ** view.between(0.5, 1) * growth.radius * view.spread(0.12, 0.8) / flatness**0.5
    grain = max(1.2, usual * view.spread(0.04, 0.25))
    rough = view.noise(grain) * cover * (view.chance(0.35) * view.spread(0.03, 0.25))
    dx, dy = lamps.slopes(blur(height + rough * grain, 0.6))
    if view.chance(0.5):  # the colony is a lens on what lies under it
        bend = usual * view.between(-0.3, 0.5)
        x, y = view.x - 0.5 + dx * bend, view.y - 0.5 + dy * bend
        picture[:] = cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    hides = min(1, view.between(0, 0.8) + strength * 2)
    thickness = _across(_thickness(view), depth) * cover
    under = blur(picture, view.spread(4, 30)) if strength < 0.12 else coloured(cover * 0 + 1, agar)
    paint(picture, ramp(thickness * hides), under)

    thickness *= np.clip(1 + growth.vigour * view.spread(0.02, 0.25), 0.5, 1.5) + rough * 0.5
    thickness *= np.minimum(growth.radius / usual, 1.2) ** view.between(0, 0.5)
    picture += coloured(thickness, change)
    _second_colour(view, picture, growth, cover, agar + change, strength)
    if view.chance(0.6):
        relief = view.between(-0.4, 1) * min(0.6, 0.05 + strength * 1.5)
        shade(picture, lamps.facing(view, dx, dy) * relief)
    if view.chance(0.35):  # steep sides turn dark, or catch a low light
        steep = 1 - 1 / np.sqrt(1 + dx * dx + dy * dy)
        shade(picture, steep * view.between(-1, 0.6) * min(0.9, 0.1 + strength * 2))
    if view.chance(0.5):
        shine = blur(lamps.highlights(sky, dx, dy), 0.5) * view.spread(0.15, 2.5)
        paint(picture, ramp(shine), 1.0)


def _contrast(view: View, agar: Field, radius: float) -> Field:
    """The colony's colour less the agar's. Only a large colony may be very faint."""
    kind = view.rng.random()
    if kind < (0.6 if agar.mean() < 0.5 else 0.22):
        colour = view.colour(_CREAMS, 0.03) * view.between(0.75, 1.05)
    elif kind < 0.68 and agar.mean() > 0.3:  # lit from behind
        brown = np.array([view.between(0.3, 1), 1, view.spread(1, 4)])
        colour = agar * np.exp(-brown * view.spread(0.1, 1.5))
    else:
        colour = view.colour(_PIGMENTS, 0.06)
    change = colour - agar
    most, least = (
        float(0.4 * np.abs(change).max() + 0.6 * abs(change @ _LUMA)) + 1e-6,
        0.25 if view.plain else 0.02 + 0.1 / radius + 0.55 / radius**2,
    )
    wanted = view.spread(least, max(least, most)) if view.chance(0.45) else max(least, most)
    return np.asarray(change * wanted / most, np.float32)


def _thickness(view: View) -> Field:
    """From the edge to the centre."""
    profile = (1 - (1 - _DEPTHS) ** view.between(1, 3) + 0.02) ** view.spread(0.05, 1.1)
    if view.chance(0.25):  # a button or a crater
        profile *= 1 + view.between(-0.5, 0.7) * _bump(1, view.spread(0.1, 0.5))
    if view.chance(0.25):  # a raised margin
        profile += view.between(0.1, 0.9) * _bump(view.between(0.03, 0.3), view.spread(0.06, 0.2))
    if view.chance(0.12):  # rings of growth
        profile *= 1 + view.between(0.04, 0.25) * np.sin(_DEPTHS * view.between(8, 25))
    if view.chance(0.12):  # a clear fringe, which bends light the other way
        profile -= view.between(0.5, 1.3) * _bump(0, view.spread(0.08, 0.22))
    return np.asarray(profile / profile.max())


def _second_colour(
    view: View, picture: Field, growth: Growth, cover: Field, first: Field, strength: float
) -> None:
    if view.chance(0.66):
        return
    colour = (
        view.colour(_PIGMENTS + _CREAMS) if view.chance(0.6) else first * view.between(0.5, 1.3)
    )
    kind = view.pick((0, 0, 1, 2, 2, 2))
    if kind == 0:  # sectors, or furrows
        where = blur(ramp(growth.pattern), 0.6)
    elif kind == 1:  # some colonies only
        where = blur((growth.vigour > 0.3).astype(np.float32), 0.7)
    else:  # the centre
        where = ramp((growth.depth - view.between(0.1, 0.7)) * view.spread(1.5, 10))
    paint(picture, where * cover * min(1, strength * view.between(0.7, 4)), colour)


def _halo(
    view: View, picture: Field, agar: Field, cover: Field, radius: float, strength: float
) -> None:
    """Haemolysis, or a pigment or an acid that spreads through the agar."""
    zone = blur(cover, radius * view.spread(0.3, 1.4))
    zone = ramp(zone * view.spread(1.5, 12) - view.between(0, 0.3))
    cleared = view.colour(((220, 170, 100), (230, 130, 80), (70, 50, 24), (40, 16, 14)))
    colour = cleared if view.chance(0.6) else agar * view.rng.uniform(0.5, 1.4, 3)
    amount = view.between(0.1, 0.8) if view.chance(0.25) else strength * view.spread(0.5, 3)
    paint(picture, zone * min(0.9, amount), colour)


def _bump(at: float, width: float) -> Field:
    return np.asarray(np.exp(-(((_DEPTHS - at) / width) ** 2)))


def _across(profile: Field, depth: Field) -> Field:
    at = depth * (len(profile) - 1)
    return cv2.remap(profile[None].astype(np.float32), at, at * 0, cv2.INTER_LINEAR)
