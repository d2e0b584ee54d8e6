"""What a counter learns from, and what it answers. Imports no torch."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from petri_core.counting.shot import Shot

# The fewest colonies that labs call too many to count.
UNCOUNTABLE = 300


@dataclass(frozen=True)
class Marked:
    """A photo in which every colony is marked, or which is too crowded for that."""

    shot: Shot
    colonies: NDArray[np.float32]
    """(N, 3): x and y as fractions of the photo, and the radius as one of its width.

    A radius is 0 where only the centre was marked.
    """
    too_many: bool = False


@dataclass(frozen=True)
class Count:
    marks: NDArray[np.float32]
    """(M, 4): what was counted, as in `Marked`, and how many colonies each stands for."""
    too_many: bool = False
    """A lawn, or growth so crowded that the marks mean little."""
    unsure: bool = False
    """Someone counting by eye could well get another number."""

    @property
    def colonies(self) -> int | None:
        return None if self.too_many else round(float(self.marks[:, 3].sum()))


class Counter(Protocol):
    def count(self, shot: Shot) -> Count:
        """Threads may call this side by side."""


def count_error(truth: int | None, answer: int | None) -> int:
    """The absolute error. None is `too_many`, and a wrong one costs the whole count.

    An uncountable plate has no true count, so a number given for it costs `UNCOUNTABLE`.
    """
    if truth is None:
        return 0 if answer is None else UNCOUNTABLE
    return max(truth, 1) if answer is None else abs(answer - truth)
