"""Finds photos that show one dish, from the pictures alone."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from petri_core.checks.same_dish_compare import Overlay, Sight, overlay
from petri_core.checks.same_dish_detail import SIZE
from petri_core.checks.same_dish_evidence import common_marks, strength
from petri_core.checks.same_dish_shortlist import Lead, Shortlist
from petri_core.checks.same_dish_signature import LENGTH, signature

__all__ = ["LENGTH", "SIZE", "VERSION", "find_matches", "signature"]

VERSION = "same-dish-1"
"""Signatures of two versions must not be compared."""

_FIRM_LEAD = 7  # landmarks; weaker leads are followed only for a photo that has a match already
_PATIENCE = 2  # close looks that may fail, and as many again for each of the first matches
_MOST_LOOKS = 12
_LINKS = 2  # so that a group survives the undoing of one join
_UNTURNED = np.radians(5)
_WITNESSES = 3  # of each of three kinds
_CROWD = 200  # a pattern on more photos than this is the rig's
_SIGHTS_KEPT = 512  # 0.3 MB each


def find_matches(
    signatures: NDArray[np.floating],
    new: Sequence[int],
    images: Callable[[Sequence[int]], NDArray[np.uint8]],
) -> list[tuple[int, int, float]]:
    """Pairs of a new row and another row that show one dish, each with a strength up to 1.

    Chain the pairs: a dish's photos are linked by a few, and each pair is given once.
    `images` fetches prepared dishes by row, and is asked only for those that need a close look.
    """
    if not len(new):
        return []
    if signatures.ndim != 2 or signatures.shape[1] != LENGTH:
        raise ValueError(f"Signatures of {VERSION} are {LENGTH} long; got {signatures.shape}.")
    search = _Search(signatures, images)
    return [match for row, near in search.shortlist.near(new) for match in search.match(row, near)]


class _Search:
    def __init__(
        self, signatures: NDArray[np.floating], images: Callable[[Sequence[int]], NDArray[np.uint8]]
    ) -> None:
        self.shortlist = Shortlist(signatures)
        self._sight = lru_cache(_SIGHTS_KEPT)(lambda row: Sight.of(images([row])[0]))
        self._groups = DisjointSet(range(len(signatures)))
        self._joined: set[tuple[int, int]] = set()

    def match(self, row: int, near: NDArray[np.intp]) -> list[tuple[int, int, float]]:
        looks = self._follow(row, self.shortlist.leads(row, near))
        passed = {lead: pair for lead, pair in looks.items() if strength(pair)}
        if not passed:
            return []
        crowd = False
        # A rig's pattern does not turn with the dish, so it can explain only an unturned match.
        if any(abs(lead.turn) < _UNTURNED for lead in passed):
            far, crowd = self._call_witnesses(row, looks)
            looks |= far
        common = common_marks(list(looks.values()))
        matches = []
        for lead, pair in passed.items():
            if not (crowd and abs(lead.turn) < _UNTURNED) and (share := strength(pair, common)):
                self._groups.merge(row, lead.row)
                self._joined.add((row, lead.row))
                matches.append((row, lead.row, share))
        return matches

    def _follow(self, row: int, leads: list[Lead]) -> dict[Lead, Overlay]:
        """Look closely at the best leads, for as long as that pays."""
        looks: dict[Lead, Overlay] = {}
        reached = {self._groups[row]}
        links, failures = min(self._groups.subset_size(row) - 1, 1), 0
        for lead in leads:
            if len(looks) == _MOST_LOOKS or failures >= _PATIENCE * (1 + links):
                break
            if lead.landmarks < _FIRM_LEAD and not links:
                break
            group = self._groups[lead.row]
            if (lead.row, row) in self._joined or (links >= _LINKS and group in reached):
                continue
            looks[lead] = self._look(row, lead)
            if strength(looks[lead]):
                reached.add(group)
                links += 1
            else:
                failures += 1
        return looks

    def _call_witnesses(
        self, row: int, looks: dict[Lead, Overlay]
    ) -> tuple[dict[Lead, Overlay], bool]:
        """Overlays with less similar photos of the rig, and whether a whole crowd matches."""
        others, ranks = self.shortlist.spread(row)
        rank = dict(zip(others.tolist(), ranks.tolist(), strict=True))
        seen = {lead.row for lead in looks}
        leads = self.shortlist.leads(row, others)
        leads = [lead for lead in leads if lead.row not in seen and abs(lead.turn) < _UNTURNED]
        seen |= {lead.row for lead in leads}
        # Heavy growth leaves a rig none of the landmarks, but the dish sits in the same place.
        rest = [Lead(other, np.eye(2, 3), 0) for other in rank if other not in seen]
        weakest, distant = leads[-_WITNESSES:], sorted(leads, key=lambda lead: -rank[lead.row])
        called = [*weakest, *distant[:_WITNESSES], *rest[:: max(1, -(-len(rest) // _WITNESSES))]]
        far = {lead: self._look(row, lead) for lead in dict.fromkeys(called)}
        return far, sum(rank[lead.row] > _CROWD and strength(far[lead]) > 0 for lead in far) > 1

    def _look(self, row: int, lead: Lead) -> Overlay:
        return overlay(self._sight(row), self._sight(lead.row), lead.motion)
