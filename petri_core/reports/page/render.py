"""Puts a night's report together as one HTML file, with no script and nothing to fetch."""

from datetime import datetime

from matplotlib.colors import LinearSegmentedColormap, to_hex

from petri_core.counting.segments import MOST
from petri_core.reports.page import opening
from petri_core.reports.page.blocks import anchor
from petri_core.reports.page.contents import Contents
from petri_core.reports.page.facts import Night
from petri_core.reports.page.html import templates
from petri_core.reports.page.plots import COLOURS
from petri_core.text import counted

SUBJECTS = {"classify": "Plate classes", "dish": "Dish finder", "count": "Colony counter"}
# With the seven colours, six shapes tell 42 classes apart. The number is always there too.
SHAPES = (
    "M-9 0a9 9 0 1 0 18 0a9 9 0 1 0-18 0",
    "M0-11 11 9H-11Z",
    "M-8-8H8V8H-8Z",
    "M-3-11H3V-3H11V3H3V11H-3V3H-11V-3H-3Z",
    "M0-12 9 0 0 12-9 0Z",
    "M0 11 11-9H-11Z",
)
RIGHT = LinearSegmentedColormap.from_list("right", ["#f4f8fc", "#7db4dc", "#0a4a7a"])
WRONG = LinearSegmentedColormap.from_list("wrong", ["#fff1dc", "#f2a13c", "#8f3400"])
WHITE_TEXT_FROM = 0.75


def render(night: Night, contents: Contents, moment: datetime) -> bytes:
    plates = len({example.plate for example in night.snapshot.examples})
    pages = templates()
    pages.filters["kind"] = lambda block: type(block).__name__.lower()
    pages.globals |= {"shade": shade, "mark": mark, "anchor": anchor}
    html = pages.get_template("report.html").render(
        night=night,
        subject=SUBJECTS[night.task],
        when=f"{moment.astimezone(night.lab.settings.zone()):%d %B %Y, %H:%M %Z}".lstrip("0"),
        plates=counted(plates, "plate"),
        warnings=contents.warnings,
        replies=[
            opening.promotion(night),
            opening.standing(night),
            opening.changes(night),
            opening.next_steps(contents.steps),
        ],
        steps=[*contents.warnings, *contents.steps],
        notes=night.account.notes if night.task == "classify" else [],
        parts=contents.parts,
        picked=len(night.classes) if night.task == "classify" else MOST,
    )
    return html.encode(errors="replace")


def shade(heat: float, wrong: bool) -> str:
    background = to_hex((WRONG if wrong else RIGHT)(float(heat)))
    return f"background:{background};color:{'#fff' if heat >= WHITE_TEXT_FROM else '#000'}"


def mark(number: int) -> tuple[str, str]:
    """A class's shape and colour."""
    return SHAPES[(number - 1) % len(SHAPES)], COLOURS[(number - 1) % len(COLOURS)]
