"""A run's account of itself, for a terminal or for the Prefect UI."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

ALL_WELL = "Nobody needs to act."
# An underscore inside a word starts nothing in Markdown, and file names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|#$~&]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_LIST_MARK = re.compile(r"^(\d*)([-+.)])(?=[ -]|$)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    legend: str = ""
    """What its words mean, for the Prefect UI."""
    pictures: list[str] = field(default_factory=list)
    """A data URI for each row, shown where pictures can be."""


@dataclass(frozen=True)
class Chart:
    title: str
    picture: str
    """A data URI."""
    legend: str


@dataclass(frozen=True)
class Check:
    title: str
    header: list[str]
    rows: list[tuple[list[str], list[str]]]
    """For the first of those found: the photos to show, and the cells."""
    found: int


@dataclass
class Account:
    headline: str
    """What happened and why."""
    to_do: list[str] = field(default_factory=list)
    """What needs a person."""
    to_tell: list[str] = field(default_factory=list)
    """Those of `to_do` that are worth a message to someone who is not looking."""
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    failed: bool = False
    idle: bool = False

    def __post_init__(self) -> None:
        # For the run's artifact and its report. Being no fields, they are not stored.
        self.charts: list[Chart] = []
        self.checks: list[Check] = []

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Account":
        return replace(cls(**stored), tables=[Table(**table) for table in stored["tables"]])

    @property
    def verdict(self) -> str:
        """Whether anyone needs to act comes first: a run's card shows only a few words."""
        if self.failed:
            return f"Failed. {self.headline}"
        return " ".join(["Please act." if self.to_do else ALL_WELL, self.headline, *self.to_do])

    def alert(self, line: str) -> None:
        self.to_do.append(line)
        self.to_tell.append(line)

    def markdown(self) -> str:
        blocks = [f"**{escaped(self.headline)}**"]
        blocks += [f"To do: {escaped(line)}" for line in self.to_do]
        blocks += [] if self.to_do or self.failed else [ALL_WELL]
        blocks += map(escaped, self.notes)
        for chart in self.charts:
            title = escaped(chart.title)
            blocks += [f"### {title}", f"![{title}]({chart.picture})", escaped(chart.legend)]
        for table in self.tables:
            lines = [[escaped(cell) for cell in row] for row in (table.header, *table.rows)]
            if table.pictures:
                pictures = ["Dish", *(f"![dish]({uri})" for uri in table.pictures)]
                lines = [[picture, *row] for picture, row in zip(pictures, lines, strict=True)]
            lines.insert(1, ["---"] * len(lines[0]))
            grid = "\n".join(f"| {' | '.join(row)} |" for row in lines)
            blocks += filter(None, [f"### {escaped(table.title)}", grid, escaped(table.legend)])
        return "\n\n".join(blocks)

    def text(self) -> str:
        lines = [self.headline, *self.notes, *(f"To do: {line}" for line in self.to_do)]
        blocks = ["\n".join(map(one_line, lines))]
        blocks += [f"{table.title}\n{aligned(table.header, table.rows)}" for table in self.tables]
        return "\n\n".join(blocks)


def aligned(header: list[str], rows: list[list[str]]) -> str:
    cells = [[one_line(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def one_line(text: str) -> str:
    """A file's name may hold line breaks, or codes that steer a terminal."""
    return _CONTROL.sub(" ", text)


def escaped(text: str) -> str:
    return _LIST_MARK.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", one_line(text)))


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
