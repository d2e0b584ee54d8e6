"""The one counting path: a bundle and a photo's bytes to its count, and the reasons to doubt it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from safetensors.torch import load

from petri_core.counting.counts import Count, Counter
from petri_core.counting.shot import Shot
from petri_core.models.bundle import Bundle
from petri_core.prepare.photo import FINDING_SIDE, Preparer, all_flaws
from petri_core.progress import cores, in_threads
from petri_core.scoring.reasons import review_reason

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Counted:
    shot: Shot
    count: Count
    review_reason: str | None


class PlateCounter:
    """Threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self.preparer = Preparer(bundle.manifest.finder, bundle.read)
        self.counter = _counter(bundle)

    def count(self, data: bytes) -> Counted:
        shot = self.preparer.shot(data)
        count = self.counter.count(shot)
        flaws = all_flaws(shot.pixels(FINDING_SIDE), shot.dish)
        return Counted(shot, count, review_reason(flaws, unsure=count.unsure))


def _counter(bundle: Bundle) -> Counter:
    stored = bundle.manifest.counter
    assert stored is not None
    weights = load(bundle.read(stored.weights))
    if stored.kind == "microbianet":
        from petri_core.counting.cardinality import CardinalityCounter

        return CardinalityCounter(weights)
    from petri_core.counting.density import DensityCounter

    return DensityCounter(weights)


def plate_by_plate(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """A plate to each core: only the network would use them all, and it is half the work."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, min(before, cores()) // max(len(items), 1)))
    try:
        return in_threads(work, items)
    finally:
        torch.set_num_threads(before)
