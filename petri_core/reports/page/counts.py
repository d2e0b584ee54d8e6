"""A counter's numbers against people's, and its marks on the plates that it is furthest off on."""

from collections import Counter

import numpy as np
from matplotlib.ticker import ScalarFormatter

from petri_core.counting.overlay import overlay
from petri_core.intake.originals import original_of
from petri_core.promotion.counts import count_errors
from petri_core.reports.page.blocks import Card, Figure, Gallery, Grid, Plot, Plots
from petri_core.reports.page.facts import Night
from petri_core.reports.page.plots import BLUE, GREY, chart, finished
from petri_core.reports.thumbnails import data_uri, to_jpeg
from petri_core.storage.tables import Model

WORST, ACROSS = 4, 640
CLOSE = 0.1
TICKS = (0, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)


def _pairs(night: Night, model: Model) -> list[tuple[int | None, int | None]]:
    return list(zip((e.count for e in night.held_out), night.answers(model), strict=True))


def counts_plot(night: Night, model: Model, kind: str = "svg") -> Plot | None:
    numbers = [pair for pair in _pairs(night, model) if None not in pair]
    if not numbers:
        return None
    true, said = np.array(numbers).T
    top = 1.3 * max(true.max(), said.max(), 10)
    line = np.array([0, *np.geomspace(0.1, top, 60)])
    with chart("Your count", "The model's count", (4.4, 4.1)) as axes:
        band = (1 - CLOSE) * line, (1 + CLOSE) * line
        axes.fill_between(line, *band, color="#d5dbe2", label=f"Within {CLOSE:.0%}")
        axes.plot(line, line, "--", color=GREY, linewidth=1, label="The same")
        axes.plot(true, said, "o", color=BLUE, alpha=0.7, markersize=5, clip_on=False)
        # Logarithmic, since plates run from a few colonies to hundreds, yet with room for 0.
        axes.set_xscale("asinh", linear_width=3)
        axes.set_yscale("asinh", linear_width=3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(TICKS)
            axis.set_major_formatter(ScalarFormatter())
        axes.minorticks_off()
        axes.set(xlim=(0, top), ylim=(0, top))
        error = np.abs(said - true).mean()
        alt = f"The model's count against yours on {len(true)} photos, {error:.1f} off on average."
        return finished(axes, alt, kind)


def against_truth(night: Night, model: Model) -> Figure:
    outcomes = Counter(sorted(_outcome(*pair) for pair in _pairs(night, model)))
    rows = [[name, f"{photos:,}"] for name, photos in outcomes.most_common()]
    plot = counts_plot(night, model)
    return Figure(
        "Each dot is a photo that both you and the model gave a number. On the dashed line you "
        "agree; below it the model missed colonies, and above it saw too many.",
        [Plots([plot] if plot else []), Grid(["The model's answer", "Photos"], rows)],
    )


def _outcome(true: int | None, said: int | None) -> str:
    if true is None:
        return "Too many to count, as you said" if said is None else "A number, for too many"
    if said is None:
        return "Too many, for a plate that you counted"
    if abs(said - true) <= max(CLOSE * true, 1):
        return f"Within {CLOSE:.0%} or one colony"
    return "Too low" if said < true else "Too high"


def worst_counts(night: Night, model: Model) -> Figure:
    from petri_core.scoring.counter import PlateCounter, plate_by_plate

    counter, pairs = PlateCounter(night.bundle(model)), _pairs(night, model)

    def card(row: int) -> Card:
        example = night.held_out[row]
        counted = counter.count(original_of(night.lab, example.sha256))
        picture = data_uri(to_jpeg(overlay(counted.shot, counted.count, ACROSS), ACROSS))
        true, said = ("too many" if number is None else f"{number:,}" for number in pairs[row])
        facts = [("Your count", true), ("The model's", said)]
        return Card(picture, "A plate with the counted colonies ringed", facts, night.file(example))

    errors = np.array(count_errors(night.held_out, night.answers(model)))
    return Figure(
        "The held-out plates that it is furthest off on. A ring is one colony, and a ring with a "
        "number a cluster. Look for colonies without a ring, and for rings on bubbles or writing.",
        [Gallery(plate_by_plate(card, np.argsort(-errors, kind="stable")[:WORST].tolist()), True)],
    )
