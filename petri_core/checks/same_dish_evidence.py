"""Whether the marks that two photos share show one dish, or only one rig or one label."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from petri_core.checks.same_dish_compare import Marks, Overlay

_ALIKE = 0.6
_UNLIKE = 0.3
_STRIP = 44  # px; a line of writing or a printed stamp fits in a strip this wide
_SECOND_STRIP = 26  # px; one more line, elsewhere on the dish
_ACROSS = np.exp(1j * np.linspace(0, np.pi, 24, endpoint=False))
_FEWEST = 5
_STILL = np.radians(1)
_FEWEST_IF_STILL = 10
_FEWEST_BEYOND_TWO_STRIPS = 2
_LEAST_SHARE = 0.3
_LEAST_PRODUCT = 3.0  # of count and share: few marks convince only if little else differs

Places = NDArray[np.intp]


def strength(pair: Overlay, common: NDArray[np.bool_] | None = None) -> float:
    """The share of marks that are on both photos, or 0 if that does not show one dish.

    `common` picks out marks of the first photo that other plates bear too, which prove nothing.
    """
    # Dust, glare and the bench all line up between two photos when nothing has turned.
    still = abs(pair.turn) < _STILL
    if still and pair.bare:
        return 0.0
    first, second = pair.first, pair.second
    shared = first.likeness > _ALIKE
    counted = [np.ones(len(marks.places), bool) for marks in (first, second)]
    if common is not None:
        if (shared & common).sum() > 0.75 * shared.sum():
            return 0.0
        counted = [~common, ~_near(second.places, first.places[common])]
        shared &= ~common
    if shared.sum() < _FEWEST:
        return 0.0

    writing = _Strip.fullest(first.places[shared], _STRIP)
    left = first.places[shared & writing.misses(first.places)]
    if len(left) < (_FEWEST_IF_STILL if still else _FEWEST):
        return 0.0
    if _Strip.fullest(left, _SECOND_STRIP).misses(left).sum() < _FEWEST_BEYOND_TWO_STRIPS:
        return 0.0
    share = min(
        _share(marks, chosen & writing.misses(marks.places))
        for marks, chosen in zip((first, second), counted, strict=True)
    )
    return share if share >= _LEAST_SHARE and share * len(left) >= _LEAST_PRODUCT else 0.0


def common_marks(overlays: Sequence[Overlay]) -> NDArray[np.bool_] | None:
    """Marks of the overlays' one first photo that are on plates which plainly differ.

    One photo with more on it may be this dish on a later day. Two, each with growth that the other
    lacks, cannot both be, so what they share with this photo belongs to the rig or the label.
    """
    witnesses = [(pair, more) for pair in overlays if len(more := _extras(pair.second)) >= _FEWEST]
    shared = [
        (one.first.likeness > _ALIKE) | (other.first.likeness > _ALIKE)
        for (one, some), (other, more) in combinations(witnesses, 2)
        if max(_near(some, other.second.places).mean(), _near(more, one.second.places).mean()) < 0.5
    ]
    return np.any(shared, axis=0) if shared else None


def _extras(marks: Marks) -> Places:
    """Clear marks that the other photo lacks, if the two photos share anything."""
    shared = marks.likeness > _ALIKE
    if shared.sum() < _FEWEST:
        return marks.places[:0]
    clear = marks.weights > np.median(marks.weights[shared])
    extras: Places = marks.places[clear & (marks.likeness < _UNLIKE)]
    return extras


def _share(marks: Marks, chosen: NDArray[np.bool_]) -> float:
    weights = marks.weights * chosen
    return float(weights[marks.likeness > _ALIKE].sum() / (weights.sum() + 1e-12))


@dataclass(frozen=True)
class _Strip:
    across: complex
    start: float
    width: float

    @classmethod
    def fullest(cls, places: Places, width: float) -> "_Strip":
        offsets = ((places @ (1, 1j)) * _ACROSS[:, None]).real
        gaps = offsets[:, :, None] - offsets[:, None]
        held = ((gaps >= 0) & (gaps <= width)).sum(axis=1)
        turn, first = np.unravel_index(held.argmax(), held.shape)
        return cls(complex(_ACROSS[turn]), float(offsets[turn, first]), width)

    def misses(self, places: Places) -> NDArray[np.bool_]:
        offsets = ((places @ (1, 1j)) * self.across).real - self.start
        return np.asarray((offsets < -1e-6) | (offsets > self.width), bool)


def _near(places: Places, others: Places) -> NDArray[np.bool_]:
    return np.asarray((np.abs(places[:, None] - others).max(axis=2) <= 3).any(axis=1), bool)
