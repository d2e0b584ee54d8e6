"""From signatures alone: which photos may show a new photo's dish, and how they would line up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.checks.same_dish_detail import Floats
from petri_core.checks.same_dish_signature import LANDMARK_LENGTH, LANDMARKS, LAYOUT, LOOK, MARKS

_PAIRS = 1_000_000  # whose landmarks one call compares, at about 40 µs each
_BREADTH = (48, 192)  # the fewest and most for one new photo, whatever that comes to
_SPREAD = 64  # ranks sampled in the search for other plates from one rig
_BLOCK = 256  # new rows at a time; 51 MB of likenesses at 50,000 photos
_VOTERS = 24
_FEWEST_VOTES = 3
_FEWEST_LANDMARKS = 4
_ZOOM = 1.5


@dataclass(frozen=True, eq=False)
class Lead:
    row: int
    motion: NDArray[np.float64]
    """(2, 3), from a place in the new photo to that place in the photo of `row`."""
    landmarks: int
    """How many the motion brings together; one that is less alike counts for less."""

    @property
    def turn(self) -> float:
        return float(np.arctan2(self.motion[1, 0], self.motion[0, 0]))


class Shortlist:
    def __init__(self, signatures: NDArray[np.floating]) -> None:
        self._marks = signatures[:, MARKS]
        self._layout = signatures[:, LAYOUT].astype(np.float32)
        self._look = signatures[:, LOOK].astype(np.float32)
        self._half_square = (self._look**2).sum(axis=1) / 2

    def near(self, new: Sequence[int]) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Each new row, with the rows nearest to it in layout or in look."""
        third = int(np.clip(_PAIRS // len(new), *_BREADTH)) // 3
        for start in range(0, len(new), _BLOCK):
            rows = np.asarray(new[start : start + _BLOCK])
            for row, layout in zip(rows, self._layout[rows] @ self._layout.T, strict=True):
                look = self._likeness_of_look(row)
                near = np.union1d(_highest(layout, 2 * third + 1), _highest(look, third + 1))
                yield int(row), near[near != row]

    def spread(self, row: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Rows ever less like this one in look, to the very last, and their ranks."""
        order = np.argsort(-self._likeness_of_look(row))
        order = order[order != row]
        ranks = np.unique(np.geomspace(1, len(order), _SPREAD).round().astype(np.intp))
        return order[ranks - 1], ranks

    def leads(self, row: int, others: NDArray[np.intp]) -> list[Lead]:
        """Those of `others` whose landmarks a turn, zoom and shift lay on the row's; best first."""
        own = _landmarks(self._marks[row])[0]
        own = own[own[:, 3:].any(axis=1)]
        if len(own) < _FEWEST_LANDMARKS or not len(others):
            return []
        found = _line_up(own, _landmarks(self._marks[others]), others)
        return sorted(found, key=lambda lead: -lead.landmarks)

    def _likeness_of_look(self, row: int) -> Floats:
        """Falls as the distance grows."""
        return np.asarray(self._look @ self._look[row] - self._half_square, np.float32)


def _highest(values: Floats, count: int) -> NDArray[np.intp]:
    if len(values) <= count:
        return np.arange(len(values))
    # A cut-off taken from a sample spares a pass that would order every row.
    few = values[:: max(1, len(values) // (64 * count))]
    above = np.flatnonzero(values >= np.partition(few, -count)[-count])
    return above[np.argpartition(values[above], -count)[-count:]]


def _line_up(own: Floats, theirs: Floats, rows: NDArray[np.intp]) -> Iterator[Lead]:
    likeness = own[:, 3:] @ theirs[..., 3:].transpose(0, 2, 1)
    each = np.arange(len(rows))[:, None]
    best = likeness.argmax(axis=2)
    partners = theirs[each, best, :3]
    voters = np.argsort(-likeness[each, np.arange(len(own)), best], axis=1)[:, :_VOTERS]
    agree = _agreements(own[voters, :3], partners[each, voters])
    votes = agree.sum(axis=2)

    for index in np.flatnonzero(votes.max(axis=1) >= _FEWEST_VOTES):
        leader = votes[index].argmax()
        party = voters[index, np.append(np.flatnonzero(agree[index, leader]), leader)]
        motion, _ = cv2.estimateAffinePartial2D(
            own[party, :2], partners[index, party, :2], ransacReprojThreshold=5, maxIters=20
        )
        if motion is None or not 1 / _ZOOM < np.hypot(*motion[0, :2]) < _ZOOM:
            continue
        moved = own[:, :2] @ motion[:, :2].T + motion[:, 2]
        gaps = np.abs(_complex(moved)[:, None] - _complex(theirs[index]))
        here, there = np.nonzero((gaps < 5) & (likeness[index] > 0.6))
        turn = np.arctan2(motion[1, 0], motion[0, 0])
        upright = np.cos(theirs[index, there, 2] - own[here, 2] - turn) > 0.8
        together = int((likeness[index, here, there][upright] ** 2).sum().round())
        if together >= _FEWEST_LANDMARKS:
            here, there = here[upright], there[upright]
            closer, _ = cv2.estimateAffinePartial2D(
                own[here, :2], theirs[index, there, :2], ransacReprojThreshold=5, maxIters=20
            )
            motion = motion if closer is None else closer
            yield Lead(int(rows[index]), np.asarray(motion, np.float64), together)


def _agreements(here: Floats, there: Floats) -> NDArray[np.bool_]:
    """(photos, N, N): whether the line between two landmarks turns as both their headings do."""
    start, end = _complex(here), _complex(there)
    before, after = start[:, :, None] - start[:, None], end[:, :, None] - end[:, None]
    turns = np.exp(1j * (there[..., 2] - here[..., 2]))
    # Near 1 where they agree, once divided by the squared length of the line before.
    change = after * before.conj() * turns.conj()[:, :, None]
    length = before.real**2 + before.imag**2
    fits = (np.abs(change.imag) < 0.35 * change.real) & (change.real < _ZOOM * length)
    fits &= change.real > length / _ZOOM
    both: NDArray[np.bool_] = fits & fits.transpose(0, 2, 1)
    return both


def _landmarks(stored: NDArray[np.floating]) -> Floats:
    return stored.astype(np.float32).reshape(-1, LANDMARKS, LANDMARK_LENGTH)


def _complex(points: NDArray[np.floating]) -> NDArray[np.complex64]:
    return np.asarray(points[..., 0] + 1j * points[..., 1], np.complex64)
