"""The report's main figures, for the run's artifact."""

from petri_core.reports.account import Account, Chart, Table
from petri_core.reports.page import scores
from petri_core.reports.page.blocks import Cell
from petri_core.reports.page.counts import counts_plot
from petri_core.reports.page.facts import Night
from petri_core.reports.page.history import history_plot
from petri_core.reports.page.mistakes import Trial
from petri_core.reports.page.plots import chart, finished
from petri_core.reports.page.study import Study
from petri_core.tasks import METRICS

MOST_TICKS, MOST_CHANGES = 20, 10


def add_summary(account: Account, night: Night) -> None:
    if plot := history_plot(night, "png"):
        title = f"The {METRICS[night.task].name} over the nights"
        account.charts.append(Chart(title, plot.picture, plot.alt))
    if night.task == "dish" or not night.models:
        return
    lead = night.models[0]
    if night.task == "count":
        if plot := counts_plot(night, lead, "png"):
            account.charts.append(Chart(f"The counts of {lead.version}", plot.picture, plot.alt))
        return
    account.charts.append(_confusion(lead.version, Study(night, lead).trial))
    moved = sorted(scores.shifts(night), key=lambda row: -abs(row.gain))
    rows = [
        [row.name, f"{row.before:.2f}", f"{row.after:.2f}", row.note]
        for row in moved[:MOST_CHANGES]
        if row.gain
    ]
    header = ["Class", "Champion's F1", "Challenger's F1", "Held out"]
    tables = [Table("Classes that changed most", header, rows)] if rows else []
    grid = scores.measures(night)
    cells = [[cell.text if isinstance(cell, Cell) else cell for cell in row] for row in grid.rows]
    tables.append(Table("Held-out scores", list(grid.header[:-1]), [row[:-1] for row in cells]))
    account.tables[1:1] = tables


def _confusion(version: str, trial: Trial) -> Chart:
    counts, size = trial.matrix(), len(trial.classes)
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1e-9)
    with chart("Answer", "True class", (5, 4.2)) as axes:
        edges = (0.5, size + 0.5, size + 0.5, 0.5)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, extent=edges, aspect="auto")
        ticks = range(1, size + 1, -(-size // MOST_TICKS))
        axes.set(xticks=ticks, yticks=ticks)
        axes.grid(False)
        axes.figure.colorbar(image, label="% of the class's plates")
        plot = finished(axes, "", "png")
    key = "; ".join(f"{number} {name}" for number, name in enumerate(trial.classes, 1))
    legend = (
        f"On held-out plates. The diagonal is right, and all else is a mistake. Classes: {key}."
    )
    return Chart(f"What {version} takes for what", plot.picture, legend)
