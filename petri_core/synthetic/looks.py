"""What each class of drawn plate looks like. Lengths are in dish radii, colours are RGB."""

from dataclasses import dataclass
from typing import Literal

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Agar:
    colour: Colour
    opacity: float  # below 1, the bench shows through


STRAW = Agar((200, 176, 118), 0.8)
PALE = Agar((176, 180, 150), 0.7)
AMBER = Agar((160, 108, 44), 0.85)
BLOOD = Agar((164, 26, 36), 0.98)
CHOCOLATE = Agar((104, 62, 44), 1.0)
ROSE = Agar((196, 104, 112), 0.85)
OLIVE = Agar((84, 98, 66), 0.85)
CLEAR = Agar((128, 134, 136), 0.5)


@dataclass(frozen=True, kw_only=True)
class Look:
    """A class's typical growth. Each plate strays from it in colour, size and number."""

    name: str
    colour: Colour
    radius: float  # of a typical colony
    count: tuple[int, int]  # fewest and most colonies
    agars: tuple[Agar, ...] = (STRAW, PALE, AMBER, BLOOD, CHOCOLATE, OLIVE, CLEAR)
    pattern: Literal["spread", "clustered", "central", "streaked", "swarming"] = "spread"
    roughness: float = 0.0  # how far the edge wanders, in colony radii
    fuzzy: bool = False
    centre: Colour | None = None
    halo: Colour | None = None


CREAM = (240, 230, 200)
WHITE = (242, 242, 238)
GOLD = (236, 190, 70)
PINK = (214, 70, 130)
LIGHT_AGARS = (STRAW, PALE, CLEAR)

# The first four differ in everything, so that a few plates teach them. Later ones come in
# neighbouring pairs whose plates overlap, as related species do.
LOOKS = (
    Look(name="cream-large", colour=CREAM, radius=0.07, count=(14, 40), agars=(BLOOD, CHOCOLATE)),
    Look(name="red-tiny", colour=(150, 30, 34), radius=0.016, count=(130, 300), agars=LIGHT_AGARS),
    Look(
        name="white-streaked",
        colour=WHITE,
        radius=0.02,
        count=(15, 45),
        agars=(OLIVE, AMBER, CLEAR),
        pattern="streaked",
    ),
    Look(
        name="tan-swarming",
        colour=(128, 90, 44),
        radius=0.06,
        count=(1, 1),
        agars=(STRAW, PALE),
        pattern="swarming",
    ),
    Look(
        name="green-fuzzy",
        colour=WHITE,
        radius=0.17,
        count=(2, 9),
        roughness=0.08,
        fuzzy=True,
        centre=(60, 104, 84),
    ),
    Look(
        name="grey-haloed",
        colour=(214, 212, 204),
        radius=0.026,
        count=(15, 70),
        agars=(BLOOD, CHOCOLATE, ROSE),
        halo=(222, 176, 96),
    ),
    Look(name="gold-medium", colour=GOLD, radius=0.036, count=(20, 110)),
    Look(name="cream-medium", colour=CREAM, radius=0.044, count=(18, 90)),
    Look(name="cream-lobed", colour=CREAM, radius=0.062, count=(10, 45), roughness=0.2),
    Look(name="pink-medium", colour=PINK, radius=0.034, count=(20, 110), agars=(ROSE, STRAW, PALE)),
    Look(name="gold-streaked", colour=GOLD, radius=0.022, count=(15, 45), pattern="streaked"),
    Look(
        name="black-centred",
        colour=(226, 206, 190),
        radius=0.036,
        count=(18, 90),
        agars=(ROSE, AMBER, OLIVE),
        centre=(26, 22, 24),
    ),
    Look(name="white-tiny", colour=WHITE, radius=0.017, count=(60, 260)),
    Look(name="white-clustered", colour=WHITE, radius=0.019, count=(60, 220), pattern="clustered"),
    Look(
        name="grey-fuzzy",
        colour=WHITE,
        radius=0.15,
        count=(2, 10),
        roughness=0.08,
        fuzzy=True,
        centre=(96, 100, 96),
    ),
    Look(
        name="pink-haloed",
        colour=PINK,
        radius=0.03,
        count=(15, 80),
        agars=(ROSE, STRAW, PALE),
        halo=(226, 130, 160),
    ),
)
