"""Charts with numeric axes. They hold only our own words, never a name that staff wrote."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from petri_core.reports.page.blocks import Plot
from petri_core.reports.thumbnails import data_uri

# Okabe and Ito's colours, which stay apart with every kind of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
)
INK, GREY = "#1c2530", "#66717e"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK)
DASHES = ("-", "--", "-.", ":")
_STYLE: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,
    "svg.hashsalt": "petri",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
}


@contextmanager
def chart(x: str, y: str, size: tuple[float, float] = (4.4, 3.1)) -> Iterator[Axes]:
    """Its usual size, in inches, keeps the type legible at a phone's width."""
    with rc_context(_STYLE):
        yield Figure(size, layout="constrained").add_subplot(xlabel=x, ylabel=y)


def finished(axes: Axes, alt: str, kind: str = "svg") -> Plot:
    figure, data = axes.get_figure(root=True), io.BytesIO()
    assert figure
    if names := axes.get_legend_handles_labels()[1]:
        figure.legend(loc="outside upper center", ncols=3 if len("".join(names)) < 35 else 2)
    figure.savefig(data, format=kind, dpi=110)
    return Plot(data_uri(data.getvalue(), "svg+xml" if kind == "svg" else kind), alt)
