"""What a page is made of. Each block has a macro of its name in templates/blocks.html.

Names of classes and files appear only as HTML text, never inside a picture. So the browser's own
fonts show any script, and long names wrap.
"""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from petri_core.errors import PetriError, UnavailableError, explained

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Text:
    words: str
    tone: Literal["plain", "warning", "code"] = "plain"


@dataclass(frozen=True)
class Cell:
    text: str
    heat: float | None = None
    """From 0 to 1: how dark it is shaded."""
    wrong: bool = False
    """Shaded in the colour of mistakes."""
    best: bool = False


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    """The first cell names its row."""
    kind: Literal["numbers", "words", "matrix", "digest"] = "numbers"
    """A digest is shown only on a narrow screen."""
    above: str = ""
    """What the columns are."""


@dataclass(frozen=True)
class Bar:
    name: str
    length: float
    """From 0 to 1."""
    text: str
    mark: str = ""
    """A word that sets it apart."""


@dataclass(frozen=True)
class Bars:
    rows: Sequence[Bar]


@dataclass(frozen=True)
class Shift:
    name: str
    before: float
    after: float
    note: str

    @property
    def gain(self) -> float:
        return round(self.after - self.before, 2)


@dataclass(frozen=True)
class Shifts:
    """Scores from 0 to 1, of the champion and of the challenger."""

    rows: Sequence[Shift]


@dataclass(frozen=True)
class Card:
    picture: str
    """A data URI."""
    alt: str
    facts: Sequence[tuple[str, str]] = ()
    file: str = ""


@dataclass(frozen=True)
class Gallery:
    cards: Sequence[Card]
    wide: bool = False


@dataclass(frozen=True)
class Strips:
    """Rows of pictures under one set of column names."""

    columns: Sequence[str]
    rows: dict[str, list[str]]


@dataclass(frozen=True)
class Plot:
    picture: str
    alt: str


@dataclass(frozen=True)
class Plots:
    plots: Sequence[Plot]


@dataclass(frozen=True)
class Map:
    title: str
    points: dict[int, list[tuple[int, int]]]
    """By class number, on a square of 1,000."""
    labels: dict[int, tuple[int, int, int, int]]
    """Where each number stands, and the point that it points at."""


@dataclass(frozen=True)
class Maps:
    maps: Sequence[Map]
    classes: dict[int, str]


Block = Text | Grid | Bars | Shifts | Gallery | Strips | Plots | Maps


@dataclass(frozen=True)
class Figure:
    reading: str
    """How to read it."""
    blocks: Sequence[Block] = ()
    title: str = ""
    failed: bool = False


@dataclass(frozen=True)
class Part:
    anchor: str
    title: str
    figures: Sequence[Figure] = ()
    intro: str = ""
    parts: Sequence["Part"] = field(default_factory=list)
    folded: bool = False


def anchor(part: str, title: str) -> str:
    """Where a link finds a figure."""
    return "-".join([part, *re.findall("[a-z0-9]+", title.lower())])


def drawn(title: str, draw: Callable[..., Figure], *arguments: Any) -> Figure:
    """The figure, or in its place why it is missing."""
    try:
        return replace(draw(*arguments), title=title)
    except UnavailableError:
        raise  # every other figure would wait for the service too
    except Exception as error:
        log.warning(
            f"The report lacks a figure: {title}.", exc_info=not isinstance(error, PetriError)
        )
        return Figure(f"This figure is missing. {explained(error)}", title=title, failed=True)
