"""An explanation's words and pictures, before they are laid out for a page, a terminal or a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petri_core.text import listed

Picture = NDArray[np.uint8]


@dataclass(frozen=True)
class Tile:
    picture: Picture
    caption: str
    """Our own words, which are drawn into pictures. Names that users chose go in `facts`."""
    facts: dict[str, str] = field(default_factory=dict)
    file: str = ""


@dataclass(frozen=True)
class Panel:
    title: str
    reading: str
    """How to read it."""
    tiles: Sequence[Tile]
    columns: Sequence[str] = ()
    """Where each tile is a row of square pictures side by side: what they are."""


@dataclass(frozen=True)
class Explanation:
    name: str
    """For its file."""
    headline: str
    notes: list[str]
    panels: list[Panel]
    record: dict[str, Any]
    """Its figures, for other programs."""
    chances: dict[str, float] = field(default_factory=dict)
    """The likeliest classes, in order."""


def chance(probability: float) -> str:
    """Rounding never makes a model certain."""
    if probability > 0.999:
        return "over 99.9%"
    return "under 0.1%" if probability < 0.001 else f"{probability:.1%}"


def review_notes(reasons: str | None) -> list[str]:
    return [f"It needs review: {listed(reasons.replace('_', ' ').split(','))}."] if reasons else []
